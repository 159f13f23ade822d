"""MOTChallenge text files, one for each camera, as the columns of a table.

A line is ``frame, id, left, top, width, height`` and then confidence, class and others. Frames and pixels
count from 1 (motchallenge.net/instructions).
"""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmmcia.datasets.readers.columns import SIZE_COLUMNS
from mmmcia.datasets.readers.delimited import Cells, first_numbers, number_cells, read_number_lines
from mmmcia.structures import natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import list_files, read_text
from mmmcia.utils.images import ANY_IMAGE_SUFFIXES

_FIELDS = "frame, id, left, top, width, height"
_NOT_BOXES = ("labels", "classes", "readme", "license")


def is_mot(path: Path) -> bool:
    """Whether a text file starts with six numbers, where a table starts with names. It may be empty."""
    if path.suffix.lower() not in (".txt", ".csv") or not path.is_file():
        return False
    return len(first_numbers(path)) >= 6 or (path.suffix.lower() == ".txt" and not path.stat().st_size)


def mot_files(folder: Path) -> list[Path]:
    """The files of a sequence folder, a folder of sequences, or a folder with a file for each camera."""
    for pattern in ("gt/gt.txt", "det/det.txt", "*/gt/gt.txt", "*/det/det.txt", "*/gt.txt", "*/det.txt"):
        if files := list(folder.glob(pattern)):
            return sorted(files, key=lambda file: natural_key(str(file)))
    files = [file for file in list_files(folder, (".txt",)) if file.stem.lower() not in _NOT_BOXES]
    found = any(len(first_numbers(file)) >= 6 for file in files)
    return sorted(files, key=lambda file: natural_key(file.name)) if found else []


def read_mot(files: Sequence[Path]) -> tuple[Cells, Path]:
    """A row for each line, file after file, then one for each image without; and the images' folder.

    ``scene`` is the frame's number from 0.
    """
    parts = [_numbers(file) for file in files]
    first_frame = int(all((numbers[:, 0] > 0).all() for numbers, _ in parts))  # some trackers count from 0
    sequences = [_sequence(file) for file in files]
    folder = Path(os.path.commonpath([sequence.parent for sequence in sequences]))
    columns: dict[str, list[str]] = {
        name: [] for name in ("scene", "camera", "image", *SIZE_COLUMNS, "track_id", "class", "score")
    }
    places: list[str] = []
    cameras: dict[str, Path] = {}
    for file, sequence, (numbers, lines) in zip(files, sequences, parts, strict=True):
        if sequence.name in cameras:
            raise InputError(f"{file} and {cameras[sequence.name]} are both camera {sequence.name!r}")
        cameras[sequence.name] = file
        scenes = (numbers[:, 0].astype(np.int64) - first_frame).tolist()
        images = _frames(sequence / "img1", first_frame, folder)
        if images and (missing := [row for row, scene in enumerate(scenes) if scene not in images]):
            raise InputError(f"{file}, line {lines[missing[0]]}: {sequence / 'img1'} lacks this frame")
        unused = sorted(set(images) - set(scenes))
        scenes += unused
        columns["scene"] += map(str, scenes)
        columns["camera"] += [sequence.name] * len(scenes)
        columns["image"] += [images.get(scene, "") for scene in scenes]
        for name, cells in _box_cells(numbers, file.with_name("labels.txt")).items():
            columns[name] += cells + [""] * len(unused)
        prefix = f"camera {sequence.name}, " if len(files) > 1 else ""
        places += [f"{prefix}line {line}" for line in lines] + [images[scene] for scene in unused]
    needed = {name: columns.pop(name) for name in ("scene", "camera", *SIZE_COLUMNS)}
    return Cells.of(needed, columns, places), folder


def _sequence(file: Path) -> Path:
    """``north`` for ``north.txt``, ``north/gt.txt`` and ``north/gt/gt.txt``. Its name is the camera's."""
    file = Path(os.path.normpath(file.absolute()))
    if file.parent.name in ("gt", "det") and file.stem.startswith(file.parent.name):
        return file.parent.parent
    return file.parent if file.stem in ("gt", "det") else file.with_suffix("")


def _frames(images: Path, first_frame: int, folder: Path) -> dict[int, str]:
    """Paths from ``folder`` by frame from 0: by their numbers if they are named so, or else in order."""
    files = list_files(images, ANY_IMAGE_SUFFIXES) if images.is_dir() else []
    files.sort(key=lambda file: natural_key(file.name))
    frames = list(range(len(files)))
    if files and all(file.stem.isdecimal() for file in files):
        frames = [int(file.stem) - min(first_frame, int(files[0].stem)) for file in files]
    return {frame: file.relative_to(folder).as_posix() for frame, file in zip(frames, files, strict=True)}


def _numbers(file: Path) -> tuple[np.ndarray, list[int]]:
    """(lines, 8) frame, id, box, confidence and class, with -1 where absent; and each line's number."""
    lines = read_number_lines(file, 6, _FIELDS)
    width = len(next(iter(lines.values()), ()))
    for line, values in lines.items():
        if len(values) != width:
            raise InputError(f"{file}, line {line}: {len(values)} numbers, and {width} on the first line")
        if not 0 <= values[0] < 2**53 or values[0] % 1 or values[1] % 1:
            raise InputError(f"{file}, line {line}: frame and id must be whole numbers, and the frame from 1")
    used = 8 if width < 10 else 7  # in a line of ten, the eighth number is a world coordinate and no class
    return np.array([[*values[:used], -1, -1][:8] for values in lines.values()]).reshape(-1, 8), list(lines)


def _box_cells(numbers: np.ndarray, class_file: Path) -> dict[str, list[str]]:
    confidence = numbers[:, 6]
    # Labels have a flag in the place of a confidence: 0 among ones is a box to ignore.
    flags = np.isin(confidence, (-1, 0, 1)).all()
    ignored = flags & (confidence == 0) & (confidence == 1).any()
    _, ids, left, top, width, height, confidence, classes = np.where(ignored[:, None], np.nan, numbers).T
    names = read_text(class_file).splitlines() if class_file.is_file() else []
    named = {str(number): name.strip() for number, name in enumerate(names, 1)}
    return dict(zip(SIZE_COLUMNS, map(number_cells, (left - 1, top - 1, width, height)), strict=True)) | {
        "track_id": number_cells(np.where(ids < 0, np.nan, ids)),
        "class": [named.get(c, c) for c in number_cells(np.where(classes < 0, np.nan, classes))],
        "score": number_cells(np.where(flags, np.nan, confidence)),
    }
