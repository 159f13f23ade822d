"""A pass through mmpretrain's ViT with extra tokens."""

import torch
from mmpretrain.models.backbones.vision_transformer import TransformerEncoderLayer, VisionTransformer
from torch import nn
from torch.nn import functional as F

from mmmcia.utils.errors import InputError


def run_transformer(
    vit: nn.Module, pixels: torch.Tensor, tokens: torch.Tensor | None, shift: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The outputs of the ViT's own tokens, (n, 1 or 2, C), and those of the extra ``tokens``, (n, k, C).

    Extra tokens join after the position embedding and pass through every block and the final norm.
    Having no position, they give the same result wherever they stand in the sequence.

    Args:
        shift: (n, 1, C), added to every token.
    """
    if not isinstance(vit, VisionTransformer) or vit.cls_token is None:
        raise InputError(
            f"a token neck needs a VisionTransformer with a class token, not {type(vit).__name__}"
        )
    patches, grid = vit.patch_embed(pixels)
    own = torch.cat([vit.cls_token, vit.dist_token], 1) if hasattr(vit, "dist_token") else vit.cls_token
    count = vit.num_extra_tokens
    positions = vit.resize_pos_embed(vit.pos_embed, vit.patch_resolution, grid, vit.interpolate_mode, count)
    own = (own + positions[:, :count]).expand(patches.shape[0], -1, -1)
    read = own if tokens is None else torch.cat([own, tokens], 1)
    x = torch.cat([read, patches + positions[:, count:]], 1)  # (n, tokens, C)
    x = vit.pre_norm(vit.drop_after_pos(x if shift is None else x + shift))
    for layer in vit.layers[:-1]:
        x = layer(x)
    x = _first_outputs(vit.layers[-1], x, read.shape[1])
    x = vit.ln1(x) if vit.final_norm else x
    return x[:, :count], x[:, count:]


def _first_outputs(layer: TransformerEncoderLayer, x: torch.Tensor, count: int) -> torch.Tensor:
    """``layer(x)[:, :count]`` at a fifth of the cost: the other tokens serve only as keys and values."""
    attention = layer.attn
    q, k, v = (
        attention.qkv(layer.ln1(x))
        .unflatten(2, (3, attention.num_heads, -1))
        .permute(2, 0, 3, 1, 4)
        .unbind(0)
    )
    dropout = attention.attn_drop if layer.training else 0.0
    mixed = (
        F.scaled_dot_product_attention(q[:, :, :count], k, v, dropout_p=dropout).transpose(1, 2).flatten(2)
    )
    x = x[:, :count] + attention.out_drop(attention.gamma1(attention.proj_drop(attention.proj(mixed))))
    return layer.ffn(layer.ln2(x), identity=x)
