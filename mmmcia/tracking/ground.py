"""Where on the ground a box stands, and how uncertain that is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmmcia.tracking.observations import Observations
from mmmcia.utils.groups import renumber

USUAL_NOISE = np.array([0.1, 0.1, 0.15])  # in sizes, as `Located.covariances` takes it
# Of the foot's x and y, in sizes, for each edge that lies on the image's border.
_CLIPPED_VARIANCE = np.array([[0.2, 0], [0, 0], [0.2, 0], [0, 0.3]]) ** 2
_FOCAL_LENGTH = 1.0  # in image widths: a guess, which registration corrects
_NEAREST_HORIZON = 0.2  # a box whose place asks for under this share of its height is not on the ground
_IDENTITY = np.eye(2)
_TO_FOOT = np.array([[0.5, 0], [0, 0], [0.5, 0], [0, 1]])


class Located(NamedTuple):
    """n boxes on the ground, in object sizes."""

    points: np.ndarray  # (n, 2)
    axes: np.ndarray  # (n, 2, 2); the columns are the moves that errors across and along the view cause
    border_variances: np.ndarray  # (n, 2) variance that the image's border adds on each axis

    def covariances(self, noise: np.ndarray) -> np.ndarray:
        """(n, 2, 2), for (…, 3) ``noise``: deviations along the two axes, and in every direction."""
        scaled = self.axes * (noise[..., :2] ** 2 + self.border_variances)[:, None]
        return scaled @ self.axes.transpose(0, 2, 1) + noise[..., 2, None, None] ** 2 * _IDENTITY


@dataclass(frozen=True, eq=False)
class Perspective:
    """What one camera's boxes tell alone: an upright object's height is linear in its foot's pixel."""

    heights: np.ndarray  # (3,) height = heights · (x, y, 1); the line on which that is 0 is the horizon
    aspect: float  # the usual width over height

    @classmethod
    def fit(cls, seen: Observations) -> "Perspective":
        """From one camera's boxes, by least absolute deviations. Each class has a scale of its own."""
        whole = np.flatnonzero(~seen.clipped.any(axis=1))
        seen = seen.select((whole if len(whole) >= 10 else np.arange(len(seen)))[:: 1 + len(seen) // 2000])
        feet, height, classes = foot_points(seen.boxes), seen.sides[:, 1], renumber(seen.classes)
        centre, usual = feet.mean(axis=0), np.median(height)
        rows = np.column_stack([(feet - centre) / usual, np.ones(len(feet))])
        ridge = np.diag([0.05, 0.002, 0])  # objects that hardly move say little; cameras are seldom rolled
        weights, scaled = np.ones(len(feet)), height / usual
        for _ in range(6):
            weighted = rows.T * (weights / weights.sum())
            fitted = np.linalg.solve(weighted @ rows + ridge, weighted @ scaled)
            ratios = scaled / np.maximum(rows @ fitted, 0.1)
            weights = 1 / (scaled**2 * (np.abs(ratios - 1) + 0.05))
            scales = np.array([np.median(ratios[classes == own]) for own in range(classes.max() + 1)])
            scaled = scaled / (scales / scales[np.bincount(classes).argmax()])[classes]
        if min(fitted[1:]) < 0:  # objects shrink towards the bottom only when seen from above
            fitted = np.array([0, 0, 1.0])
        heights = np.append(fitted[:2], fitted[2] * usual - fitted[:2] @ centre)
        return cls(heights, float(np.median(seen.sides[:, 0] / seen.sides[:, 1])))

    def rectification(self, extent: np.ndarray) -> np.ndarray:
        """(3, 3) from pixels to the ground below the camera, roughly: the focal length is guessed."""
        focal = _FOCAL_LENGTH * extent.max()
        intrinsic = np.array([[focal, 0, extent[0] / 2], [0, focal, extent[1] / 2], [0, 0, 1]])
        # A ray r meets the ground at focal·r/(down·r).
        down = intrinsic.T @ self.heights * np.sqrt(self.aspect)
        right = np.eye(3)[0] - down * down[0] / (down @ down)
        ahead = np.cross(right, down)
        axes = [focal * axis / np.linalg.norm(axis) for axis in (right, ahead)]
        return np.array([*axes, down]) @ np.linalg.inv(intrinsic)


def foot_points(boxes: np.ndarray) -> np.ndarray:
    """(n, 4) corners to the (n, 2) middles of the lower edges."""
    return boxes @ _TO_FOOT


def locate(
    boxes: np.ndarray,
    clipped: np.ndarray,
    homographies: np.ndarray,
    aspects: np.ndarray,
    undistort: Callable[[np.ndarray], np.ndarray],
) -> Located:
    """Boxes with (n, 4) ``clipped`` edges through their cameras' (n, 3, 3) ``homographies``.

    ``aspects`` are the (n,) usual widths over heights, and ``undistort`` maps the (n, 2) feet.
    """
    feet = foot_points(boxes)
    width, height = (boxes[:, 2:] - boxes[:, :2] + 1).T
    # Feet below the image are put where the box's width suggests.
    below = clipped[:, 3] * np.minimum(np.maximum((width / aspects - height) / 2, 0), height)
    feet[:, 1] += below
    mapped = homographies[:, :, :2] @ undistort(feet)[..., None] + homographies[:, :, 2:]
    least = _NEAREST_HORIZON * np.hypot(homographies[:, 2, 0], homographies[:, 2, 1]) * height
    depth = np.maximum(mapped[:, 2:], least[:, None, None])
    points, size = mapped[:, :2] / depth, (height + below) * np.sqrt(aspects)
    axes = (homographies[:, :2, :2] - points * homographies[:, 2:, :2]) * (size[:, None, None] / depth)
    return Located(points[..., 0], axes, clipped @ _CLIPPED_VARIANCE)
