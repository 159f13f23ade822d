"""The one model of both tasks: a crop in, an embedding out."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from mmengine.logging import print_log
from mmengine.model import BaseModel, BaseModule
from mmpretrain.models import ClsHead

from mmmcia.models.backbones.timm_model import TimmBackbone, is_timm
from mmmcia.models.backbones.transformer import check_transformer, run_transformer
from mmmcia.models.build import build_part
from mmmcia.models.cuda_graphs import GraphedFunction
from mmmcia.models.fine_tuning import start_from
from mmmcia.models.heads.center_pooling import CenterPoolingHead
from mmmcia.models.necks.graph_relation import check_graph_is_read
from mmmcia.models.necks.tokens import ClassTokenNeck
from mmmcia.models.precision import reduced_precision
from mmmcia.models.preprocessor import CropPreprocessor, preprocessor_config
from mmmcia.models.weights import PixelStatistics, load_pretrained, load_whole, read_source, state_of, under
from mmmcia.registry import MODELS, class_of
from mmmcia.structures.sample import Place, cameras_of, place_of
from mmmcia.utils.blocks import blocks
from mmmcia.utils.errors import InputError
from mmmcia.utils.transfer import padded_size

# Pixels in one forward pass at inference. A CPU's threads each get what keeps the activations in cache.
_PIXELS_A_THREAD, _PIXELS_ON_GPU = 6 * 256 * 256, 256 * 256 * 256
_STATIC_BACKBONES = ("VisionTransformer", "DistilledVisionTransformer", "ResNet", "ResNetIBN")


@MODELS.register_module()
class Encoder(BaseModel):
    """Backbone, optional neck, head.

    Args:
        head: one of ours, or a classification head of MMPretrain's, whose input is then the embedding.
        pretrained: weights for the backbone: a Hugging Face repository of timm's, a folder or a file.
            A backbone that names weights itself takes those instead.
        precision: ``auto`` (bf16 where the hardware has it), ``bf16`` or ``fp32``.
        flip: outside training, give the mean of the embeddings of a patch and of its mirror image.
        cuda_graphs: on a GPU, replay the training passes of a ViT or ResNet and its neck as CUDA graphs.
        trained: the model comes from a checkpoint, which opens even if its parts do not suit each other.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        head: dict[str, Any],
        neck: dict[str, Any] | None = None,
        pretrained: str | None = None,
        precision: str = "auto",
        flip: bool = False,
        cuda_graphs: bool = False,
        data_preprocessor: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | None = None,
        trained: bool = False,
    ) -> None:
        super().__init__(build_part(preprocessor_config(data_preprocessor)), init_cfg)
        head_class = class_of(head, MODELS)
        if is_timm(backbone) and backbone.get("global_pool") is None and _reads_maps(neck, head_class):
            backbone = {**backbone, "global_pool": ""}
        if issubclass(head_class, ClsHead):
            if "in_channels" not in head:
                raise InputError(f"{head_class.__name__} has no in_channels: use mmmcia.EmbeddingHead")
            head = {"type": "mmmcia.EmbeddingHead", "loss_id": head, "bn_neck": False} | {
                name: head.get(name) for name in ("in_channels", "num_classes")
            }
        self.backbone = build_part(backbone)
        self.neck = build_part(neck) if neck else None
        self.head = build_part(head)
        self.pretrained, self.precision, self.flip = pretrained, precision, flip
        self.cuda_graphs, self._graphed = cuda_graphs, GraphedFunction()
        if isinstance(self.neck, ClassTokenNeck):
            check_transformer(self.backbone)
        if self.neck is not None and not trained:
            check_graph_is_read([self.neck, self.head])
        # MMEngine would unpickle these files, and overlook the weights that do not fit.
        self._sources = {name: c for name, module in self.named_modules() if (c := _take_pretrained(module))}
        for module in self.backbone.modules():
            if isinstance(module, torch.nn.Conv2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
            if hasattr(module, "drop_prob"):  # torch.compile cannot branch on MMPretrain's NumPy one
                module.drop_prob = float(module.drop_prob)

    @property
    def cameras(self) -> Sequence[str]:
        """The cameras that the model tells apart; none if it reads pixels alone."""
        return getattr(self.neck, "cameras", ())

    def init_weights(self) -> None:
        if not self._is_init:
            super().init_weights()
            for source in self.load_pretrained():
                print_log(f"Loaded {source}", "current")

    def load_pretrained(self) -> list[str]:
        """Load and list the weights that the config names. The model's ``init_cfg`` has the last word."""
        sources, loaded = dict(self._sources), []
        whole = sources.pop("", None)
        for backbone in (module for module in self.modules() if isinstance(module, TimmBackbone)):
            self.expect(PixelStatistics.of_timm(backbone.timm_model.pretrained_cfg))
            if backbone.checkpoint_path:
                self.expect(load_pretrained(backbone, backbone.checkpoint_path))
                loaded.append(backbone.checkpoint_path)
            elif backbone.pretrained:
                backbone.download()
                loaded.append(backbone.options["model_name"])
        if self.pretrained and not (loaded or whole or any(map(_is_backbone, sources))):
            self.expect(load_pretrained(self.backbone, self.pretrained))
            loaded.append(self.pretrained)
        for name, config in sources.items():
            part, source, prefix = self.get_submodule(name), config["checkpoint"], config.get("prefix")
            if _is_backbone(name):
                self.expect(load_pretrained(part, source, prefix))
            else:
                weights = state_of(read_source(source))
                load_whole(part, under(prefix, weights) if prefix else weights, source)
            loaded.append(source)
        if whole:
            content, prefix = read_source(whole["checkpoint"]), whole.get("prefix")
            start_from(self, under(prefix, state_of(content)) if prefix else content, whole["checkpoint"])
        return loaded

    def expect(self, statistics: PixelStatistics | None) -> None:
        """Give the backbone the input that its weights were trained on, unless the config states another."""
        preprocessor = self.data_preprocessor
        if statistics is None or not isinstance(preprocessor, CropPreprocessor) or preprocessor.stated:
            return
        order = 1 if statistics.rgb == preprocessor.to_rgb else -1
        preprocessor.mean.copy_(torch.tensor(statistics.mean[::order]))
        preprocessor.std.copy_(torch.tensor(statistics.std[::order]))
        for module in self.backbone.modules() if order < 0 else ():
            if isinstance(module, torch.nn.Conv2d) and module.in_channels == 3:
                module.weight.data.copy_(module.weight.data.flip(1))

    def get_layer_depth(self, name: str) -> tuple[int, int]:
        """For MMPretrain's layer-wise decay: a parameter's layer, and the number of layers."""
        backbone = getattr(self.backbone, "centre", self.backbone)
        try:
            return backbone.get_layer_depth(
                re.sub(r"^backbone\.(centre|surroundings)", "backbone", name), "backbone."
            )
        except (AttributeError, NotImplementedError) as error:
            raise InputError(
                f"this {type(backbone).__name__} does not number its layers, as layer-wise decay needs; "
                "set rates with paramwise_cfg.custom_keys"
            ) from error

    def extract_feat(self, inputs: torch.Tensor, place: Place | None) -> Any:
        """What the head reads, from normalised (n, 3, H, W) patches."""
        if isinstance(self.neck, ClassTokenNeck):
            if place is None and self.cameras:
                raise InputError(f"{type(self.neck).__name__} needs the camera and box of each crop")
            features = run_transformer(self.backbone, inputs, *self.neck.inputs(inputs.shape[0], place))
        else:
            features = self.backbone(inputs)
        return features if self.neck is None else self.neck(features)

    def embed(self, inputs: torch.Tensor, place: Place | None = None) -> torch.Tensor:
        """(n, D) float32 embeddings."""
        with reduced_precision(self.precision, inputs.device):
            embeddings = self.head(self.extract_feat(inputs, place))
            if self.flip and not self.training:
                embeddings = (embeddings + self.head(self.extract_feat(inputs.flip(3), place))) / 2
        return embeddings

    def forward(
        self, inputs: torch.Tensor, data_samples: Sequence[Any] | None = None, mode: str = "tensor"
    ) -> Any:
        """Embeddings (``tensor``), losses (``loss``) or the samples with ``pred_feature`` (``predict``)."""
        place = None
        if data_samples and self.cameras:
            place = place_of(
                data_samples, self.cameras, inputs.device, getattr(self.neck, "reads_boxes", True)
            )
        if mode == "tensor":
            return self.embed(inputs, place)
        if mode == "loss":
            return self._loss(inputs, place, data_samples or ())
        if mode == "predict":
            embeddings = in_batches(
                lambda x, *at: self.embed(x, Place(*at) if at else None),
                (inputs, *(place or ())),
                self.head.out_channels,
                inputs.device,
            )
            return self.head.attach(embeddings, data_samples)
        raise InputError(f"unknown mode {mode!r}; choose from tensor, loss, predict")

    def _loss(
        self, inputs: torch.Tensor, place: Place | None, samples: Sequence[Any]
    ) -> dict[str, torch.Tensor]:
        if self.cameras and (unknown := set(cameras_of(samples)) - {*self.cameras, ""}):
            raise InputError(
                f"the data has camera {min(unknown)!r}, and model.neck.cameras lists {list(self.cameras)}"
            )

        def features_of(inputs: torch.Tensor, *columns: torch.Tensor) -> Any:
            with reduced_precision(self.precision, inputs.device):
                return self.extract_feat(inputs, Place(*columns) if columns else None)

        if samples[0].get("regular") and self._can_replay(inputs):
            parts = [part for part in (self.backbone, self.neck) if part is not None]
            features = self._graphed(parts, features_of, inputs, *place or ())
        else:
            features = features_of(inputs, *place or ())
        with reduced_precision(self.precision, inputs.device):
            return self.head.loss(features, samples)

    def _can_replay(self, inputs: torch.Tensor) -> bool:
        """Not under ``--amp`` or ``torch.compile``, which do things of their own to each operator."""
        if not (self.cuda_graphs and inputs.is_cuda and self.training and torch.is_grad_enabled()):
            return False
        compiling = getattr(torch.compiler, "is_compiling", bool)()
        return not (compiling or torch.is_autocast_enabled()) and self._has_static_parts

    @cached_property
    def _has_static_parts(self) -> bool:
        """Whether backbone and neck are among those known to run the same kernels at each step."""
        parts = [*self.backbone.modules(), *(self.neck.modules() if self.neck else ())]
        return type(getattr(self.backbone, "centre", self.backbone)).__name__ in _STATIC_BACKBONES and all(
            type(part).__module__.startswith(("torch.", "mmengine.", "mmcv.", "mmpretrain.", "mmmcia."))
            and not isinstance(part, torch.nn.SyncBatchNorm)
            and not getattr(part, "with_cp", False)
            and "forward" not in vars(part)  # MMEngine's activation checkpointing
            for part in parts
        )


def _reads_maps(neck: Any, head_class: type) -> bool:
    if neck:
        return not (isinstance(neck, Mapping) and issubclass(class_of(neck, MODELS), ClassTokenNeck))
    return issubclass(head_class, CenterPoolingHead)


def _is_backbone(name: str) -> bool:
    return name in ("backbone", "backbone.centre", "backbone.surroundings")


def _take_pretrained(module: torch.nn.Module) -> Mapping[str, Any] | None:
    """Remove the ``Pretrained`` entry from a module's ``init_cfg``, and return it."""
    if not isinstance(module, BaseModule) or not module.init_cfg:
        return None
    entries = [module.init_cfg] if isinstance(module.init_cfg, Mapping) else module.init_cfg
    taken = next((entry for entry in entries if entry["type"] == "Pretrained"), None)
    if taken:
        module.init_cfg = [entry for entry in entries if entry is not taken]
    return taken


def in_batches(
    embed: Callable[..., torch.Tensor], columns: Sequence[torch.Tensor], width: int, device: torch.device
) -> torch.Tensor:
    """(n, width): ``embed`` of n patches and any further columns, in batches that suit the device."""
    count, pixels = len(columns[0]), math.prod(columns[0].shape[1:]) // 3
    if not count:
        return torch.empty(0, width, device=device)
    at_once = _PIXELS_A_THREAD * torch.get_num_threads() if device.type == "cpu" else _PIXELS_ON_GPU
    batches = math.ceil(count / max(1, at_once // pixels))
    parts = blocks(count, math.ceil(count / batches))
    return torch.cat([_padded_call(embed, [c[part].to(device) for c in columns]) for part in parts])


def _padded_call(function: Callable[..., torch.Tensor], columns: list[torch.Tensor]) -> torch.Tensor:
    """``function`` of rows that it treats one by one. A GPU gets one of a few fixed counts of them."""
    count = len(columns[0])
    if not columns[0].is_cuda or padded_size(count) == count:
        return function(*columns)
    rows = torch.arange(padded_size(count), device=columns[0].device).clamp(max=count - 1)
    return function(*(column[rows] for column in columns))[:count]
