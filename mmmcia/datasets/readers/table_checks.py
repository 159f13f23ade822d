"""Checks of a table's images and columns. Each returns (row, cause) for every fault."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from mmmcia.datasets.readers.names import is_rounded, plain_spelling
from mmmcia.datasets.readers.paths import is_foreign
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import image_size
from mmmcia.utils.progress import progress

Problem = tuple[int, str]

MAX_NAME_LENGTH = 255
# Queries and gallery share their identities, and together they are test data.
PART_OF_SPLIT = {"train": "train", "val": "val", "test": "test", "query": "test", "gallery": "test"}
_THOUSANDS = re.compile(r"\s*-?[1-9][.,][0-9]{3}\s*")


def image_sizes(images: Sequence[str], stated: np.ndarray) -> tuple[np.ndarray, list[Problem]]:
    """Each row's (rows, 2) width and height from its image's header, or NaN; ``stated`` is their like.

    A bad image is reported at the first row that names it.
    """
    first = first_rows(images)
    sizes = np.full((len(images), 2), np.nan)
    problems = []
    for image, row in progress(first.items(), "Checking images"):
        if not image:
            problems += [(row, "image is blank") for row, image in enumerate(images) if not image]
        elif is_foreign(image):
            problems.append((row, f"{image} is on a Windows drive; give the path relative to the table"))
        else:
            try:
                sizes[row] = image_size(image)
            except InputError as error:
                problems.append((row, str(error)))
    for row in np.flatnonzero((np.abs(sizes - stated) >= 1).any(axis=1)).tolist():
        found, claim = (f"{width:g}×{height:g}" for width, height in (sizes[row], stated[row]))
        problems.append((row, f"{images[row]} is {found} when upright, but is labelled as {claim}"))
    return sizes[[first[image] for image in images]], problems


def repeated_crops(
    images: Sequence[str], names: Mapping[str, Sequence[str]], where: Callable[[int], str]
) -> list[Problem]:
    """A file that is listed twice, or a labelled crop that is a copy of another. Either would find itself.

    Scoring never matches two crops of one identity and camera, so such a pair is harmless as two files, or
    as a query and a gallery entry, which is how Market-1501 and VeRi-776 come.
    """
    blank = [""] * len(images)
    identities, cameras, splits = (names.get(name, blank) for name in ("identity", "camera", "split"))
    labelled = {image for image, identity in zip(images, identities, strict=True) if identity}
    lengths = {image: os.path.getsize(image) for image in labelled if os.path.isfile(image)}  # noqa: PTH113, PTH202
    counts = Counter(lengths.values())
    digests = {i: hashlib.sha256(Path(i).read_bytes()).digest() for i, n in lengths.items() if counts[n] > 1}
    problems = []
    by_path: dict[str, int] = {}
    by_content: dict[bytes, int] = {}
    for row, image in enumerate(images):
        first = by_path.setdefault(os.path.normpath(image), row) if image else row
        listed_twice = first != row
        if not listed_twice and image in digests:
            first = by_content.setdefault(digests[image], row)
        if first == row:
            continue
        same_labels = identities[row] == identities[first] and cameras[row] == cameras[first]
        never_matched = cameras[row] and same_labels
        roles = {splits[row].lower(), splits[first].lower()} == {"query", "gallery"}
        if not never_matched or (listed_twice and not roles):
            cause = "is listed already" if listed_twice else f"is a copy of {images[first]}"
            problems.append((row, f"{image} {cause} ({where(first).rpartition(', ')[2]}); keep one"))
    return problems


def second_images(rows: Sequence[int], images: Sequence[str]) -> list[Problem]:
    """The rows of one view must all name its first row's image."""
    first = images[rows[0]]
    return [
        (row, f"two images for one scene and camera: {images[row]} and, above, {first}")
        for row in rows
        if images[row] != first and images[row] and first
    ]


def name_problems(columns: Mapping[str, Sequence[str]]) -> list[Problem]:
    """Overlong names, and two spellings of one name, which would split a scene or object without a sign."""
    problems = []
    for column, cells in columns.items():
        spellings: dict[str, str] = {}
        for name, row in first_rows(cells if column != "split" else ()).items():
            if len(name) > MAX_NAME_LENGTH:
                problems.append(
                    (row, f"{column} has {len(name):,} characters; the limit is {MAX_NAME_LENGTH}")
                )
            elif is_rounded(name):
                problems.append((row, f"{column} {name!r} was rounded by a spreadsheet; import it as text"))
            elif (first := spellings.setdefault(plain_spelling(name), name)) != name:
                problems.append(
                    (row, f"{column} {name!a} looks like {first!a} above; spell one name one way")
                )
    return problems


def first_rows(cells: Sequence[str]) -> dict[str, int]:
    """Each distinct cell with the first row that has it, in order."""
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


def split_problems(columns: Mapping[str, Sequence[str]], *units: str) -> list[Problem]:
    """Unknown split names, and each value of the ``units`` columns that would leak between parts."""
    splits = columns.get("split", ())
    if not any(splits):
        return []
    valid = list(PART_OF_SPLIT) if "identity" in units else ["train", "val", "test"]
    problems = {}
    homes: dict[tuple[str, str], str] = {}
    reported = set()
    for row, typed in enumerate(splits):
        if (split := typed.lower()) not in valid:
            problems[row] = f"split is {typed[:40]!r}; choose from {', '.join(valid)}"
            continue
        for unit, name in ((unit, columns[unit][row]) for unit in units if unit in columns):
            home = homes.setdefault((unit, name), split)
            if name and PART_OF_SPLIT[home] != PART_OF_SPLIT[split] and (unit, name) not in reported:
                problems.setdefault(row, f"{unit} {name!r} is in two splits: {split} and, above, {home}")
                reported.add((unit, name))
    return list(problems.items())
