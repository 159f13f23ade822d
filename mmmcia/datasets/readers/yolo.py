"""YOLO label folders, with a text file for each image, as the columns of a table.

A line is ``class, centre x, centre y, width, height`` in fractions of the image. Ultralytics adds a
confidence, a track's id, or both in that order.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from mmmcia.datasets.readers.delimited import Cells, first_numbers, number_cells, read_number_lines
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, list_files, read_text
from mmmcia.utils.images import ANY_IMAGE_SUFFIXES

_FIELDS = "class, centre x, centre y, width, height"
_NOT_LABELS = ("classes.", "labels.", "train.", "val.", "valid.", "validation.", "test.", "readme", "license")


def yolo_files(found: Sequence[Path]) -> list[Path]:
    """The label files among all of a folder's files, or none if they are not YOLO's."""
    texts = (file for file in found if file.suffix.lower() == ".txt")
    files = [file for file in texts if not file.name.lower().startswith(_NOT_LABELS)]
    if first := next(filter(None, map(first_numbers, files)), []):
        return files if len(first) == 5 or (len(first) > 5 and max(first[1:5]) < 2) else []
    # Labels that hold no box still show that the images are frames, and no crops.
    pictures = {file.stem for file in found if files and file.suffix.lower() != ".txt"}
    return files if any(file.stem in pictures and not file.stat().st_size for file in files) else []


def read_yolo(folder: Path, files: Sequence[Path], images: PathLike | None) -> tuple[Cells, Path]:
    """Rows image by image, one without a box where it has no labels; and the folder of the images."""
    root = Path(images) if images is not None else _image_folder(folder)
    pictures: dict[tuple[str, ...], Path] = {}
    for picture in list_files(root, ANY_IMAGE_SUFFIXES, recursive=True):
        if (other := pictures.setdefault(_key(picture, root), picture)) != picture:
            raise InputError(f"{picture} and {other} would share a label file")
    labels = {}
    for file in files:
        if _key(file, folder) not in pictures:
            raise InputError(f"{file}: no image of this name in {root}; give their folder with --images")
        labels[_key(file, folder)] = file
    names, polygons = _describe(folder)
    rows, cells, places = [], [], []
    for key, picture in pictures.items():
        name = picture.relative_to(root).as_posix()
        lines = read_number_lines(labels[key], 5, _FIELDS) if key in labels else {}
        rows += [_box(values, polygons, f"{labels[key]}, line {n}") for n, values in lines.items()] or [[]]
        places += [f"{labels[key].relative_to(folder).as_posix()}, line {line}" for line in lines] or [name]
        cells += [name] * max(len(lines), 1)
    classes, *box, score, track = np.array([[*row, *[np.nan] * 7][:7] for row in rows]).T
    # A lone sixth number that is always whole is a track's id, and no confidence.
    if np.isnan(track).all() and not (score % 1 > 0).any():
        score, track = track, score
    columns = {"image": cells} | dict(zip(("xc", "yc", "w", "h"), map(number_cells, box), strict=True))
    optional = {
        "track_id": number_cells(track),
        "class": [names.get(cell, cell) for cell in number_cells(classes)],
        "score": number_cells(score),
    }
    return Cells.of(columns, optional, places), root


def _image_folder(folder: Path) -> Path:
    """``images/val`` for ``labels/val``, if it exists; or else the folder itself."""
    parts = folder.absolute().parts
    for index in range(len(parts))[:0:-1]:
        beside = Path(*parts[:index], "images", *parts[index + 1 :])
        if parts[index] == "labels" and beside.is_dir():
            return beside
    return folder


def _key(file: Path, root: Path) -> tuple[str, ...]:
    """What an image and its label file have in common."""
    folders = [part for part in file.parent.relative_to(root).parts if part not in ("images", "labels")]
    return *folders, file.stem


def _box(values: list[float], polygons: bool, place: str) -> list[float]:
    """Five to seven numbers. A polygon or a turned box becomes the upright box around it."""
    if values[0] < 0 or values[0] % 1:
        raise InputError(f"{place}: the class must be a whole number from 0, not {values[0]:g}")
    if len(values) < 7 or (len(values) == 7 and not values[6] % 1):
        return values
    if not polygons or len(values) % 2 == 0:
        raise InputError(
            f"{place}: {len(values)} numbers may be a polygon or keypoints; export boxes instead"
        )
    points = np.reshape(values[1:], (-1, 2))
    return [values[0], *(points.min(axis=0) + points.max(axis=0)) / 2, *np.ptp(points, axis=0)]


def _describe(folder: Path) -> tuple[dict[str, str], bool]:
    """The classes' names by number, and whether long lines are known to be polygons and not keypoints."""
    for home in (folder / "labels", folder, *list(folder.absolute().parents)[:2]):
        for file in filter(Path.is_file, (home / n for n in ("data.yaml", "classes.txt", "obj.names"))):
            if file.suffix != ".yaml":
                return {str(n): name.strip() for n, name in enumerate(read_text(file).splitlines())}, False
            try:
                # As text only, since a class may be named "no".
                content = yaml.load(read_text(file), yaml.BaseLoader) or {}
                names = content.get("names", [])
                names = names if isinstance(names, dict) else dict(enumerate(names))
            except (yaml.YAMLError, AttributeError) as error:
                raise InputError(f"{file}: not a YOLO data file ({error})") from error
            return {str(n): str(name) for n, name in names.items()}, "kpt_shape" not in content
    return {}, False
