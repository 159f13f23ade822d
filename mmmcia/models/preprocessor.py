"""Patches to the model's input."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor

from mmmcia.registry import MODELS

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


@MODELS.register_module()
class CropPreprocessor(BaseDataPreprocessor):
    """Normalises RGB patches on the model's device.

    The statistics are saved with the weights, so no config can feed a checkpoint the wrong input.
    """

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32))

    def normalise(self, patches: torch.Tensor) -> torch.Tensor:
        """uint8 (n, H, W, 3) to float (n, 3, H, W), channels last in memory."""
        # Whole rows at a time: a last dimension of three leaves the vector units idle.
        mean, std = self.mean.repeat(patches.shape[2]), self.std.repeat(patches.shape[2])
        rows = torch.addcmul(-mean / std, patches.flatten(2).float(), 1 / std)
        return rows.reshape(patches.shape).permute(0, 3, 1, 2)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        patches = torch.cat([group.to(self.device, non_blocking=True) for group in data["inputs"]])
        return {"inputs": self.normalise(patches), "data_samples": data["data_samples"]}
