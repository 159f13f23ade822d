"""Boxes in any format and unit to inclusive corners in pixels, and the signs that either is another."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from mmmcia.datasets.readers.table_checks import Problem
from mmmcia.utils.errors import InputError

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
BOX_UNITS = {"pixels": None, "fractions": 1, "percent": 100}  # the length of an image's side
_LARGEST_FRACTION = 1.5  # a box may reach outside its image
_LARGEST_PERCENT = 105


def check_box_options(box_format: str | None, box_units: str | None) -> None:
    for name, value, choices in (("format", box_format, BOX_FORMATS), ("units", box_units, BOX_UNITS)):
        if value is not None and value not in choices:
            raise InputError(f"unknown box {name} {value!r}; choose from {', '.join(choices)}")


def to_corners(numbers: np.ndarray, sizes: np.ndarray, box_format: str, box_units: str) -> np.ndarray:
    """(n, 4) inclusive x1, y1, x2, y2. ``sizes`` is each image's (n, 2) width and height.

    Corners in pixels are taken as they are. Any other box ends one pixel before its start plus its length.
    """
    if side := BOX_UNITS[box_units]:
        numbers = numbers * np.tile(sizes, 2) / side
    elif box_format == "xyxy":
        return numbers
    start, length = numbers[:, :2], numbers[:, 2:]
    if box_format == "xyxy":
        length = length - start
    elif box_format == "cxcywh":
        start = start - length / 2
    # Detectors clip boxes to slivers under a pixel wide; those keep one pixel and are not inverted.
    return np.hstack([start, np.where((length >= 0) & (length < 1), start, start + length - 1)]).round(6)


def unit_problems(
    numbers: np.ndarray, sizes: np.ndarray, cameras: Sequence[str], units: str
) -> list[Problem]:
    """The first row whose box is not in the units assumed. A row without a box is NaN."""
    reach = np.abs(numbers).max(axis=1)
    if units == "fractions":
        cause = "a value is far over 1, so it is no fraction of the image; for pixels give --box-units pixels"
        return [(int(row), cause) for row in np.flatnonzero(reach > _LARGEST_FRACTION)[:1]]
    small = reach <= _LARGEST_FRACTION
    small[small] = (numbers[small] % 1).any(axis=1)
    if small.any():
        cause = "the box's values are about 1 or less. If they are fractions of the image, give --box-units"
        return [(int(small.argmax()), f"{cause} fractions, or else --box-units pixels")]
    # Each camera is judged alone, since its boxes may come from a tool of its own.
    in_pixels = set(compress(cameras, (reach > _LARGEST_PERCENT).tolist()))
    rows = (reach > 0) & np.array([camera not in in_pixels for camera in cameras])
    if _all_in_the_corner(numbers, sizes, rows, reach > 0):
        row = int(rows.argmax())
        cause = f"no box of camera {cameras[row]} passes 100, in far larger images. If they are percentages"
        return [(row, f"{cause}, give --box-units percent, or else --box-units pixels")]
    return []


def _all_in_the_corner(numbers: np.ndarray, sizes: np.ndarray, rows: np.ndarray, has_box: np.ndarray) -> bool:
    """Whether it is past belief that the boxes in ``rows`` lie in the first 100 × 100 pixels by chance."""
    boxes, first = np.unique(numbers[rows], axis=0, return_index=True)
    log_chance = np.nansum(np.log10(np.minimum(_LARGEST_PERCENT / sizes[rows][first], 1)))
    # Percentages are seldom whole, and seldom used for one camera alone.
    return log_chance < (-4 if (boxes % 1).any() and (rows == has_box).all() else -20)


def corner_problems(numbers: np.ndarray, sizes: np.ndarray) -> list[Problem]:
    """Where "left, top, width, height" holds two corners: every width passes its left, as an x2 would.

    That is taken as proof if there are many boxes, or if one would leave its image and fits as corners.
    """
    rows = np.flatnonzero(np.isfinite(numbers).all(axis=1))
    start, second, limit = numbers[rows, :2], numbers[rows, 2:], sizes[rows] + 2
    if not len(rows) or (second < start).any() or (second > 1.5 * limit).any():
        return []
    outside = (start + second > limit).any(axis=1) & (second <= limit).all(axis=1)
    if not outside.any() and len(np.unique(start, axis=0)) < 10:
        return []
    cause = (
        "every box's width and height are past its left and top, as a second corner would be. "
        "Give --box-format xyxy if they are corners, or else --box-format xywh"
    )
    return [(int(rows[outside.argmax()]), cause)]
