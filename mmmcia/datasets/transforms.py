"""Cutting a patch, in our data sets or in any OpenMMLab pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from torch.nn import functional as F

from mmmcia.registry import TRANSFORMS
from mmmcia.structures.sample import field, one_box
from mmmcia.utils.errors import InputError


def clip_boxes(boxes: np.ndarray, size: Any) -> np.ndarray:
    """Inclusive (n, 4) corners, clipped to an image of this width and height, or each to its own, (n, 2)."""
    return boxes.clip(0, np.tile(size, 2) - 1)


def zoomed_windows(boxes: np.ndarray, size: Any, zoom_out: float) -> np.ndarray:
    """(n, 4) integer x1, y1, x2, y2, ends excluded: each clipped box, ``zoom_out`` times as large."""
    margin = (boxes[:, 2:] - boxes[:, :2]) * (zoom_out - 1) / 2
    windows = np.hstack([boxes[:, :2] - margin, boxes[:, 2:] + 1 + margin]).astype(np.int64)
    return windows.clip(0, np.tile(size, 2))


@TRANSFORMS.register_module()
class JointPatchGeneration(BaseTransform):
    """Cut one patch that holds an object and its surroundings (Seo et al., 2023, section 3.3).

    Reads ``img`` and one ``box``, ``bbox`` or ``gt_bboxes`` (x1, y1, x2, y2, inclusive; the whole image if
    absent), and replaces ``img`` with the patch. The window is clipped to the image, not padded, and
    resized with antialiasing.

    Args:
        size: the patch's side, or its height and width.
        zoom_out: ZO; 1 is the plain crop, and the default is 2.
        interpolation: ``bilinear`` or ``bicubic``.
    """

    def __init__(
        self, size: int | Sequence[int] = 224, zoom_out: float | None = None, interpolation: str = "bilinear"
    ) -> None:
        self.zoom_out = 2 if zoom_out is None else zoom_out
        if self.zoom_out < 1 or interpolation not in ("bilinear", "bicubic"):
            raise InputError("zoom_out must be at least 1, and interpolation bilinear or bicubic")
        self.size = (size, size) if isinstance(size, int) else (size[0], size[1])
        self._needs_box = zoom_out not in (None, 1)
        self.interpolation = interpolation

    def windows(self, boxes: np.ndarray, size: Any) -> np.ndarray:
        return zoomed_windows(clip_boxes(boxes, size), size, self.zoom_out)

    def cut(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """(n, height, width, C) patches of an (H, W, C) image, for (n, 4) boxes."""
        patches = np.empty((len(boxes), *self.size, image.shape[2]), image.dtype)
        windows = self.windows(boxes, (image.shape[1], image.shape[0]))
        for patch, (x1, y1, x2, y2) in zip(patches, windows.tolist(), strict=True):
            # PyTorch's vectorised form of Pillow's resize, which it uses for channels-last bytes.
            window = torch.from_numpy(image[None, y1:y2, x1:x2].copy()).permute(0, 3, 1, 2)
            resized = F.interpolate(window, self.size, mode=self.interpolation, antialias=True)
            patch[:] = resized.numpy()[0].transpose(1, 2, 0)
        return patches

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        image = np.atleast_3d(results["img"])
        if (given := field(results, "box")) is None and self._needs_box:
            raise InputError(
                "zoom_out needs a box, bbox or gt_bboxes in the data; for ready-made crops, set it to 1"
            )
        box = one_box((0, 0, np.inf, np.inf) if given is None else given)
        moved = results.get("flip") or tuple(results.get("ori_shape", image.shape))[:2] != image.shape[:2]
        if moved and np.isfinite(box).all() and given is not results.get("gt_bboxes"):
            raise InputError(
                "the image has changed and its box has not: put JointPatchGeneration right after loading"
            )
        results["img"] = self.cut(image, box[None])[0]
        results["img_shape"] = self.size
        return results
