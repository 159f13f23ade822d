"""A user's calibration: one file for all cameras, a stereo file, or a folder with files for each."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmmcia.datasets.readers.camera_fields import camera_from_fields, field_key
from mmmcia.datasets.readers.opencv import read_opencv_camera, read_opencv_fields
from mmmcia.structures import Camera, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, list_files, read_json

Calibration = PathLike | Mapping[str, Any]  # a file or folder; or for each name, a Camera or its fields

_SUFFIXES = (".xml", ".yml", ".yaml")
_OTHER_FORMATS = {".toml": "TOML", ".npz": "NumPy", ".npy": "NumPy", ".pkl": "pickle", ".mat": "MATLAB"}
_STEREO_LENS = re.compile(
    r"(m|k|d|mtx|dist|cameramatrix|distcoeffs|distortioncoefficients)(1|2|l|r|left|right)"
)
_STEREO_DERIVED = ("e", "f", "q", "r1", "r2", "p1", "p2", "roi1", "roi2", "cameranames")


class UnorderedStereo(InputError):
    """A stereo file whose first camera could be either. ``options`` holds the two readings."""

    options: tuple[dict[str, Camera], ...] = ()


def read_calibration(path: Calibration, cameras: Sequence[str]) -> dict[str, Camera]:
    """The calibration of each of ``cameras``, which may repeat. Other cameras in ``path`` are not read."""
    names = list(map(str, dict.fromkeys(cameras)))
    if isinstance(path, Mapping):
        return _from_entries(path, names, "calibration")
    path = Path(path)
    if path.is_dir():
        return _read_folder(path, names)
    if kind := _OTHER_FORMATS.get(path.suffix.lower()):
        raise InputError(
            f"{path}: {kind} files are not read; give the cameras as JSON, or as OpenCV's or ROS's XML "
            "or YAML. docs/calibration.md lists the fields"
        )
    entries = (
        read_opencv_fields(path)
        if path.suffix.lower() in _SUFFIXES
        else read_json(path, dict[str, Any] | list)
    )
    return _from_entries(entries, names, path)


def _from_entries(entries: Any, names: list[str], source: object) -> dict[str, Camera]:
    """Cameras by name, at the top or under "cameras", whose neighbours then hold for all of them."""
    shared: dict[str, Any] = {}
    if isinstance(entries, Mapping) and "cameras" in entries and "cameras" not in names:
        shared = dict(entries)
        entries = shared.pop("cameras")
    if not isinstance(entries, Mapping):
        entries = _by_name(entries, source)
    entries = {str(name): fields for name, fields in entries.items()}
    if not entries.keys() & set(names):
        keys = set(map(field_key, entries))
        if "t" in keys and any(map(_STEREO_LENS.fullmatch, keys)):
            return _stereo(entries | shared, names, source)
        if keys & {"cameramatrix", "k", "homography", "projectionmatrix"}:
            raise InputError(
                f"{source}: this holds one camera; give the folder with a file for each, or name them"
            )
    _require(names, entries, source)
    return {name: _camera(entries[name], shared, f"{source}, camera {name}") for name in names}


def _camera(own: Any, shared: Mapping[str, Any], source: str) -> Camera:
    if isinstance(own, Camera):
        return own
    return camera_from_fields({**shared, **own} if isinstance(own, Mapping) else own, source)


def _by_name(entries: Any, source: object) -> dict[str, Any]:
    """A list of cameras by the name or id that each states."""
    named = {}
    for entry in entries if isinstance(entries, list) else [{}]:
        keys = [
            key
            for key in ("name", "camera_name", "camera_id", "id")
            if isinstance(entry, Mapping) and key in entry
        ]
        if not keys or str(entry[keys[0]]) in named:
            raise InputError(f"{source}: each camera in a list needs a name of its own")
        named[str(entry[keys[0]])] = entry
    return named


def _stereo(entries: dict[str, Any], names: list[str], source: object) -> dict[str, Camera]:
    """What ``cv2.stereoCalibrate`` returns. The world is the first camera's frame."""
    first: dict[str, Any] = {"R": np.eye(3), "T": np.zeros(3)}
    second: dict[str, Any] = {}
    for key, value in entries.items():
        if (lens := _STEREO_LENS.fullmatch(field_key(key))) is not None:
            (first if lens[2] in ("1", "l", "left") else second)[lens[1]] = value
        elif field_key(key) not in _STEREO_DERIVED:
            second[key] = value
            first |= {} if field_key(key) in ("r", "t") else {key: value}
    pair = [
        camera_from_fields(fields, f"{source}, stereo camera {n}")
        for n, fields in enumerate((first, second), 1)
    ]
    stated = entries.get("camera_names")
    order = list(map(str, stated)) if isinstance(stated, list) else sorted(names, key=natural_key)
    if len(order) != 2:
        raise InputError(
            f"{source}: a stereo file holds two cameras, and there are {len(order)}: {', '.join(order)}"
        )
    _require(names, order, source)
    kinds = {re.sub(r"[0-9]+|left|right", "#", name.lower()) for name in order}
    if stated is None and len(kinds) > 1:
        error = UnorderedStereo(
            f"{source}: this stereo file does not say which camera is its first; add "
            f"camera_names: [{order[0]}, {order[1]}] to it, or the other way round"
        )
        error.options = tuple(dict(zip(way, pair, strict=True)) for way in (order, order[::-1]))
        raise error
    return {name: pair[order.index(name)] for name in names}


def _require(cameras: Sequence[str], found: Collection[str], source: object) -> None:
    if missing := [camera for camera in cameras if camera not in found]:
        listed = ", ".join(sorted(found, key=natural_key)) or "none"
        raise InputError(f"{source}: no calibration for camera {', '.join(missing)}; found {listed}")


def _read_folder(folder: Path, cameras: list[str]) -> dict[str, Camera]:
    files: dict[str, list[Path]] = defaultdict(list)
    for file in list_files(folder, _SUFFIXES, recursive=True):
        halved = file.stem.startswith(("intr_", "extr_")) and file.stem not in cameras
        files[file.stem[5:] if halved else file.stem].append(file)
    if sorted(files) == ["extrinsics", "intrinsics"]:  # as OpenCV's stereo sample writes them
        return _from_entries(read_opencv_fields(*files["intrinsics"], *files["extrinsics"]), cameras, folder)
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
