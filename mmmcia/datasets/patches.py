"""Views to patches: the one path from files to the model's input, in training, testing and use."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from mmmcia.datasets.transforms import JointPatchGeneration, clip_boxes
from mmmcia.structures import Crops, View
from mmmcia.structures.sample import CropSample
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import read_image
from mmmcia.utils.threads import parallel_map

Patches = tuple[torch.Tensor, CropSample]
_WHOLE_IMAGE = np.array([[0.0, 0.0, np.inf, np.inf]])


def whole_view(image: Path | np.ndarray, camera: str = "") -> View:
    """A ready-made crop, as a view whose one box is clipped to the whole image."""
    return View(camera, _WHOLE_IMAGE, image)


def views_of(crops: Crops) -> list[View]:
    return list(map(whole_view, map(Path, crops.images.tolist()), crops.cameras.tolist()))


def load_patches(views: Sequence[View], patch: JointPatchGeneration) -> Patches:
    """The uint8 RGB (n, H, W, 3) patches of all the views' boxes, and where each was cut.

    Each image is decoded once, and that of a view without boxes not at all.
    """
    return start_loading(views, patch)()


def start_loading(views: Sequence[View], patch: JointPatchGeneration) -> Callable[[], Patches]:
    """`load_patches` in the background. Call the result once, to wait for them."""
    counts = [len(view) for view in views]
    starts = np.cumsum([0, *counts])
    patches = np.empty((starts[-1], *patch.size, 3), np.uint8)
    boxes, sizes = np.empty((starts[-1], 4)), np.empty((starts[-1], 2), np.int64)

    def cut(index: int) -> None:
        view, rows = views[index], slice(*starts[index : index + 2])
        if view.image is None:
            raise InputError(f"camera {view.camera} has boxes but no image")
        image = read_image(view.image)
        sizes[rows] = size = image.shape[1], image.shape[0]
        patches[rows], boxes[rows] = patch.cut(image, view.boxes), clip_boxes(view.boxes, size)

    cuts = parallel_map(cut, np.flatnonzero(counts).tolist())

    def finish() -> Patches:
        list(cuts)
        cameras = np.array([view.camera for view in views], str).repeat(counts)
        return torch.from_numpy(patches), CropSample(camera=cameras, box=boxes, image_size=sizes)

    return finish
