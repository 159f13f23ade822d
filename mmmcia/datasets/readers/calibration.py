"""A user's calibration: one JSON file, or a folder of OpenCV files."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec
import numpy as np

from mmmcia.datasets.readers.opencv import camera_from_fields, read_opencv_camera
from mmmcia.structures import Camera, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, list_files, read_json

_SUFFIXES = (".xml", ".yml", ".yaml")
_Numbers = list[float | list[float]] | None


class _Fields(msgspec.Struct):
    camera_matrix: _Numbers = None
    distortion_coefficients: _Numbers = None
    rvec: _Numbers = None
    tvec: _Numbers = None


def read_calibration(path: PathLike, cameras: Sequence[str]) -> dict[str, Camera]:
    """The calibration of each of ``cameras``, which may repeat. Other cameras in ``path`` are not read."""
    path = Path(path)
    names = list(map(str, dict.fromkeys(cameras)))
    if path.is_dir():
        return _read_folder(path, names)
    if path.suffix.lower() in _SUFFIXES:
        raise InputError(f"{path}: an OpenCV file holds one camera; give the folder that holds them all")
    entries = read_json(path, dict[str, msgspec.Raw])
    _require(names, entries, path)
    return {name: _from_json(entries[name], f"{path}, camera {name}") for name in names}


def _require(cameras: Sequence[str], found: Collection[str], path: Path) -> None:
    if missing := [camera for camera in cameras if camera not in found]:
        listed = ", ".join(sorted(found, key=natural_key)) or "none"
        raise InputError(f"{path}: no calibration for camera {', '.join(missing)}; found {listed}")


def _from_json(entry: msgspec.Raw, source: str) -> Camera:
    try:
        fields = msgspec.structs.asdict(msgspec.json.decode(entry, type=_Fields, strict=False))
    except msgspec.DecodeError as error:
        raise InputError(f"{source}: {error}") from error
    arrays = {}
    for name, numbers in fields.items():
        try:
            if numbers:
                arrays[name] = np.array(numbers, np.float64)
        except ValueError as error:
            raise InputError(f"{source}: the rows of {name} differ in length") from error
    return camera_from_fields(arrays, source)


def _read_folder(folder: Path, cameras: Sequence[str]) -> dict[str, Camera]:
    files: dict[str, list[Path]] = defaultdict(list)
    for file in list_files(folder, _SUFFIXES, recursive=True):
        halved = file.stem.startswith(("intr_", "extr_")) and file.stem not in cameras
        files[file.stem[5:] if halved else file.stem].append(file)
    _require(cameras, files, folder)
    for camera in cameras:
        stems = sorted(file.stem for file in files[camera])
        if stems not in ([camera], [f"extr_{camera}", f"intr_{camera}"]):
            listed = ", ".join(str(file.relative_to(folder)) for file in files[camera])
            raise InputError(
                f"{folder}: camera {camera} needs either one file named {camera}, or one intr_{camera} and "
                f"one extr_{camera}; found {listed}"
            )
    return {camera: read_opencv_camera(*files[camera]) for camera in cameras}
