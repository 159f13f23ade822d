"""What can be wrong with a table's columns. Each check returns (row, cause) for every fault it finds."""

import os
import re
from collections.abc import Mapping, Sequence

import numpy as np

from mmmcia.utils.errors import InputError
from mmmcia.utils.images import image_size
from mmmcia.utils.progress import progress

Problem = tuple[int, str]

MAX_NAME_LENGTH = 255
# Queries and gallery share their identities, and together they are test data.
PART_OF_SPLIT = {"train": "train", "val": "val", "test": "test", "query": "test", "gallery": "test"}
_DRIVE = re.compile(r"[A-Za-z]:/")
_THOUSANDS = re.compile(r"\s*-?[1-9][.,][0-9]{3}\s*")


def is_foreign_path(path: str) -> bool:
    """Whether a path starts with a drive letter, on a system that has none."""
    return os.name != "nt" and bool(_DRIVE.match(path))


def image_sizes(
    images: Sequence[str], stated: Mapping[str, tuple[int, int]]
) -> tuple[dict[str, tuple[int, int]], list[Problem]]:
    """Open each image's header once. A bad image is reported at the first row that names it."""
    first = dict(zip(reversed(images), range(len(images) - 1, -1, -1), strict=True))
    sizes = {}
    problems = []
    if first.pop("", None) is not None:
        problems += [(row, "image is blank") for row, image in enumerate(images) if not image]
    for image, row in progress(first.items(), "Checking images"):
        if is_foreign_path(image):
            problems.append((row, f"{image} is on a Windows drive; give the path relative to the table"))
            continue
        try:
            size = sizes[image] = image_size(image)
        except InputError as error:
            problems.append((row, str(error)))
            continue
        if (claim := stated.get(image, size)) != size:
            cause = f"{image} is {size[0]}×{size[1]} when upright, but is labelled as {claim[0]}×{claim[1]}"
            problems.append((row, cause))
    return sizes, problems


def second_images(rows: Sequence[int], images: Sequence[str]) -> list[Problem]:
    """The rows of one view must all name its first row's image."""
    first = images[rows[0]]
    return [
        (row, f"two images for one scene and camera: {images[row]} and, above, {first}")
        for row in rows
        if images[row] != first and images[row] and first
    ]


def overlong_names(columns: Mapping[str, Sequence[str]]) -> list[Problem]:
    return [
        (row, f"{name} has {len(cell):,} characters; the limit is {MAX_NAME_LENGTH}")
        for name, cells in columns.items()
        if max(map(len, cells)) > MAX_NAME_LENGTH
        for row, cell in enumerate(cells)
        if len(cell) > MAX_NAME_LENGTH
    ]


def number_problems(name: str, cells: Sequence[str], bad: np.ndarray) -> list[Problem]:
    """Say why each cell that the (rows,) mask ``bad`` picks could not be used."""

    def cause(cell: str) -> str:
        if not cell:
            return f"{name} is blank, but the row has a box"
        if re.fullmatch(r"-?[0-9.,]*[0-9][0-9.,]*", cell):
            return f"{name} is {cell[:40]!r}; use one decimal mark throughout, and no thousands separator"
        return f"{name} is {cell[:40]!r}, not a finite number"

    return [(row, cause(cells[row].strip())) for row in bad.nonzero()[0].tolist()]


def thousands_problems(columns: Sequence[Sequence[str]], mark: str) -> list[Problem]:
    """1,234 could be a thousand pixels or one, unless another coordinate shows that the mark is decimal."""
    problems = []
    for cells in columns:
        for row, cell in enumerate(cells):
            if mark in cell:
                if not _THOUSANDS.fullmatch(cell):
                    return []
                problems.append((row, f"{cell.strip()!r} is ambiguous; save without thousands separators"))
    return problems


def split_problems(columns: Mapping[str, Sequence[str]], unit: str) -> list[Problem]:
    """Unknown split names, and each scene or identity (``unit``) that would leak from one part to another."""
    splits = columns.get("split", ())
    if not any(splits):
        return []
    valid = list(PART_OF_SPLIT)[: 5 if unit == "identity" else 3]
    problems = []
    homes: dict[str, str] = {}
    reported = set()
    for row, (typed, name) in enumerate(zip(splits, columns.get(unit, [""] * len(splits)), strict=True)):
        if (split := typed.lower()) not in valid:
            problems.append((row, f"split is {typed[:40]!r}; choose from {', '.join(valid)}"))
        elif name and name not in reported:
            home = homes.setdefault(name, split)
            if PART_OF_SPLIT[home] != PART_OF_SPLIT[split]:
                problems.append((row, f"{unit} {name!r} is in two splits: {split} and, above, {home}"))
                reported.add(name)
    return problems
