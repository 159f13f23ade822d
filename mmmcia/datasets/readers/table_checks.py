"""Finding a table's images and checking its columns. A check returns (row, cause) for every fault."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mmmcia.utils.errors import InputError
from mmmcia.utils.images import image_size
from mmmcia.utils.progress import progress

Problem = tuple[int, str]

MAX_NAME_LENGTH = 255
# Queries and gallery share their identities, and together they are test data.
PART_OF_SPLIT = {"train": "train", "val": "val", "test": "test", "query": "test", "gallery": "test"}
_DRIVE = re.compile(r"[A-Za-z]:/")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_THOUSANDS = re.compile(r"\s*-?[1-9][.,][0-9]{3}\s*")


def locate_image(cell: str, folder: str) -> str:
    """The absolute path that a cell names, with either slash; "" for a blank cell."""
    cell = cell.strip().replace("\\", "/")
    if not cell or _is_foreign(cell):
        return cell
    # os.path is several times as fast as Path, which counts over a million rows.
    path = os.path.join(folder, cell)  # noqa: PTH118
    if not cell.isascii():  # macOS spells an accent as two characters, and other systems as one
        spellings = [cell, *(unicodedata.normalize(form, cell) for form in ("NFC", "NFD"))]
        path = next(filter(os.path.exists, (str(Path(folder, name)) for name in spellings)), path)
    return path if ".." in path else os.path.normpath(path)  # ".." after a link is not the folder above


def _is_foreign(path: str) -> bool:
    """Whether a path starts with a drive letter, on a system that has none."""
    return os.name != "nt" and bool(_DRIVE.match(path))


def image_sizes(
    images: Sequence[str], stated: Mapping[str, tuple[int, int]]
) -> tuple[dict[str, tuple[int, int]], list[Problem]]:
    """Open each image's header once. A bad image is reported at the first row that names it."""
    first = _first_rows(images)
    sizes = {}
    problems = []
    if first.pop("", None) is not None:
        problems += [(row, "image is blank") for row, image in enumerate(images) if not image]
    for image, row in progress(first.items(), "Checking images"):
        if _is_foreign(image):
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


def look_alike_names(columns: Mapping[str, Sequence[str]]) -> list[Problem]:
    """Two names that only invisible characters tell apart would split one object without a sign."""
    problems = []
    for column, cells in columns.items():
        spellings: dict[str, str] = {}
        for name, row in _first_rows(cells).items():
            visible = " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split())
            if (first := spellings.setdefault(visible, name)) != name:
                problems.append(
                    (row, f"{column} {name!a} looks like {first!a} above, but is typed differently")
                )
    return problems


def _first_rows(cells: Sequence[str]) -> dict[str, int]:
    first: dict[str, int] = {}
    for row, cell in enumerate(cells):
        first.setdefault(cell, row)
    return first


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
