"""MOTChallenge text files, one for each camera, as the columns of a table.

A line is ``frame, id, left, top, width, height`` and then confidence, class and others. Frames and pixels
count from 1 (motchallenge.net/instructions).
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmmcia.datasets.readers.coco import BOX_COLUMNS
from mmmcia.datasets.readers.delimited import Cells
from mmmcia.structures import natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import list_files, read_text
from mmmcia.utils.images import IMAGE_SUFFIXES

_FIELDS = "frame, id, left, top, width, height"
_STARTS_WITH_NUMBERS = re.compile(r'\s*("?[-+0-9.eE]+"?[,; \t]+){5}"?[-+0-9.]')
_NOT_BOXES = ("labels", "classes", "readme", "license")


def is_mot(path: Path) -> bool:
    """Whether a text file starts with six numbers, where a table starts with names. It may be empty."""
    if path.suffix.lower() not in (".txt", ".csv") or not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(1000)
    return bool(_STARTS_WITH_NUMBERS.match(start)) or (not start.strip() and path.suffix.lower() == ".txt")


def mot_files(folder: Path) -> list[Path]:
    """The files of a sequence folder, a folder of sequences, or a folder with a file for each camera."""
    for pattern in ("gt/gt.txt", "det/det.txt", "*/gt/gt.txt", "*/det/det.txt", "*/gt.txt", "*/det.txt"):
        if files := list(folder.glob(pattern)):
            return sorted(files, key=lambda file: natural_key(str(file)))
    files = [file for file in list_files(folder, (".txt",)) if file.stem.lower() not in _NOT_BOXES]
    return sorted(files, key=lambda file: natural_key(file.name)) if any(map(is_mot, files)) else []


def read_mot(files: Sequence[Path], folder: Path) -> Cells:
    """A row for each line, file after file, then one without a box for each image that has no line.

    ``scene`` is the frame's number from 0. Image paths start at ``folder``, which must hold the files.
    """
    parts = [_numbers(file) for file in files]
    first_frame = int(all((numbers[:, 0] > 0).all() for numbers, _ in parts))  # some trackers count from 0
    sequences = [_sequence(file) for file in files]
    frames = [_frames(sequence / "img1", first_frame) for sequence in sequences]
    columns: dict[str, list[str]] = {name: [] for name in ("scene", "camera", "image", *BOX_COLUMNS)}
    columns |= {"identity": [], "class": [], "score": []}
    places: list[str] = []
    cameras: dict[str, Path] = {}
    for file, sequence, images, (numbers, lines) in zip(files, sequences, frames, parts, strict=True):
        if sequence.name in cameras:
            raise InputError(f"{file} and {cameras[sequence.name]} are both camera {sequence.name!r}")
        cameras[sequence.name] = file
        scenes = (numbers[:, 0].astype(np.int64) - first_frame).tolist()
        if images and (missing := [row for row, scene in enumerate(scenes) if scene not in images]):
            raise InputError(f"{file}, line {lines[missing[0]]}: {sequence / 'img1'} lacks this frame")
        unused = sorted(set(images) - set(scenes))
        scenes += unused
        columns["scene"] += map(str, scenes)
        columns["camera"] += [sequence.name] * len(scenes)
        columns["image"] += [images[s].relative_to(folder).as_posix() if images else "" for s in scenes]
        for name, cells in _box_cells(numbers, file.with_name("labels.txt")).items():
            columns[name] += cells + [""] * len(unused)
        prefix = f"camera {sequence.name}, " if len(files) > 1 else ""
        places += [f"{prefix}line {line}" for line in lines] + [f"{prefix}{images[s].name}" for s in unused]
    kept = {name: cells for name, cells in columns.items() if name in BOX_COLUMNS or any(cells)}
    return Cells(list(kept), list(kept.values()), places, ",")


def mot_folder(files: Sequence[Path]) -> Path:
    """The innermost folder that holds all the files and their images."""
    homes = [[*reversed(_sequence(file).parents)] for file in files]
    return [level[0] for level in zip(*homes, strict=False) if len(set(level)) == 1][-1]


def _sequence(file: Path) -> Path:
    """``north`` for ``north.txt``, ``north/gt.txt`` and ``north/gt/gt.txt``. Its name is the camera's."""
    file = file.absolute()
    if file.parent.name in ("gt", "det") and file.stem.startswith(file.parent.name):
        return file.parent.parent
    return file.parent if file.stem in ("gt", "det") else file.with_suffix("")


def _frames(folder: Path, first_frame: int) -> dict[int, Path]:
    """Images by frame from 0: by their number if they are named 000001 and on, or else in order."""
    files = list_files(folder, IMAGE_SUFFIXES) if folder.is_dir() else []
    if all(file.stem.isdecimal() and int(file.stem) for file in files):
        return {int(file.stem) - first_frame: file for file in files}
    return dict(enumerate(sorted(files, key=lambda file: natural_key(file.name))))


def _numbers(file: Path) -> tuple[np.ndarray, list[int]]:
    """(lines, 8) frame, id, box, confidence and class, with -1 where absent; and each line's number."""
    rows, lines, width = [], [], 0
    for number, line in enumerate(read_text(file).splitlines(), 1):
        separators = ';"' if ";" in line or "\t" in line else ',"'  # so a decimal comma is no separator
        if not (fields := re.sub(f"[{separators}]", " ", line).split()):
            continue
        width = width or len(fields)
        try:
            values = [float(field.replace(",", ".")) for field in fields]
        except ValueError:
            values = []
        if len(values) < 6 or not np.isfinite(values[:7]).all():
            raise InputError(f"{file}, line {number}: expected the numbers {_FIELDS}, not {line[:80]!r}")
        if len(values) != width:
            raise InputError(f"{file}, line {number}: {len(values)} numbers, and {width} on the first line")
        if values[0] < 0 or values[0] % 1 or values[1] % 1:
            raise InputError(f"{file}, line {number}: frame and id must be whole numbers in {line[:80]!r}")
        # In a line of ten, the eighth number is a world coordinate and no class.
        rows.append([*values[: 8 if width < 10 else 7], -1, -1][:8])
        lines.append(number)
    return np.array(rows).reshape(-1, 8), lines


def _box_cells(numbers: np.ndarray, class_file: Path) -> dict[str, list[str]]:
    _, ids, left, top, width, height, confidence, classes = numbers.T
    # Labels have a flag in the place of a confidence: 0 among ones is a box to ignore.
    flags = np.isin(confidence, (-1, 0, 1)).all()
    ignored = (flags & (confidence == 0) & (confidence == 1).any()).tolist()
    names = read_text(class_file).splitlines() if class_file.is_file() else []
    named = {str(number): name.strip() for number, name in enumerate(names, 1)}

    def cells(values: np.ndarray, blank: np.ndarray | bool = False) -> list[str]:
        hidden = np.logical_or(ignored, blank).tolist()
        return ["" if hide else f"{value:.10g}" for value, hide in zip(values.tolist(), hidden, strict=True)]

    def far(start: np.ndarray, length: np.ndarray) -> np.ndarray:
        return start - 1 + np.where((length >= 0) & (length < 1), 0, length - 1)

    corners = (left - 1, top - 1, far(left, width), far(top, height))
    return dict(zip(BOX_COLUMNS, map(cells, corners), strict=True)) | {
        "identity": cells(ids, ids < 0),
        "class": [named.get(cell, cell) for cell in cells(classes, classes < 0)],
        "score": cells(confidence, bool(flags)),
    }
