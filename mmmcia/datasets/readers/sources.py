"""Whatever a user names as input, as a table or as scenes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np

from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.datasets.readers.coco import BOX_COLUMNS
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.datasets.readers.mot import is_mot, mot_files, mot_folder, read_mot
from mmmcia.datasets.readers.table import Table, read_table, with_calibration
from mmmcia.datasets.readers.wildtrack import read_wildtrack
from mmmcia.structures import Camera, Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, list_files, read_json
from mmmcia.utils.images import IMAGE_SUFFIXES


def read_scenes(
    path: PathLike,
    *,
    calibration: PathLike | Mapping[str, Camera] | None = None,
    images: PathLike | None = None,
) -> list[Scene]:
    """Read a CSV table, COCO JSON, MOT file, MessyTable label file, or WILDTRACK or MultiviewX folder.

    ``calibration`` is what :func:`read_calibration` reads or returns, and replaces a data set's own.
    ``images`` is the COCO file that goes with a detector's results.
    """
    scenes = _read_data_set(Path(path), images)
    if scenes is None:
        scenes = _read_users_table(Path(path), images).scenes()
    if calibration is not None and not isinstance(calibration, Mapping):
        calibration = read_calibration(calibration, [view.camera for s in scenes for view in s.views])
    return with_calibration(scenes, calibration)


def open_table(path: PathLike | Sequence[PathLike], *, images: PathLike | None = None) -> Table:
    """Anything that :func:`read_scenes` takes, several MOT files, a folder of crops or one image."""
    if not isinstance(path, str | os.PathLike):
        if len(path) != 1:
            return _mot_table(Path(", ".join(map(str, path))), list(map(Path, path)))
        (path,) = path
    scenes = _read_data_set(Path(path), images)
    return _read_users_table(Path(path), images) if scenes is None else _tabulate(Path(path), scenes)


class _Keys(msgspec.Struct):
    """Raw fields are skipped over and nothing is built, which takes a fraction of the time of reading."""

    scenes: msgspec.Raw = msgspec.Raw()
    images: msgspec.Raw = msgspec.Raw()


def _read_data_set(path: Path, images: PathLike | None) -> list[Scene] | None:
    """The scenes of a public data set, or None if ``path`` is something else."""
    if images is not None:
        return None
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


def _mot_table(path: Path, files: list[Path]) -> Table:
    folder = mot_folder(files)
    header, columns, places, _ = read_mot(files, folder)
    return Table(path, header, columns, places, folder)


def _read_users_table(path: Path, images: PathLike | None) -> Table:
    if files := mot_files(path) if path.is_dir() else [path] * is_mot(path):
        return _mot_table(path, files)
    if images is not None or not (path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES):
        return read_table(path, images=images)
    folder = path if path.is_dir() else path.parent
    files = list_files(path, IMAGE_SUFFIXES, recursive=True) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: holds no {', '.join(IMAGE_SUFFIXES)} images")
    cells = [file.relative_to(folder).as_posix() for file in files]
    return Table(path, ["image"], [cells], [f"image {n + 1}" for n in range(len(files))], folder.absolute())


@dataclass(frozen=True, eq=False, repr=False)
class _DataSetTable(Table):
    """A data set states its image sizes, so its scenes need no images; ``problems`` still looks for them."""

    known: list[Scene] = field(default_factory=list)

    def scenes(self, calibration: Mapping[str, Camera] | None = None) -> list[Scene]:
        return with_calibration(self.known, calibration)


def _tabulate(path: Path, scenes: list[Scene]) -> Table:
    header = ["scene", "camera", "image", *BOX_COLUMNS, "identity", "class"]
    columns: list[list[str]] = [[] for _ in header]
    places: list[str] = []
    folder = path.absolute() if path.is_dir() else path.absolute().parent.parent
    sizes = {}
    numbered = []
    for scene in scenes:
        views = []
        for view in scene.views:
            views.append(replace(view, rows=len(places) + np.arange(len(view))))
            count = max(len(view), 1)  # a view without boxes is a row without coordinates
            image = Path(str(view.image)).relative_to(folder).as_posix()
            cells = [[name] * count for name in (scene.name, view.camera, image)]
            cells += [[f"{value:.10g}" for value in corner] for corner in view.boxes.T.tolist()]
            cells += [[] if labels is None else labels.tolist() for labels in (view.identities, view.classes)]
            for column, part in zip(columns, cells, strict=True):
                column += part or [""] * count
            places += [f"scene {scene.name}, camera {view.camera}"] * count
            if view.size:
                sizes[image] = view.size
        numbered.append(Scene(scene.name, tuple(views)))
    return _DataSetTable(path, header, columns, places, folder, stated_sizes=sizes, known=numbered)
