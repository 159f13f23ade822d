"""What two calibrated cameras say about a pair of boxes, as the published protocol uses it."""

import numpy as np

from mmmcia.structures import Camera, View, box_centres
from mmmcia.utils.errors import InputError


def fundamental_matrix(first: Camera, second: Camera) -> np.ndarray:
    """F, which takes a pixel of the first camera to its epipolar line in the second."""
    rotation = second.rotation @ first.rotation.T
    x, y, z = second.translation - rotation @ first.translation
    essential = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ rotation
    return np.linalg.inv(second.intrinsic).T @ essential @ np.linalg.inv(first.intrinsic)


def epipolar_distances(first: View, second: View) -> np.ndarray:
    """(n, m): from each second box's centre to each first centre's line, over the image diagonal.

    Cameras that stand in one place have no epipolar lines, and give 0.
    """
    if first.calibration is None or second.calibration is None or second.size is None:
        raise InputError(
            f"the epipolar constraint needs the calibration of cameras {first.camera} and {second.camera}"
        )
    matrix = fundamental_matrix(first.calibration, second.calibration)
    lines = first.calibration.undistort(box_centres(first.boxes)) @ matrix[:, :2].T + matrix[:, 2]
    lines /= np.hypot(lines[:, :1], lines[:, 1:2]).clip(1e-30) * np.hypot(*second.size)
    return np.abs(lines[:, :2] @ second.calibration.undistort(box_centres(second.boxes)).T + lines[:, 2:])


def view_angle(first: Camera, second: Camera) -> float:
    """Degrees between the two cameras' points (0, 0, −1), seen from the world's origin."""
    a, b = (camera.centre - camera.rotation[2] for camera in (first, second))
    cosine = a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-30)
    return float(np.degrees(np.arccos(min(1, max(-1, cosine)))))
