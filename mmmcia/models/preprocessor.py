"""Patches to the model's input."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor

from mmmcia.registry import MODELS
from mmmcia.utils.errors import InputError
from mmmcia.utils.transfer import to_device

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)
_STOCK = ("ClsDataPreprocessor", "ImgDataPreprocessor")
# The stock preprocessors' other settings, at the values that change nothing.
_IDLE = {"to_onehot": False, "batch_augments": None, "pad_size_divisor": 1, "rgb_to_bgr": False}


@MODELS.register_module()
class CropPreprocessor(BaseDataPreprocessor):
    """Cuts, augments and normalises patches on the model's device. Our groups are RGB, and a pipeline's BGR.

    The statistics are saved with the weights, so no config can feed a checkpoint the wrong input.

    Args:
        mean, std: in the network's order of channels. By default, those that the pretrained weights
            expect, or else ImageNet's.
        to_rgb: False for a network that reads BGR.
    """

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(
        self, mean: Sequence[float] | None = None, std: Sequence[float] | None = None, to_rgb: bool = True
    ) -> None:
        super().__init__()
        if (mean is None) != (std is None):
            raise InputError("data_preprocessor needs both mean and std, or neither")
        self.stated = mean is not None
        self.to_rgb = to_rgb
        self.register_buffer("mean", torch.tensor(mean or IMAGENET_MEAN, dtype=torch.float32))
        self.register_buffer("std", torch.tensor(std or IMAGENET_STD, dtype=torch.float32))

    def normalise(self, patches: torch.Tensor) -> torch.Tensor:
        """RGB (n, H, W, 3) to float (n, 3, H, W), channels last in memory."""
        patches = patches if self.to_rgb else patches.flip(3)
        # Whole rows at a time: a last dimension of three leaves the vector units idle.
        mean, std = self.mean.repeat(patches.shape[2]), self.std.repeat(patches.shape[2])
        rows = torch.addcmul(-mean / std, patches.flatten(2).float(), 1 / std)
        return rows.reshape(patches.shape).permute(0, 3, 1, 2)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        """Each input is a group, (n, H, W, 3) or `Uncut`, or one image from ``PackInputs``, (3, H, W)."""
        inputs = data["inputs"]
        if getattr(inputs[0], "ndim", 4) == 4:
            groups = list(map(self._prepared, inputs, data.get("data_samples") or [{}] * len(inputs)))
            patches = torch.cat(groups) if groups[1:] else groups[0]
        elif len({image.shape for image in inputs}) > 1:
            raise InputError(
                "the images of a batch differ in size: add mmmcia.JointPatchGeneration or Resize"
            )
        else:
            patches = to_device(torch.stack(list(inputs)), self.device).permute(0, 2, 3, 1).flip(3)
        return {"inputs": self.normalise(patches), "data_samples": data.get("data_samples")}

    def _prepared(self, group: Any, sample: Any) -> torch.Tensor:
        patches = to_device(group, self.device) if isinstance(group, torch.Tensor) else group.cut(self.device)
        for apply, drawn in sample.get("augmentation", ()):
            patches = apply(patches, to_device(drawn, self.device))
        return patches


def preprocessor_config(config: Mapping[str, Any] | None) -> dict[str, Any]:
    """An encoder's ``data_preprocessor``. A stock one, or one with no type, becomes a `CropPreprocessor`."""
    given = {name: value for name, value in (config or {}).items() if name != "_scope_"}
    kind = str(given.get("type", "")).rpartition(".")[2]
    if kind not in ("", *_STOCK):
        return given
    if kind:  # left out, these mean BGR as it was loaded
        given = {"to_rgb": given.pop("bgr_to_rgb", False), "mean": [0] * 3, "std": [1] * 3, **given}
    settings: dict[str, Any] = {name: given.pop(name) for name in ("mean", "std", "to_rgb") if name in given}
    for name, value in given.items():
        if name not in ("type", "num_classes", "pad_value") and _IDLE.get(name, ...) != value:
            raise InputError(f"mmmcia.Encoder cannot honour data_preprocessor.{name}; use an ImageClassifier")
    return {"type": "mmmcia.CropPreprocessor", **settings}
