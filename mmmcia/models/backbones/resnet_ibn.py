"""ResNet with IBN-a (Pan et al., 2018), which can return several blocks of each stage."""

from typing import Any

import torch
from mmpretrain.models import ResNet
from torch import nn

from mmmcia.registry import MODELS


class _InstanceNorm(nn.InstanceNorm2d):
    """Written out, because PyTorch's kernels for it are slow on channels-last maps or undo that layout."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        maps = x.permute(0, 2, 3, 1).float()
        centred = maps - maps.mean((1, 2), keepdim=True)
        scale = self.weight * (centred.square().mean((1, 2), keepdim=True) + self.eps).rsqrt()
        return torch.addcmul(self.bias, centred, scale).permute(0, 3, 1, 2).to(x.dtype)


class IBN(nn.Module):
    """Instance normalisation on the first half of the channels, batch normalisation on the second."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.halves = [channels // 2, channels - channels // 2]
        self.IN = _InstanceNorm(self.halves[0], affine=True)
        self.BN = nn.BatchNorm2d(self.halves[1])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first, second = x.split(self.halves, 1)
        second = self.BN(second.contiguous(memory_format=torch.channels_last))
        # The product hands BN a dense gradient; on a slice of one, its backward pass is five times as slow.
        return torch.cat([self.IN(first), second * 1 if second.requires_grad else second], 1)


@MODELS.register_module()
class ResNetIBN(ResNet):
    """mmpretrain's ResNet with IBN after each block's first convolution, in stages 1 to 3.

    Args:
        last_blocks: return this many of the last blocks of each stage in ``out_indices``.
    """

    def __init__(self, depth: int = 50, last_blocks: int = 1, **kwargs: Any) -> None:
        super().__init__(depth, **kwargs)
        self.last_blocks = last_blocks
        for stage in self.res_layers[:3]:
            for block in getattr(self, stage):
                block.add_module(block.norm1_name, IBN(block.norm1.num_features))
        self._freeze_stages()

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        x = self.maxpool(self.stem(x) if self.deep_stem else self.relu(self.norm1(self.conv1(x))))
        maps = []
        for index, name in enumerate(self.res_layers):
            stage = getattr(self, name)
            for number, block in enumerate(stage):
                x = block(x)
                if index in self.out_indices and number >= len(stage) - self.last_blocks:
                    maps.append(x)
        return tuple(maps)

    def split_plain_norms(self, weights: dict[str, torch.Tensor]) -> None:
        """Make a plain ResNet's weights fit, in place, by sharing each BN out between the two halves."""
        for name, module in self.named_modules():
            if isinstance(module, IBN) and f"{name}.weight" in weights:
                weights.pop(f"{name}.num_batches_tracked", None)
                for part in ("weight", "bias", "running_mean", "running_var"):
                    values = weights.pop(f"{name}.{part}")
                    weights[f"{name}.BN.{part}"] = values[module.halves[0] :]
                    if not part.startswith("running"):
                        weights[f"{name}.IN.{part}"] = values[: module.halves[0]]
