"""The one model of both tasks: a crop in, an embedding out."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModel

from mmmcia.models.backbones.separate_patches import SeparatePatches
from mmmcia.models.backbones.transformer import run_transformer
from mmmcia.models.build import build_part
from mmmcia.models.necks.tokens import ClassTokenNeck
from mmmcia.models.precision import reduced_precision
from mmmcia.models.weights import load_pretrained
from mmmcia.registry import MODELS
from mmmcia.structures.sample import CropSample, Place, place_of
from mmmcia.utils.blocks import blocks
from mmmcia.utils.errors import InputError

# Pixels in one forward pass at inference: on a CPU, few enough for the activations to stay in cache.
_PIXELS_AT_ONCE = {"cpu": 4 * 256 * 256, "other": 256 * 256 * 256}


@MODELS.register_module()
class Encoder(BaseModel):
    """Backbone, optional neck, head.

    Args:
        pretrained: weights for the backbone: a Hugging Face repository of timm's, or a local file.
        precision: ``auto`` (bf16 where the hardware has it), ``bf16`` or ``fp32``.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        head: dict[str, Any],
        neck: dict[str, Any] | None = None,
        pretrained: str | None = None,
        precision: str = "auto",
        data_preprocessor: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(build_part(data_preprocessor or {"type": "mmmcia.CropPreprocessor"}), init_cfg)
        self.backbone = build_part(backbone)
        self.neck = build_part(neck) if neck else None
        self.head = build_part(head)
        self.pretrained = pretrained
        self.precision = precision
        self.backbone_frozen = False
        for module in self.backbone.modules():
            if isinstance(module, torch.nn.Conv2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)

    @property
    def cameras(self) -> Sequence[str]:
        """The cameras that the model tells apart; none if it reads pixels alone."""
        return getattr(self.neck, "cameras", ())

    def init_weights(self) -> None:
        super().init_weights()
        if not self.init_cfg:
            self.load_pretrained()

    def load_pretrained(self) -> None:
        if self.pretrained:
            separate = isinstance(self.backbone, SeparatePatches)
            for backbone in self.backbone.children() if separate else [self.backbone]:
                load_pretrained(backbone, self.pretrained)

    def extract_feat(self, inputs: torch.Tensor, place: Place | None) -> Any:
        """What the head reads, from normalised (n, 3, H, W) patches."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.backbone_frozen):
            if isinstance(self.neck, ClassTokenNeck):
                if self.backbone_frozen:
                    raise InputError("a token neck learns through the backbone, which cannot be frozen")
                if place is None and self.cameras:
                    raise InputError(f"{type(self.neck).__name__} needs the camera and box of each crop")
                features = run_transformer(self.backbone, inputs, *self.neck.inputs(inputs.shape[0], place))
            else:
                features = self.backbone(inputs)
        return features if self.neck is None else self.neck(features)

    def embed(self, inputs: torch.Tensor, place: Place | None = None) -> torch.Tensor:
        """(n, D) float32 embeddings, in one pass."""
        with reduced_precision(self.precision, inputs.device):
            return self.head(self.extract_feat(inputs, place))

    def forward(
        self, inputs: torch.Tensor, data_samples: Sequence[CropSample] | None = None, mode: str = "tensor"
    ) -> Any:
        """Embeddings (``tensor``), losses (``loss``) or the samples with ``pred_feature`` (``predict``)."""
        place = place_of(data_samples, self.cameras, inputs.device) if data_samples and self.cameras else None
        if mode == "tensor":
            return self.embed(inputs, place)
        if mode == "loss":
            with reduced_precision(self.precision, inputs.device):
                return self.head.loss(self.extract_feat(inputs, place), data_samples)
        if mode == "predict":
            parts = [
                self.embed(inputs[part], place and Place(*(column[part] for column in place)))
                for part in batches(len(inputs), inputs.shape[2] * inputs.shape[3], inputs.device)
            ]
            embeddings = torch.cat(parts) if parts else inputs.new_empty(0, self.head.out_channels)
            return self.head.attach(embeddings, data_samples)
        raise InputError(f"unknown mode {mode!r}; choose from tensor, loss, predict")

    def parse_losses(self, losses: dict[str, torch.Tensor]) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        loss, logged = super().parse_losses(losses)
        if not loss.isfinite():
            raise InputError(
                "the loss is no longer finite, so training stops; the last checkpoint is kept. "
                "Try a lower learning rate, or model.precision=fp32"
            )
        return loss, logged


def batches(count: int, pixels: int, device: torch.device, threads: int = 1) -> list[slice]:
    """Cut ``count`` patches of so many pixels into runs that suit the device, as many for each thread."""
    most = max(1, _PIXELS_AT_ONCE.get(device.type, _PIXELS_AT_ONCE["other"]) // pixels)
    size = math.ceil(count / (threads * math.ceil(count / (threads * most)))) if count else most
    return blocks(count, size)
