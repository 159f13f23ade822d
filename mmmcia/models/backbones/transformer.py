"""A pass through MMPretrain's or timm's ViT with extra tokens."""

from typing import Any

import torch
from mmpretrain.models.backbones.vision_transformer import TransformerEncoderLayer, VisionTransformer
from torch import nn
from torch.nn import functional as F

from mmmcia.models.backbones.timm_model import TimmBackbone
from mmmcia.utils.errors import InputError


def check_transformer(backbone: nn.Module) -> None:
    """Refuse a backbone that `run_transformer` cannot give extra tokens."""
    kind: Any = VisionTransformer
    if isinstance(backbone, TimmBackbone):
        from timm.models.vision_transformer import VisionTransformer as kind

        backbone = backbone.timm_model
    if not isinstance(backbone, kind) or backbone.cls_token is None:
        raise InputError(
            f"a token neck needs a VisionTransformer with a class token, not {type(backbone).__name__}; "
            "for this backbone, set model.neck=None"
        )


def run_transformer(
    vit: Any, pixels: torch.Tensor, tokens: torch.Tensor | None, shift: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The outputs of the ViT's own tokens, (n, 1 or 2, C), and those of the extra ``tokens``, (n, k, C).

    Extra tokens join after the position embedding and pass through every block and the final norm.
    Having no position, they give the same result wherever they stand in the sequence.

    Args:
        shift: (n, 1, C), added to every token.
    """
    if isinstance(vit, TimmBackbone):
        return _run_timm(vit.timm_model, pixels, tokens, shift)
    patches, grid = vit.patch_embed(pixels)
    own = torch.cat([vit.cls_token, vit.dist_token], 1) if hasattr(vit, "dist_token") else vit.cls_token
    count = vit.num_extra_tokens
    positions = vit.resize_pos_embed(vit.pos_embed, vit.patch_resolution, grid, vit.interpolate_mode, count)
    own = (own + positions[:, :count]).expand(patches.shape[0], -1, -1)
    read = own if tokens is None else torch.cat([own, tokens], 1)
    x = torch.cat([read, patches + positions[:, count:]], 1)  # (n, tokens, C)
    x = vit.pre_norm(vit.drop_after_pos(x if shift is None else x + shift))
    for layer in vit.layers[:-1]:
        x = _block(layer, x)
    x = _block(vit.layers[-1], x, slice(int(read.shape[1])))
    x = vit.ln1(x) if vit.final_norm else x
    return x[:, :count], x[:, count:]


def _run_timm(
    vit: Any, pixels: torch.Tensor, tokens: torch.Tensor | None, shift: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    x = vit.patch_drop(vit._pos_embed(vit.patch_embed(pixels)))
    start = int(x.shape[1])
    x = x if tokens is None else torch.cat([x, tokens], 1)
    x = vit.norm(vit.blocks(vit.norm_pre(x if shift is None else x + shift)))
    return x[:, : 1 + hasattr(vit, "dist_token")], x[:, start:]


def _block(layer: TransformerEncoderLayer, x: torch.Tensor, wanted: slice = slice(None)) -> torch.Tensor:
    """``layer(x)[:, wanted]``. The other tokens serve only as keys and values, at a fifth of the cost."""
    attention = layer.attn
    heads = attention.qkv(layer.ln1(x)).reshape(x.shape[0], -1, 3, attention.num_heads, attention.head_dims)
    q, k, v = heads.permute(2, 0, 3, 1, 4).unbind(0)  # (n, heads, tokens, C / heads)
    mixed = _attend(q[:, :, wanted], k, v, attention.attn_drop if layer.training else 0.0)
    mixed = attention.proj(mixed.transpose(1, 2).flatten(2))
    x = x[:, wanted] + attention.out_drop(attention.gamma1(attention.proj_drop(mixed)))
    return layer.ffn(layer.ln2(x), identity=x)


def _attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, dropout: float) -> torch.Tensor:
    if q.device.type == "cpu" and q.dtype == torch.bfloat16 and not dropout:
        # Here two plain products are two to four times as fast as the fused kernel.
        return (q * q.shape[-1] ** -0.5 @ k.contiguous().mT).softmax(-1) @ v
    return F.scaled_dot_product_attention(q, k, v, dropout_p=dropout)
