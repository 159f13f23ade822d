"""Views to patches: the one path from files to the model's input, in training, testing and use."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from mmmcia.datasets.transforms import JointPatchGeneration, clip_boxes
from mmmcia.datasets.uncut import Uncut, read_source
from mmmcia.structures import Crops, View
from mmmcia.structures.sample import CropSample
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import read_image

Patches = tuple[Any, CropSample]  # uint8 RGB (n, H, W, 3), or `Uncut`
_WHOLE_IMAGE = np.array([[0.0, 0.0, np.inf, np.inf]])


class LeftToDevice(NamedTuple):
    """Which work is left for the model's device. A CPU is quickest cutting each window as it reads it."""

    cutting: bool = False
    decoding: bool = False
    checked: bool = False  # see `read_source`


def whole_view(image: Path | np.ndarray, camera: str = "") -> View:
    """A ready-made crop, as a view whose one box is clipped to the whole image."""
    return View(camera, _WHOLE_IMAGE, image)


def views_of(crops: Crops) -> list[View]:
    return list(map(whole_view, map(Path, crops.images.tolist()), crops.cameras.tolist()))


def load_patches(
    views: Sequence[View], patch: JointPatchGeneration, left: LeftToDevice | None = None
) -> Patches:
    """The patches of all the views' boxes, and where each was cut.

    Each view's image is decoded once, and that of a view without boxes not at all.
    """
    return start_loading(views, patch, left)()


def start_loading(
    views: Sequence[View], patch: JointPatchGeneration, left: LeftToDevice | None = None
) -> Callable[[], Patches]:
    """`load_patches` in the background. Call the result once, to wait for them."""
    cutting, decoding, checked = left or LeftToDevice()
    views = [view for view in views if len(view)]
    counts = [len(view) for view in views]
    starts = np.cumsum([0, *counts])
    patches = np.empty((0 if cutting else starts[-1], *patch.size, 3), np.uint8)
    sizes = np.empty((starts[-1], 2), np.int64)

    def load(index: int) -> Any:
        view, rows = views[index], slice(*starts[index : index + 2])
        if view.image is None:
            raise InputError(f"camera {view.camera} has boxes but no image")
        if cutting:
            source = read_source(view.image, decoding, checked)
            sizes[rows] = source.size
            return source
        image = read_image(view.image)
        sizes[rows], patches[rows] = (image.shape[1], image.shape[0]), patch.cut(image, view.boxes)
        return None

    pool = ThreadPoolExecutor(torch.get_num_threads())
    loads = pool.map(load, range(len(views)))
    pool.shutdown(wait=False)  # its threads end with their work

    def finish() -> Patches:
        sources, boxes = list(loads), [view.boxes for view in views]
        cameras = np.array([view.camera for view in views], str).repeat(counts)
        clipped = clip_boxes(np.concatenate([np.empty((0, 4)), *boxes]), sizes)
        sample = CropSample(camera=cameras, box=clipped, image_size=sizes)
        return Uncut.of(sources, boxes, patch) if cutting else torch.from_numpy(patches), sample

    return finish
