"""Evidence that boxes of different cameras stand at one place at one time."""

from typing import NamedTuple

import numpy as np

from mmmcia.tracking.densities import entries, quadratic_2d, student, student_density_2d
from mmmcia.tracking.graph import Edges, match_log_odds
from mmmcia.utils.groups import Chains, pairs_in_ranges, renumber

KINDS_A_GROUND = 1 << 20  # a kind is a ground's number times this, plus a class
_VELOCITY_SPAN = 0.5  # seconds on either side of a box
_STRAY_SHARE, _STRAY_VARIANCE = 0.01, 0.6**2  # of the matches that a lens or uneven ground moves apart
_VELOCITY_SHARE = 0.5  # of the velocities' evidence that counts: neighbouring frames share it
_NEGLIGIBLE = -2.5  # log ratio under which a pair is dropped
_AREA_AN_OBJECT = 80.0  # square sizes of ground for each object that only one of two cameras sees


class Placed(NamedTuple):
    """N boxes on the common ground and clock."""

    camera: np.ndarray  # (N,)
    tick: np.ndarray  # (N,) int; boxes of one tick count as simultaneous
    kinds: np.ndarray  # (N,) int; points are comparable only on one ground, and for one class
    points: np.ndarray  # (N, 2) at the tick's time
    covariances: np.ndarray  # (N, 2, 2)
    velocities: np.ndarray  # (N, 2) along the tracklet
    velocity_variances: np.ndarray  # (N,) on each axis; enormous for a lone box

    def moments(self) -> np.ndarray:
        """(N,) numbers from 0, shared by the boxes that can be compared."""
        return renumber(renumber(self.tick) * (self.kinds.max(initial=0) + 1) + self.kinds)

    def select(self, index: np.ndarray) -> "Placed":
        return Placed(*(part[index] for part in self))


def velocities(
    points: np.ndarray, time: np.ndarray, chains: Chains, intervals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(N, 2) central differences along the tracklets, 0 for a lone box, and their (N,) spans of time."""
    boxes, steps = np.arange(len(points)), np.ceil(_VELOCITY_SPAN / intervals).astype(int)
    early, late = chains.moved(boxes, -steps), chains.moved(boxes, steps)
    span = time[late] - time[early]
    return (points[late] - points[early]) / np.maximum(span, _VELOCITY_SPAN / 2)[:, None], span


def log_ratio_of_places(
    x: np.ndarray, y: np.ndarray, xx: np.ndarray, xy: np.ndarray, yy: np.ndarray
) -> np.ndarray:
    """For "one object" against "two", of points that are (x, y) apart with these covariances."""
    distances, determinant = quadratic_2d(x, y, xx, xy, yy)
    usual = student_density_2d(distances, determinant)
    # The same with the strays' variance added on both axes.
    stray = student_density_2d(
        distances + _STRAY_VARIANCE * (x * x + y * y),
        determinant + _STRAY_VARIANCE * (xx + yy + _STRAY_VARIANCE),
    )
    return np.log(_AREA_AN_OBJECT * usual + _AREA_AN_OBJECT * _STRAY_SHARE * stray)


def colocated(placed: Placed, speed: float) -> Edges:
    """The plausible pairs of simultaneous boxes, the first from the lower camera, with their log odds.

    ``speed`` is the prior variance of a velocity. A box has at most one partner in each other camera.
    """
    cameras = placed.camera.max(initial=0) + 1
    moment = placed.moments()
    order = np.lexsort((placed.camera, moment))
    moment, camera = moment[order], placed.camera[order]
    image = moment * cameras + camera
    x, y = placed.points[order].T.astype(np.float32)
    xx, xy, yy = entries(placed.covariances[order])
    moving, velocity_variances = placed.velocities[order], placed.velocity_variances[order]
    gate = (20 * (xx + yy) + 3 * _STRAY_VARIANCE).astype(np.float32)
    parts = []
    for i, j in pairs_in_ranges(
        np.searchsorted(image, image, "right"), np.searchsorted(moment, moment, "right")
    ):
        dx, dy = x[i] - x[j], y[i] - y[j]
        near = np.flatnonzero(dx * dx + dy * dy < gate[i] + gate[j])
        i, j = i[near], j[near]
        ratios = log_ratio_of_places(dx[near], dy[near], xx[i] + xx[j], xy[i] + xy[j], yy[i] + yy[j])
        squares = ((moving[i] - moving[j]) ** 2).sum(axis=1)
        variance = velocity_variances[i] + velocity_variances[j]
        ratios += _VELOCITY_SHARE * (
            student(squares / variance, 2)
            - student(squares / (variance + 2 * speed), 2)
            + np.log1p(2 * speed / variance)
        )
        parts.append(Edges(i, j, ratios).select(ratios > _NEGLIGIBLE))
    i, j, ratios = Edges.concatenate(parts)
    return Edges(order[i], order[j], match_log_odds(i * cameras + camera[j], j * cameras + camera[i], ratios))
