"""Calibration in OpenCV's XML and YAML files."""

import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from mmmcia.structures import Camera
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import read_text

_FIELDS = ("camera_matrix", "distortion_coefficients", "rvec", "tvec")
_MAX_ENTRIES = 5_000


def camera_from_fields(fields: Mapping[str, np.ndarray], source: object) -> Camera:
    """Build a camera from OpenCV's names. ``rvec`` is 3 Rodrigues numbers or a rotation matrix."""
    for name, sizes in (("camera_matrix", (9,)), ("rvec", (3, 9)), ("tvec", (3,))):
        if name not in fields or fields[name].size not in sizes:
            raise InputError(f"{source}: needs {name} with {sizes[0]} numbers")
    for name, values in fields.items():
        if not (np.abs(values) < 1e15).all():
            raise InputError(f"{source}: {name} holds text, NaN, infinite or huge values")
    rvec, lens = fields["rvec"], fields.get("distortion_coefficients")
    try:
        return Camera(
            fields["camera_matrix"].reshape(3, 3),
            rvec.reshape(3, 3) if rvec.size == 9 else cv2.Rodrigues(rvec.reshape(3))[0],
            fields["tvec"].reshape(3),
            None if lens is None else lens.ravel(),
        )
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _screened_text(path: Path) -> str:
    """OpenCV 4's parser crashes the process on deep nesting and on some broken XML, so it sees neither."""
    text = "\n".join(read_text(path).splitlines()).strip() + "\n"
    if len(re.findall(r"[\[{<:]|-(?![0-9.])", text)) > _MAX_ENTRIES:
        raise InputError(f"{path}: more than {_MAX_ENTRIES:,} keys, tags and lists, for one camera")
    if text.startswith("<"):
        try:
            ElementTree.fromstring(text)
        except ElementTree.ParseError as error:
            raise InputError(f"{path}: broken XML: {error}") from error
    return text


def _numbers(node: cv2.FileNode, source: str) -> np.ndarray:
    """A matrix or list, flat. ``node.mat()`` aborts the process on some damaged matrices."""
    data = node.getNode("data") if node.isMap() else node
    items = [data.at(index) for index in range(data.size())] if data.isSeq() else []
    if node.isMap():
        sides = [side.real() for side in map(node.getNode, ("rows", "cols")) if side.isInt()]
        if len(sides) == 2 and sides[0] * sides[1] > len(items):
            raise InputError(f"{source} has {len(items)} numbers, fewer than its rows and cols state")
    return np.array([item.real() if item.isReal() or item.isInt() else np.nan for item in items])


def read_opencv_camera(*paths: Path) -> Camera:
    """Read one camera whose fields may be spread over several files, as matrices or plain lists."""
    fields = {}
    for path in paths:
        try:
            storage = cv2.FileStorage(_screened_text(path), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
            for name in _FIELDS:
                if not (node := storage.getNode(name)).empty():
                    fields[name] = _numbers(node, f"{path}: {name}")
        except (cv2.error, SystemError) as error:  # the constructor wraps its cv2.error in a SystemError
            parse = re.search(r"\(([0-9]+)\): (.+)'", str(error.__cause__))
            place = f"{path}, line {parse[1]}: {parse[2]};" if parse else f"{path}:"
            raise InputError(f"{place} not an XML or YAML file that OpenCV's FileStorage reads") from error
    return camera_from_fields(fields, " and ".join(map(str, paths)))
