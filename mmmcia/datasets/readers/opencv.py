"""Calibration in OpenCV's XML and YAML files."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from mmmcia.structures import Camera
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import read_text

_FIELDS = ("camera_matrix", "distortion_coefficients", "rvec", "tvec")


def camera_from_fields(fields: Mapping[str, np.ndarray], source: object) -> Camera:
    """Build a camera from OpenCV's names. ``rvec`` is 3 Rodrigues numbers or a rotation matrix."""
    for name, sizes in (("camera_matrix", (9,)), ("rvec", (3, 9)), ("tvec", (3,))):
        if name not in fields or fields[name].size not in sizes:
            raise InputError(f"{source}: needs {name} with {sizes[0]} numbers")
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


def read_opencv_camera(*paths: Path) -> Camera:
    """Read one camera whose fields may be spread over several files, as matrices or plain lists."""
    fields = {}
    for path in paths:
        try:
            storage = cv2.FileStorage(read_text(path), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
            for name in _FIELDS:
                node = storage.getNode(name)
                if node.isSeq():
                    items = [node.at(index) for index in range(node.size())]
                    fields[name] = np.array([np.nan if item.isString() else item.real() for item in items])
                elif not node.empty():
                    fields[name] = np.asarray(node.mat(), np.float64)
        except (cv2.error, SystemError) as error:  # the constructor wraps its cv2.error in a SystemError
            raise InputError(f"{path}: not an XML or YAML file that OpenCV's FileStorage reads") from error
    return camera_from_fields(fields, " and ".join(map(str, paths)))
