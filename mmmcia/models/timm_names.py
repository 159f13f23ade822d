"""timm's weights under the names and in the shapes that MMPretrain's backbones give them."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from mmpretrain.models import ConvNeXt, SwinTransformer, VisionTransformer
from torch import nn

Weights = dict[str, torch.Tensor]

_MLP = ((r"mlp\.fc1", "ffn.layers.0.0"), (r"mlp\.fc2", "ffn.layers.1"))
_PATCHES = (r"^patch_embed\.proj\.", "patch_embed.projection.")
TIMM_VIT_NAMES = (
    (r"^blocks\.", "layers."),
    (r"^(layers\.\d+)\.norm(\d)", r"\1.ln\2"),
    *_MLP,
    (r"ls1\.gamma", "attn.gamma1.weight"),
    (r"ls2\.gamma", "ffn.gamma2.weight"),
    _PATCHES,
    (r"^norm_pre\.", "pre_norm."),
    (r"^norm\.", "ln1."),
)
_CONVNEXT_NAMES = (
    (r"^stem\.", "downsample_layers.0."),
    (r"^stages\.(\d)\.downsample", r"downsample_layers.\1"),
    (r"^stages\.(\d)\.blocks", r"stages.\1"),
    (r"conv_dw", "depthwise_conv"),
    (r"mlp\.fc(\d)", r"pointwise_conv\1"),
    (r"^head\.norm", "norm3"),
)
_SWIN_NAMES = (
    (r"^layers\.(\d)\.downsample", lambda match: f"stages.{int(match[1]) - 1}.downsample"),
    (r"^layers\.", "stages."),
    (r"\.attn\.", ".attn.w_msa."),
    *_MLP,
    _PATCHES,
    (r"^norm\.", "norm3."),
)


def renamed(weights: Mapping[str, torch.Tensor], rules: Iterable[tuple[str, Any]]) -> Weights:
    """Apply each (pattern, replacement) to every name, in order."""
    result = dict(weights)
    for pattern, replacement in rules:
        result = {re.sub(pattern, replacement, name): value for name, value in result.items()}
    return result


def adapted(weights: Weights, backbone: nn.Module) -> Weights:
    """``weights``, timm's or MMPretrain's own, as ``backbone`` takes them."""
    if isinstance(backbone, VisionTransformer):
        return _vit(renamed(weights, TIMM_VIT_NAMES), backbone)
    if isinstance(backbone, ConvNeXt):
        return _with_stage_norms(renamed(weights, _CONVNEXT_NAMES), backbone)
    if isinstance(backbone, SwinTransformer):
        return _with_stage_norms(_swin(weights, backbone), backbone)
    return weights


def _vit(weights: Weights, vit: VisionTransformer) -> Weights:
    if vit.arch_settings not in vit.arch_zoo.values():  # a shallower one takes the first blocks
        blocks = {name: re.match(r"layers\.(\d+)", name) for name in weights}
        weights = {
            k: weights[k] for k, block in blocks.items() if not block or int(block[1]) < vit.num_layers
        }
    if (positions := weights.get("pos_embed")) is not None:  # fit it to our number of patches
        own = vit.num_extra_tokens
        side = math.isqrt(positions.shape[1] - own)
        if side * side + own == positions.shape[1] != vit.pos_embed.shape[1]:
            weights["pos_embed"] = vit.resize_pos_embed(
                positions, (side, side), vit.patch_resolution, vit.interpolate_mode, own
            )
    return weights


def _swin(weights: Weights, swin: SwinTransformer) -> Weights:
    weights = dict(weights)
    for name in [name for name in weights if re.match(r"layers\.\d\.downsample", name)]:
        # Merging 2×2 patches, timm lists (column, row, channel), and MMPretrain (channel, row, column).
        weights[name] = weights[name].unflatten(-1, (2, 2, -1)).transpose(-3, -1).flatten(-3)
    computed = {name: value for name, value in swin.state_dict().items() if name.endswith("position_index")}
    return {k: v for k, v in renamed(weights, _SWIN_NAMES).items() if not k.endswith("attn_mask")} | computed


def _with_stage_norms(weights: Weights, backbone: nn.Module) -> Weights:
    """Each stage in ``out_indices`` gets a norm, of which a classifier has trained only the last."""
    own = {name: value for name, value in backbone.state_dict().items() if re.match(r"norm[0-3]\.", name)}
    return own | {k: v for k, v in weights.items() if k in own or not re.match(r"norm[0-3]\.", k)}
