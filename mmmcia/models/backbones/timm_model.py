"""``mmpretrain.TIMMBackbone``, as an encoder builds it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
from mmengine.model import BaseModule
from mmpretrain.registry import MODELS

from mmmcia.models import hub
from mmmcia.utils.errors import InputError


def is_timm(config: Mapping[str, Any]) -> bool:
    return getattr(config.get("type"), "__name__", config.get("type")) in (
        "TIMMBackbone",
        "mmpretrain.TIMMBackbone",
    )


def self_contained(config: Mapping[str, Any], size: Any) -> dict[str, Any]:
    """A TIMMBackbone's config that names one of timm's own architectures, built for patches of ``size``.

    A checkpoint can then rebuild it with no hub and no folder.
    """
    import timm

    config, sized = dict(config), config.get("img_size") is not None
    kind, _, place = config["model_name"].partition(":")
    if place and kind.replace("_", "-") in ("hf-hub", "local-dir"):
        if not (card := hub.timm_card(place)):
            raise InputError(f"{place}: has no config.json of timm's")
        config = card.get("model_args", {}) | config | {"model_name": card["architecture"]}
        if config.pop("pretrained", False):
            config["checkpoint_path"] = place
    if not timm.is_model(config["model_name"]):
        raise InputError(f"timm has no model named {config['model_name']!r}")
    known = timm.get_pretrained_cfg(config["model_name"].partition(".")[0])
    if not sized and known is not None and known.fixed_input_size:
        config["img_size"] = size
    return config


class TimmBackbone(BaseModule):
    """It has TIMMBackbone's arguments and names of weights, and reads no weights until training starts.

    Args:
        global_pool: None for the feature that timm's own classifier reads, or "" for the last map.
    """

    def __init__(
        self,
        model_name: str,
        features_only: bool = False,
        pretrained: bool = False,
        checkpoint_path: str = "",
        in_channels: int = 3,
        global_pool: str | None = None,
        init_cfg: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(init_cfg)
        if not isinstance(pretrained, bool):
            raise InputError("TIMMBackbone's pretrained is True or False; name a file as model.pretrained")
        if isinstance(options.get("norm_layer"), str):
            options["norm_layer"] = MODELS.get(options["norm_layer"])
        self.options = {"model_name": model_name, "in_chans": in_channels, **options, "num_classes": 0}
        self.features_only, self.global_pool = features_only, global_pool
        self.pretrained, self.checkpoint_path = pretrained, checkpoint_path
        self.timm_model = self._create()

    def _create(self, **options: Any) -> Any:
        import timm

        model: Any = timm.create_model(**self.options, **options, features_only=self.features_only or None)
        if self.global_pool is not None and not self.features_only:
            model.reset_classifier(0, self.global_pool)
        return model

    def download(self) -> None:
        """Load the weights that ``model_name`` names."""
        try:
            trained = self._create(pretrained=True)
        except Exception as error:  # the kinds depend on which HTTP client the hub's version uses
            raise InputError(
                f"timm cannot get the weights of {self.options['model_name']}: {error}"
            ) from error
        self.timm_model.load_state_dict(trained.state_dict())

    def adapted(self, weights: dict[str, torch.Tensor], source: object) -> dict[str, torch.Tensor]:
        """This module's weights, from its own or from timm's, which timm fits to the input's size."""
        import timm

        if any(name.startswith("timm_model.") for name in weights):
            if all(weights.get(k, v).shape == v.shape for k, v in self.state_dict().items()):
                return weights
            weights = {name.removeprefix("timm_model."): value for name, value in weights.items()}
        # timm overlooks missing weights whenever it drops a classifier, so that is done here.
        named = timm.get_pretrained_cfg_value(self.options["model_name"], "classifier") or ()
        classifiers = {named} if isinstance(named, str) else set(named)
        weights = {k: v for k, v in weights.items() if k.rpartition(".")[0] not in classifiers}
        whole = {name: value for name, value in self.options.items() if name != "out_indices"}
        try:
            overlay = {"state_dict": weights, "num_classes": 0}
            overlay["state_dict"] = timm.create_model(
                **whole, pretrained=True, pretrained_cfg_overlay=overlay
            ).state_dict()
        except RuntimeError as error:
            raise InputError(
                f"{source} does not fit the model: {' '.join(str(error).split())[:300]}"
            ) from error
        loaded = self._create(pretrained=True, pretrained_cfg_overlay=overlay)
        return loaded.state_dict(prefix="timm_model.")

    @cached_property
    def _depths(self) -> dict[str, int]:
        from timm.models import group_parameters

        if not hasattr(self.timm_model, "group_matcher"):  # with features_only; each child is a stage
            stages = [name for name, _ in self.timm_model.named_children()]
            if len(stages) < 2:
                raise NotImplementedError
            return {name: stages.index(name.split(".")[0]) for name, _ in self.timm_model.named_parameters()}
        return group_parameters(self.timm_model, self.timm_model.group_matcher(coarse=False), reverse=True)

    def get_layer_depth(self, name: str, prefix: str = "") -> tuple[int, int]:
        """For layer-wise decay: the parameter's layer, by timm's grouping, and the number of layers."""
        top = max(self._depths.values()) + 1  # the neck's and the head's
        return self._depths.get(name.removeprefix(f"{prefix}timm_model."), top), top + 1

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """(n, C) features, or (n, C, H, W) maps."""
        found = self.timm_model(x)
        outputs = tuple(found) if isinstance(found, list | tuple) else (found,)
        if outputs[-1].ndim == 3:
            raise InputError(f"{self.options['model_name']} gives tokens; for maps, set features_only=True")
        if outputs[-1].ndim == 4 and getattr(self.timm_model, "output_fmt", None) == "NHWC":
            return tuple(output.permute(0, 3, 1, 2) for output in outputs)
        return outputs
