"""What calibrated cameras say about pairs of boxes, as the published protocol uses it."""

from collections.abc import Sequence

import numpy as np

from mmmcia.structures import Camera, Scene, box_centres
from mmmcia.utils.errors import InputError

_CROSS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)  # takes t to the matrix of t × ·, flattened


def fundamental_matrices(cameras: Sequence[Camera]) -> np.ndarray:
    """(V, V, 3, 3): entry [a, b] takes a pixel of camera a to its epipolar line in camera b."""
    rotations = np.array([camera.rotation for camera in cameras])
    translations = np.array([camera.translation for camera in cameras])[..., None]
    inverses = np.linalg.inv([camera.intrinsic for camera in cameras])
    rotation = rotations @ rotations.swapaxes(1, 2)[:, None]
    baseline = (translations - rotation @ translations[:, None])[..., 0]
    essential = (baseline @ _CROSS).reshape(rotation.shape) @ rotation
    return inverses.swapaxes(1, 2) @ essential @ inverses[:, None]


def epipolar_distances(scene: Scene) -> np.ndarray:
    """(boxes, boxes): from the column's centre to the row's line, over the column's image diagonal.

    Cameras that stand in one place have no epipolar lines, and give 0.
    """
    cameras, centres, sizes = [], [], []
    for view in scene.views:
        if view.calibration is None or view.size is None:
            raise InputError(
                f"scene {scene.name}: the epipolar constraint needs the calibration of camera {view.camera}"
            )
        if view.calibration.ground_only:
            raise InputError(
                f"scene {scene.name}: camera {view.camera} has a homography, which gives no epipolar lines"
            )
        cameras.append(view.calibration)
        centres.append(view.calibration.undistort(box_centres(view.boxes)))
        sizes.append(view.size)
    # Each box's homogeneous centre under its own view, and zeros under the rest, make both steps products.
    boxes, views = len(scene), len(cameras)
    points = np.zeros((boxes, views, 3))
    points[np.arange(boxes), scene.view_of_box] = np.column_stack([np.concatenate(centres), np.ones(boxes)])
    flat = points.reshape(boxes, 3 * views)
    matrices = fundamental_matrices(cameras).transpose(0, 3, 1, 2).reshape(3 * views, 3 * views)
    lines = (flat @ matrices).reshape(points.shape)
    lines /= (np.hypot(lines[..., 0], lines[..., 1]).clip(1e-30) * np.hypot(*np.array(sizes).T))[..., None]
    signed = lines.reshape(flat.shape) @ flat.T
    return np.abs(signed, out=signed)


def view_angles(cameras: Sequence[Camera | None]) -> np.ndarray:
    """(V, V) degrees between cameras' points (0, 0, −1), seen from the world's origin; NaN for None."""
    points = np.reshape(
        [c.centre - c.rotation[2] if c and not c.ground_only else [np.nan] * 3 for c in cameras], (-1, 3)
    )
    lengths = np.linalg.norm(points, axis=1)
    return np.degrees(np.arccos((points @ points.T / np.outer(lengths, lengths).clip(1e-30)).clip(-1, 1)))
