"""OpenCV's XML and YAML files, which include ROS's camera_info, as plain dictionaries."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2

from mmmcia.datasets.readers.camera_fields import camera_from_fields
from mmmcia.structures import Camera
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import read_text

_MAX_ENTRIES = 5_000
_MAX_DEPTH = 6
_MAX_ALIASES = 30  # each can double what a file expands to


def read_opencv_camera(*paths: Path) -> Camera:
    """Read one camera whose fields may be spread over several files, as matrices or plain lists."""
    return camera_from_fields(read_opencv_fields(*paths), " and ".join(map(str, paths)))


def read_opencv_fields(*paths: Path) -> dict[str, Any]:
    """The files' top-level entries together. A matrix is a dictionary with its numbers under ``data``."""
    fields: dict[str, Any] = {}
    for path in paths:
        text = _screened_text(path)
        opencv = text.startswith(("<", "%YAML")) or "!!opencv-" in text
        content = _from_file_storage(text, path) if opencv else _from_yaml(text, path)
        if not isinstance(content, dict):
            raise InputError(f"{path}: holds no named fields")
        fields |= content
    return fields


def _from_file_storage(text: str, path: Path) -> Any:
    try:
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _plain(storage.root(), _MAX_DEPTH)
    except (cv2.error, SystemError) as error:  # the constructor wraps its cv2.error in a SystemError
        parse = re.search(r"\(([0-9]+)\): (.+)'", str(error.__cause__))
        place = f"{path}, line {parse[1]}: {parse[2]};" if parse else f"{path}:"
        raise InputError(f"{place} not an XML or YAML file that OpenCV's FileStorage reads") from error


def _from_yaml(text: str, path: Path) -> Any:
    """Plain YAML, as ROS writes it, of which OpenCV reads only a part."""
    import yaml

    if len(re.findall(r"\*\w", text)) > _MAX_ALIASES:
        raise InputError(f"{path}: more than {_MAX_ALIASES} aliases, for a calibration")
    try:
        return next(yaml.safe_load_all(text), None)  # a printed ROS message ends in "---"
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path}: not YAML: {' '.join(str(error).split())[:200]}") from error


def _screened_text(path: Path) -> str:
    """OpenCV 4's parser crashes the process on deep nesting and on some broken XML, so it sees neither."""
    text = "\n".join(read_text(path).splitlines()).strip() + "\n"
    if len(re.findall(r"[\[{<:]|-(?![0-9.])", text)) > _MAX_ENTRIES:
        raise InputError(f"{path}: more than {_MAX_ENTRIES:,} keys, tags and lists, for a calibration")
    if text.startswith("<"):
        try:
            ElementTree.fromstring(text)
        except ElementTree.ParseError as error:
            raise InputError(f"{path}: broken XML: {error}") from error
    return text


def _plain(node: cv2.FileNode, depth: int) -> Any:
    """Node by node, since ``node.mat()`` aborts the process on some damaged matrices."""
    if node.isMap() and depth:
        return {key: _plain(node.getNode(key), depth - 1) for key in node.keys()}  # noqa: SIM118
    if node.isSeq() and depth:
        return [_plain(node.at(index), depth - 1) for index in range(node.size())]
    if node.isInt() or node.isReal():
        return int(node.real()) if node.isInt() else node.real()
    return node.string() if node.isString() else None
