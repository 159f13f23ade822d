"""Other people's weights in our backbones: all of them, or an error."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from mmpretrain.models import VisionTransformer
from torch import nn

from mmmcia.models.backbones.resnet_ibn import ResNetIBN
from mmmcia.models.tensor_files import read_tensors
from mmmcia.utils.errors import InputError

Weights = dict[str, torch.Tensor]

TIMM_VIT_NAMES = (
    (r"^blocks\.", "layers."),
    (r"^(layers\.\d+)\.norm(\d)", r"\1.ln\2"),
    (r"mlp\.fc1", "ffn.layers.0.0"),
    (r"mlp\.fc2", "ffn.layers.1"),
    (r"ls1\.gamma", "attn.gamma1.weight"),
    (r"ls2\.gamma", "ffn.gamma2.weight"),
    (r"^patch_embed\.proj\.", "patch_embed.projection."),
    (r"^norm\.", "ln1."),
)
_CLASSIFIERS = ("head.", "head_dist.", "fc.")


def renamed(weights: Mapping[str, torch.Tensor], rules: Iterable[tuple[str, Any]]) -> Weights:
    """Apply each (pattern, replacement) to every name, in order."""
    result = dict(weights)
    for pattern, replacement in rules:
        result = {re.sub(pattern, replacement, name): value for name, value in result.items()}
    return result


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
    module.load_state_dict({**wanted, **weights})


def load_pretrained(backbone: nn.Module, source: str) -> None:
    """Load timm's, torchvision's, IBN-Net's or mmpretrain's weights from a file or the Hugging Face hub."""
    content = read_tensors(_located(source))
    weights = renamed(content.get("state_dict", content.get("model", content)), [(r"^module\.", "")])
    # From a whole model's file, such as one of our own checkpoints, the backbone alone is taken.
    weights = {
        k.removeprefix("backbone."): v for k, v in weights.items() if k.startswith("backbone.")
    } or weights
    weights = {name: value for name, value in weights.items() if not name.startswith(_CLASSIFIERS)}
    if isinstance(backbone, VisionTransformer):
        weights = renamed(weights, TIMM_VIT_NAMES)
        if backbone.arch_settings not in backbone.arch_zoo.values():  # a shallower one takes the first blocks
            blocks = {name: re.match(r"layers\.(\d+)", name) for name in weights}
            weights = {k: weights[k] for k, m in blocks.items() if not m or int(m[1]) < backbone.num_layers}
    if isinstance(backbone, VisionTransformer) and "pos_embed" in weights:  # fit it to our number of patches
        positions, own = weights["pos_embed"], backbone.num_extra_tokens
        side = math.isqrt(positions.shape[1] - own)
        if side * side + own == positions.shape[1] != backbone.pos_embed.shape[1]:
            weights["pos_embed"] = backbone.resize_pos_embed(
                positions, (side, side), backbone.patch_resolution, backbone.interpolate_mode, own
            )
    if isinstance(backbone, ResNetIBN):
        backbone.split_plain_norms(weights)
    load_whole(backbone, weights, source)


def _located(source: str) -> str:
    if Path(source).exists() or source.endswith((".pth", ".pt", ".bin", ".tar", ".safetensors")):
        return source
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(source, "model.safetensors")
    except Exception as error:  # the kinds depend on which HTTP client the hub's version uses
        raise InputError(
            f"{source}: cannot get model.safetensors from the Hugging Face hub ({type(error).__name__}). "
            "Check the name and the connection, or set model.pretrained to a local file"
        ) from error
