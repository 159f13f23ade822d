"""Other people's weights in our models: all of them, or an error."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from mmengine.runner import CheckpointLoader
from torch import nn

from mmmcia.models import hub
from mmmcia.models.backbones.resnet_ibn import ResNetIBN
from mmmcia.models.backbones.separate_patches import SeparatePatches
from mmmcia.models.backbones.timm_model import TimmBackbone
from mmmcia.models.tensor_files import read_tensors
from mmmcia.models.timm_names import Weights, adapted, renamed
from mmmcia.utils.errors import InputError

_IMAGENET_CLASSIFIERS = ("head.", "head_dist.", "fc.")


class PixelStatistics(NamedTuple):
    """The input that a set of weights was trained on, in the range 0 to 255 and the network's order."""

    mean: Sequence[float]
    std: Sequence[float]
    rgb: bool = True

    @classmethod
    def of_timm(cls, pretrained_cfg: Mapping[str, Any]) -> "PixelStatistics":
        return cls(*([round(255 * x, 6) for x in pretrained_cfg[name]] for name in ("mean", "std")))  # type: ignore[arg-type]


def load_whole(module: nn.Module, weights: Mapping[str, torch.Tensor], source: object) -> None:
    """Load every weight of ``module``. One that is missing, spare or misshapen is an error."""
    wanted = module.state_dict()
    faults = [
        *(f"{name} is missing" for name in wanted if name not in weights and "num_batches" not in name),
        *(f"{name} has no place in the model" for name in weights if name not in wanted),
        *(
            f"{name} has shape {tuple(getattr(weights[name], 'shape', ()))}, not {tuple(value.shape)}"
            for name, value in wanted.items()
            if name in weights and getattr(weights[name], "shape", None) != value.shape
        ),
    ]
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(f"{source} does not fit the model: {'; '.join(faults[:3])}{more}")
    wanted.update(weights)  # it carries the layers' versions, without which MMPretrain renames some weights
    module.load_state_dict(wanted)


def read_source(source: str) -> dict[str, Any]:
    """The content of anything that `hub.weights_file` finds, or of a name in MMEngine's model zoos."""
    if source.startswith(("torchvision://", "open-mmlab://", "openmmlab://", "mmcls://")):
        return CheckpointLoader.load_checkpoint(source, "cpu")
    return read_tensors(hub.weights_file(source))


def state_of(content: Mapping[str, Any]) -> Weights:
    """The weights of a checkpoint or of a bare file of weights."""
    return renamed(content.get("state_dict", content.get("model", content)), [(r"^module\.", "")])


def under(prefix: str, weights: Mapping[str, torch.Tensor]) -> Weights:
    """The weights of one submodule, by their names within it."""
    start = f"{prefix.rstrip('.')}."
    return {name.removeprefix(start): value for name, value in weights.items() if name.startswith(start)}


def backbone_weights(weights: Weights) -> Weights:
    """Those of a whole classifier's, retriever's or encoder's backbone; empty for other weights."""
    return under("backbone", weights) or under("image_encoder.0", weights) or under("image_encoder", weights)


def load_backbone(backbone: nn.Module, weights: Weights, source: object) -> None:
    """Load timm's, torchvision's, IBN-Net's, MMPretrain's or our own weights, without their classifier."""
    if isinstance(backbone, SeparatePatches) and not under("centre", weights):
        for branch in backbone.children():
            load_backbone(branch, weights, source)
        return
    if isinstance(backbone, TimmBackbone):
        load_whole(backbone, backbone.adapted(weights, source), source)
        return
    weights = {k: v for k, v in adapted(weights, backbone).items() if not k.startswith(_IMAGENET_CLASSIFIERS)}
    if isinstance(backbone, ResNetIBN):
        backbone.split_plain_norms(weights)
    load_whole(backbone, weights, source)


def load_pretrained(backbone: nn.Module, source: str, prefix: str | None = None) -> PixelStatistics | None:
    """Load a backbone from `read_source`, and return the input that it expects, if the source says.

    Args:
        prefix: the backbone's name within a whole model's weights; by default the usual ones are tried.
    """
    content = read_source(source)
    weights = state_of(content)
    load_backbone(
        backbone, under(prefix, weights) if prefix else backbone_weights(weights) or weights, source
    )
    if source in hub.REVISIONS:
        return None
    card = hub.timm_card(source)
    return statistics_of(content) or (
        PixelStatistics.of_timm(card.get("pretrained_cfg", card)) if card else None
    )


def statistics_of(checkpoint: Mapping[str, Any]) -> PixelStatistics | None:
    """From our checkpoints' weights, or from the config that MMEngine keeps as text."""
    meta = checkpoint.get("meta")
    settings = _preprocessor_settings(meta.get("cfg") if isinstance(meta, dict) else None)
    if own := under("data_preprocessor", state_of(checkpoint)):
        settings = checkpoint.get("model", {}).get("data_preprocessor") or settings or {}
        return PixelStatistics(own["mean"].tolist(), own["std"].tolist(), settings.get("to_rgb", True))
    if settings is None:
        return None
    rgb = settings.get("to_rgb", settings.get("bgr_to_rgb", False))
    return PixelStatistics(settings.get("mean") or [0] * 3, settings.get("std") or [1] * 3, rgb)


def _preprocessor_settings(config: object) -> dict[str, Any] | None:
    """The literal arguments of ``data_preprocessor = dict(...)``. The text is parsed, and never run."""
    try:
        nodes = list(ast.walk(ast.parse(config))) if isinstance(config, str) else []
    except SyntaxError:
        return None
    for node in reversed(nodes):  # the model's own comes before the top-level one
        name = (
            getattr(node.targets[0], "id", "") if isinstance(node, ast.Assign) else getattr(node, "arg", "")
        )
        if name == "data_preprocessor" and isinstance(call := getattr(node, "value", None), ast.Call):
            wanted = ("mean", "std", "to_rgb", "bgr_to_rgb")
            return {k.arg: ast.literal_eval(k.value) for k in call.keywords if k.arg in wanted}
    return None
