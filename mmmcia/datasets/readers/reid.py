"""The folder layouts of VeRi-776, VehicleID, VERI-Wild and Market-1501."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mmmcia.structures import Crops
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, list_files, read_text
from mmmcia.utils.images import ANY_IMAGE_SUFFIXES

_Labels = dict[str, tuple[str, str]]  # image path: identity, camera

_FILE_NAME = re.compile(r"(-1|[0-9]+)_c0*([0-9]+)(s[0-9]+)?_")
_VEHICLEID_LINE = re.compile(r"(\w+)(?:\.jpg)?\s+(\w+)")
_VERIWILD_LINE = re.compile(r"((\w+)/\w+)(?:\.jpg)?(?:\s+[0-9]+\s+0*([0-9]+))?")
_VERIWILD_INFO = re.compile(r"(\w+/\w+)(?:\.jpg)?\s*;\s*0*([0-9]+)\s*(?:;.*)?")


def read_reid(layout: str, root: PathLike, split: str) -> Crops:
    """One split of a public data set, sorted by absolute image path. Images are not opened."""
    if layout not in LAYOUTS:
        raise InputError(f"no layout named {layout!r}; choose from {', '.join(LAYOUTS)}")
    labels = LAYOUTS[layout](Path(root).absolute(), split)
    if not labels:
        raise InputError(f"{root}: the {split} split has no images")
    images = sorted(labels)
    identities, cameras = zip(*(labels[image] for image in images), strict=True)
    return Crops(np.array(images), np.array(identities), np.array(cameras))


def _veri776(root: Path, split: str) -> _Labels:
    folders = {"train": "image_train", "query": "image_query", "gallery": "image_test"}
    return _from_file_names(root, folders, split, "0002_c002_00030600_0.jpg")


def _market1501(root: Path, split: str) -> _Labels:
    folders = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
    return _from_file_names(root, folders, split, "0001_c1s1_001051_00.jpg")


def _from_file_names(root: Path, folders: dict[str, str], split: str, example: str) -> _Labels:
    if split not in folders:
        raise _unknown_split(split, ", ".join(folders))
    labels = {}
    for file in list_files(root / folders[split], ANY_IMAGE_SUFFIXES):
        if not (match := _FILE_NAME.match(file.name)):
            raise InputError(f"{file}: the name must give identity and camera, as in {example}")
        if match[1] != "-1":  # Market-1501's protocol drops these junk boxes
            labels[str(file)] = match[1], match[2]
    return labels


def _vehicleid(root: Path, split: str) -> _Labels:
    if not re.fullmatch(r"train|test_[0-9]+", split):
        raise _unknown_split(split, "train, test_800, test_1600, test_2400")
    name = "train_list.txt" if split == "train" else f"test_list_{split.removeprefix('test_')}.txt"
    labels: _Labels = {}
    folder = root / "image"
    for place, match in _matches(root / "train_test_split" / name, _VEHICLEID_LINE, "0000123 4567"):
        _add(labels, f"{folder}/{match[1]}.jpg", match[2], "", place)
    return labels


def _veriwild(root: Path, split: str) -> _Labels:
    if not re.fullmatch(r"train|(query|gallery)_[0-9]+", split):
        raise _unknown_split(split, "train, query_3000, gallery_3000, or the same with 5000 or 10000")
    role, _, size = split.partition("_")
    labelled, bare = {
        "train": ("train_list_start0.txt", "train_list.txt"),
        "query": (f"test_{size}_id_query.txt", f"test_{size}_query.txt"),
        "gallery": (f"test_{size}_id.txt", f"test_{size}.txt"),
    }[role]
    lists, folder = root / "train_test_split", root / "images"
    file = next((lists / name for name in (labelled, bare) if (lists / name).exists()), None)
    if file is None:
        raise InputError(f"{lists}: holds neither {labelled} nor {bare}")
    labels: _Labels = {}
    cameras: dict[str, str] | None = None
    for place, match in _matches(file, _VERIWILD_LINE, "00001/000001 or 00001/000001.jpg 0 23"):
        # The folder is the identity: the lists' own labels are renumbered for training.
        image, identity, camera = match.groups()
        if camera is None:
            if cameras is None:
                info = _matches(lists / "vehicle_info.txt", _VERIWILD_INFO, "00001/000001;23;…", "id/image")
                cameras = {entry[1]: entry[2] for _, entry in info}
            if (camera := cameras.get(image)) is None:
                raise InputError(f"{place}: vehicle_info.txt gives no camera for {image}")
        _add(labels, f"{folder}/{image}.jpg", identity, camera, place)
    return labels


def _matches(
    file: Path, pattern: re.Pattern[str], example: str, header: str | None = None
) -> Iterator[tuple[str, re.Match[str]]]:
    """The place and the fields of each line, blank lines and a ``header`` aside."""
    for number, line in enumerate(map(str.strip, read_text(file).splitlines()), 1):
        if match := pattern.fullmatch(line.replace("\\", "/")):
            yield f"{file}, line {number}", match
        elif line and not (header and line.lower().startswith(header)):
            raise InputError(f"{file}, line {number}: expected a line like {example}, not {line[:80]!r}")


def _add(labels: _Labels, image: str, identity: str, camera: str, place: str) -> None:
    if image in labels:
        raise InputError(f"{place}: {image} is listed twice")
    if not os.path.isfile(image):  # noqa: PTH113 (Path is several times slower, and lists are long)
        raise InputError(f"{place}: there is no image {image}")
    labels[image] = identity, camera


def _unknown_split(split: str, choices: str) -> InputError:
    return InputError(f"no split named {split!r}; choose from {choices}")


LAYOUTS: dict[str, Callable[[Path, str], _Labels]] = {
    "veri776": _veri776,
    "vehicleid": _vehicleid,
    "veriwild": _veriwild,
    "market1501": _market1501,
}
