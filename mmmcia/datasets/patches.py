"""Views to patches: the one path from files to the model's input, in training, testing and use."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from mmmcia.datasets.transforms import JointPatchGeneration, clip_boxes
from mmmcia.structures import Crops, View
from mmmcia.structures.sample import CropSample
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import read_image
from mmmcia.utils.threads import spread

_WHOLE_IMAGE = np.array([[0.0, 0.0, np.inf, np.inf]])


def whole_view(image: Path | np.ndarray, camera: str = "") -> View:
    """A ready-made crop, as a view whose one box is clipped to the whole image."""
    return View(camera, _WHOLE_IMAGE, image)


def views_of(crops: Crops) -> list[View]:
    return list(map(whole_view, map(Path, crops.images.tolist()), crops.cameras.tolist()))


def load_patches(views: Sequence[View], patch: JointPatchGeneration) -> tuple[torch.Tensor, CropSample]:
    """The uint8 RGB (n, H, W, 3) patches of all the views' boxes, and where each was cut.

    Each image is decoded once, and that of a view without boxes not at all.
    """

    def cut(view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if view.image is None:
            raise InputError(f"camera {view.camera} has boxes but no image")
        image = read_image(view.image)
        size = image.shape[1], image.shape[0]
        return patch.cut(image, view.boxes), clip_boxes(view.boxes, size), np.tile(size, (len(view), 1))

    nothing = np.empty((0, *patch.size, 3), np.uint8), np.empty((0, 4)), np.empty((0, 2), np.int64)
    parts = spread(cut, filter(len, views))
    patches, boxes, sizes = map(np.concatenate, zip(nothing, *parts, strict=True))
    cameras = np.array([view.camera for view in views], str).repeat([len(view) for view in views])
    return torch.from_numpy(patches), CropSample(camera=cameras, box=boxes, image_size=sizes)
