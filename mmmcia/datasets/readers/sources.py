"""Whatever a user names as input, as a table or as scenes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.datasets.readers.coco import coco_files, read_coco
from mmmcia.datasets.readers.columns import BOX_COLUMNS
from mmmcia.datasets.readers.delimited import Cells, number_cells
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.datasets.readers.mot import is_mot, mot_files, read_mot
from mmmcia.datasets.readers.paths import crops_by_rule
from mmmcia.datasets.readers.table import MIN_SCORE, Table, read_table, with_calibration
from mmmcia.datasets.readers.wildtrack import read_wildtrack
from mmmcia.datasets.readers.yolo import read_yolo, yolo_files
from mmmcia.structures import Camera, Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, list_files, read_json, relative_path
from mmmcia.utils.images import ANY_IMAGE_SUFFIXES, IMAGE_SUFFIXES

Source = PathLike | Sequence[PathLike]


def open_table(
    path: Source,
    *,
    images: PathLike | None = None,
    pattern: str | None = None,
    box_format: str | None = None,
    box_units: str | None = None,
    min_score: float = MIN_SCORE,
) -> Table:
    """Read any input that docs/formats.md lists: a file, a folder, or several MOT files.

    Args:
        images: the folder where the images' paths start; for a detector's results, their COCO file.
        pattern: where the images' paths give names, such as ``{camera}/frame_{scene}``.
        box_format: ``xyxy``, ``xywh`` or ``cxcywh``, in the place of what the file implies.
        box_units: ``pixels``, ``fractions`` or ``percent``, likewise.
        min_score: a weaker detection that is empty or off its image is left out, and is no problem.
    """
    options: dict[str, Any] = dict(pattern=pattern, box_format=box_format, box_units=box_units)
    options["min_score"] = min_score
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
    path = Path(", ".join(map(str, paths)))
    if path.name == "data.yaml" and path.is_file():
        return _read_folder(path.parent, images, options)
    if len(paths) == 1 and path.is_file() and yolo_files([path]):
        raise InputError(
            f"{path}: these are YOLO's labels for one image; give the folder that holds them all"
        )
    if len(paths) != 1 or is_mot(path):
        return _read_mot(path, paths, images, options)
    if images is None and (scenes := _read_data_set(path)) is not None:
        return _tabulate(path, scenes)
    if path.is_dir():
        return _read_folder(path, images, options)
    if path.suffix.lower() in ANY_IMAGE_SUFFIXES:
        return Table.of(path, Cells.of({"image": [path.name]}, {}, ["image 1"]), path.parent, **options)
    return read_table(path, images=images, **options)


def read_scenes(
    path: Source, *, calibration: PathLike | Mapping[str, Camera] | None = None, **options: Any
) -> list[Scene]:
    """The scenes of :func:`open_table`, with its options.

    ``calibration`` is what :func:`read_calibration` reads or returns, and replaces a data set's own.
    """
    single = isinstance(path, str | os.PathLike) and options.get("images") is None
    scenes = _read_data_set(Path(path)) if single else None  # type: ignore[arg-type]
    if scenes is None:
        scenes = open_table(path, **options).scenes()
    if calibration is not None and not isinstance(calibration, Mapping):
        calibration = read_calibration(calibration, [view.camera for s in scenes for view in s.views])
    return with_calibration(scenes, calibration)


class _Keys(msgspec.Struct):
    """Raw fields are skipped over and nothing is built, which takes a fraction of the time of reading."""

    scenes: msgspec.Raw = msgspec.Raw()
    images: msgspec.Raw = msgspec.Raw()


def _read_data_set(path: Path) -> list[Scene] | None:
    """The scenes of a public data set, or None if ``path`` is something else."""
    if path.is_dir():
        return read_wildtrack(path) if (path / "annotations_positions").is_dir() else None
    if path.suffix.lower() == ".json":
        keys = read_json(path, _Keys | list[msgspec.Raw])
        if isinstance(keys, _Keys) and not keys.images:
            if not keys.scenes:
                raise InputError(f'{path}: has neither COCO\'s "images" nor MessyTable\'s "scenes"')
            del keys  # it holds on to the whole file
            return read_messytable(path)
    return None


def _read_mot(path: Path, files: list[Path], images: PathLike | None, options: dict[str, Any]) -> Table:
    if images is not None:
        raise InputError(f"{path}: --images does not apply; a MOT file's images are its sequence's img1")
    return Table.of(path, *read_mot(files), **options)


def _read_folder(folder: Path, images: PathLike | None, options: dict[str, Any]) -> Table:
    """Labels of any kind come first, so that labelled frames are never taken for crops."""
    if files := coco_files(folder):
        return Table.of(folder, *read_coco(files, images), **options)
    found = list_files(folder, (".txt", ".xml", *ANY_IMAGE_SUFFIXES), recursive=True)
    if files := yolo_files(found):
        return Table.of(folder, *read_yolo(folder, files, images), usual_units="fractions", **options)
    if files := mot_files(folder):
        return _read_mot(folder, files, images, options)
    if images is not None:
        raise InputError(f"{folder}: holds no COCO or YOLO labels for the images in {images}")
    files = [file for file in found if file.suffix.lower() in ANY_IMAGE_SUFFIXES]
    if not files:
        raise InputError(f"{folder}: holds no labels and no {', '.join(IMAGE_SUFFIXES)} images")
    labelled = {file.stem for file in found if file.suffix.lower() == ".xml"}
    if options["pattern"] is None and labelled and labelled & {file.stem for file in files}:
        raise InputError(f"{folder}: XML labels are not read; export COCO or YOLO, or give --pattern")
    cells = [file.relative_to(folder).as_posix() for file in files]
    names = crops_by_rule(cells) if options["pattern"] is None else {}
    places = [f"image {number}" for number in range(1, len(cells) + 1)]
    return Table.of(folder, Cells.of({"image": cells}, names, places), folder, **options)


@dataclass(frozen=True, eq=False, repr=False)
class _DataSetTable(Table):
    """A data set's labels can be scored without its images; ``problems`` still looks for them."""

    known: list[Scene] = field(default_factory=list)

    def scenes(self, calibration: Mapping[str, Camera] | None = None) -> list[Scene]:
        return with_calibration(self.known, calibration)

    def portable_path(self, image: PathLike, output: PathLike) -> str:
        return relative_path(image, Path(output).parent)  # nobody typed these


def _tabulate(path: Path, scenes: list[Scene]) -> Table:
    header = ["scene", "camera", "image", *BOX_COLUMNS, "identity", "class"]
    columns: list[list[str]] = [[] for _ in header]
    places: list[str] = []
    sizes = []
    numbered = []
    for scene in scenes:
        views = []
        for view in scene.views:
            views.append(replace(view, rows=len(places) + np.arange(len(view))))
            count = max(len(view), 1)  # a view without boxes is a row without coordinates
            cells = [[name] * count for name in (scene.name, view.camera, str(view.image or ""))]
            cells += map(number_cells, view.boxes.T)
            cells += [[] if labels is None else labels.tolist() for labels in (view.identities, view.classes)]
            for column, part in zip(columns, cells, strict=True):
                column += part or [""] * count
            places += [f"scene {scene.name}, camera {view.camera}"] * count
            sizes += [view.size] * count
        numbered.append(Scene(scene.name, tuple(views)))
    if not places:
        raise InputError(f"{path}: holds no scenes")
    stated = np.array(sizes, float)
    return _DataSetTable(path, header, columns, places, Path(), ",", stated, "xyxy", "pixels", known=numbered)
