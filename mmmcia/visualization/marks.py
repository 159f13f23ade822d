"""Which boxes of a scene are mistakes, and what its picture shows on each."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

from mmmcia.structures import Scene, View
from mmmcia.utils.errors import InputError
from mmmcia.visualization.drawing import NEUTRAL, Colour, fitted_size, load_fitted, object_colour

MISTAKE_LEGEND = "7→3: put in object 7, but by the labels it belongs in object 3 (→new: in a new object)"
_SHEET_WIDTH = 1920
_BLANK = (60, 64, 72)


@dataclass(frozen=True)
class Mark:
    box: tuple[float, float, float, float]  # left, top, right, bottom, in pixels of the panel's image
    name: str  # of the object; "" for none
    colour: Colour
    identity: str  # the label; "" for none
    correction: str  # the object that a misplaced box belongs in, or "new"; "" for no mistake

    @property
    def tag(self) -> str:
        return f"{self.name}→{self.correction}" if self.correction else self.name


@dataclass(frozen=True)
class Panel:
    camera: str
    image: Image.Image
    marks: list[Mark]


def find_mistakes(scene: Scene, object_ids: np.ndarray, all_labelled: bool = False) -> np.ndarray:
    """For the scene's boxes, text: "" where right or unlabelled, else the right object's id, or "new".

    Objects are paired one to one with identities so that the most boxes agree. The boxes left over are
    the fewest that would have to move for the answer to equal the labels. With ``all_labelled``, a box
    without an identity is a false detection, which is right only in an object of its own.
    """
    if np.shape(object_ids) != (len(scene),):
        raise InputError(f"scene {scene.name!r} has {len(scene)} boxes, but {np.size(object_ids)} object ids")
    identities = scene.text()
    known = identities != ""
    objects, given = np.unique(np.asarray(object_ids)[known], return_inverse=True)
    names, true = np.unique(identities[known], return_inverse=True)
    shared = np.zeros((len(names), len(objects)), np.int32)
    np.add.at(shared, (true, given), 1)
    rows, columns = linear_sum_assignment(shared, maximize=True)
    homes = np.full(len(names), -1)
    homes[rows] = np.where(shared[rows, columns] > 0, columns, -1)
    texts = np.array([*map(str, objects), "new"])
    corrections = np.zeros(len(scene), texts.dtype)
    corrections[known] = np.where(homes[true] == given, "", texts[homes[true]])
    if all_labelled:
        _, groups, sizes = np.unique(object_ids, return_inverse=True, return_counts=True)
        corrections[~known & (sizes[groups] > 1)] = "new"
    return corrections


def grid_columns(scene: Scene) -> int:
    return max(1, math.ceil(math.sqrt(len(scene.views))))


def scene_panels(scene: Scene, object_ids: np.ndarray | None) -> list[Panel]:
    """Each view scaled for a grid, with marks for the given ids, or else for the labels."""
    identities = scene.text()
    if object_ids is None:
        names, numbers, corrections = identities, scene.codes(), np.full(len(scene), "")
    else:
        corrections = find_mistakes(scene, object_ids)
        numbers = np.asarray(object_ids)
        names = numbers.astype(str)
    side = _SHEET_WIDTH // max(2, grid_columns(scene))
    panels = []
    for view, indices in zip(scene.views, scene.split(np.arange(len(scene))), strict=False):
        image, size = _view_image(view, side)
        # Corners are inclusive, so a box ends at the far edge of its last pixel.
        boxes = (np.add(view.boxes, (0, 0, 1, 1)) / (size * 2)).clip(0, 1) * (image.size * 2)
        marks = [
            Mark(
                tuple(box),
                str(names[i]),
                object_colour(int(numbers[i])) if names[i] else NEUTRAL,
                str(identities[i]),
                str(corrections[i]),
            )
            for i, box in zip(indices, boxes.tolist(), strict=True)
        ]
        panels.append(Panel(view.camera, image, marks))
    return panels


def _view_image(view: View, side: int) -> tuple[Image.Image, tuple[int, int]]:
    """The scaled image and its original size. A view without one gets a blank that holds its boxes."""
    if view.image is not None:
        return load_fitted(view.image, side)
    size = blank_size(view)
    return Image.new("RGB", fitted_size(size, side), _BLANK), size


def blank_size(view: View) -> tuple[int, int]:
    """The width and height of a view whose image cannot be shown: as stated, or enough for its boxes."""
    width, height = view.size or np.vstack([view.boxes[:, 2:] + 1, (16, 9)]).max(axis=0)
    return int(width), int(height)
