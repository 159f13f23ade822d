"""WILDTRACK and MultiviewX: ``annotations_positions/``, ``calibrations/`` and ``Image_subsets/C<k>/``."""

from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np

from mmmcia.datasets.readers.opencv import read_opencv_camera
from mmmcia.structures import Camera, Scene, View, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, list_files, read_json
from mmmcia.utils.images import IMAGE_SUFFIXES, first_size

_SIZE = (1920, 1080)
_ABSENT = (-1, -1, -1, -1)


class _Sighting(msgspec.Struct, gc=False):
    viewNum: int
    xmin: float
    ymin: float
    xmax: float
    ymax: float


class _Person(msgspec.Struct):
    personID: int | str
    views: list[_Sighting]


def read_wildtrack(root: PathLike) -> list[Scene]:
    """One scene for each label file, in time order, with cameras "C1", "C2", ….

    Only each camera's first image is opened, for its size. Without ``Image_subsets``, views have no image.
    """
    root = Path(root).absolute()
    files = [file for file in list_files(root / "annotations_positions", (".json",)) if file.stem.isdecimal()]
    files.sort(key=lambda file: int(file.stem))
    if not files:
        raise InputError(f"{root / 'annotations_positions'}: no label files, which are named like 00000.json")
    cameras = _read_cameras(root / "calibrations")
    folders = [root / "Image_subsets" / f"C{number + 1}" for number in range(len(cameras))]
    images = [_find_images(folder, [file.stem for file in files]) for folder in folders]
    sizes = [first_size(frames.values(), _SIZE) for frames in images]
    has_images = (root / "Image_subsets").is_dir()
    scenes = []
    for file in files:
        seen = defaultdict(list)
        for person in read_json(file, list[_Person]):
            for view in person.views:
                if not 0 <= view.viewNum < len(cameras):
                    raise InputError(f"{file}: viewNum {view.viewNum}, but {len(cameras)} calibrated cameras")
                if (box := (view.xmin, view.ymin, view.xmax, view.ymax)) != _ABSENT:
                    seen[view.viewNum].append((str(person.personID), box))
        views = tuple(
            View(
                folder.name,
                np.array([box for _, box in seen[number]]).reshape(-1, 4),
                image=images[number][file.stem] if has_images else None,
                size=sizes[number],
                calibration=cameras[number],
                identities=np.array([identity for identity, _ in seen[number]], str),
            )
            for number, folder in enumerate(folders)
        )
        scenes.append(Scene(file.stem, views).check(file))
    return scenes


def _find_images(folder: Path, frames: list[str]) -> dict[str, Path]:
    """A label file goes with the image of the same frame number, however many zeros pad it."""
    files = list_files(folder, IMAGE_SUFFIXES) if folder.is_dir() else []
    images = {file.stem.lstrip("0"): file for file in files}
    return {frame: images.get(frame.lstrip("0"), folder / f"{frame}.png") for frame in frames}


def _read_cameras(folder: Path) -> list[Camera]:
    """Sorted file names give both data sets' ``viewNum``. WILDTRACK's images are already undistorted."""
    intrinsics = folder / ("intrinsic_zero" if (folder / "intrinsic_zero").is_dir() else "intrinsic")
    extrinsics = sorted((folder / "extrinsic").glob("extr_*.xml"), key=lambda path: natural_key(path.name))
    if not extrinsics:
        raise InputError(f"{folder / 'extrinsic'}: no extr_*.xml calibration files")
    return [read_opencv_camera(intrinsics / path.name.replace("extr_", "intr_"), path) for path in extrinsics]
