"""Boxes as the measurements of a Kalman filter, in the form that makes each step few NumPy calls."""

from typing import NamedTuple

import numpy as np

from mmmcia.tracking.box_motion import coordinates
from mmmcia.tracking.densities import entries
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.screening import ScoreScale, clearness

_SIGNS = np.array([1, -1, 1])[:, None, None]


class Measurements(NamedTuple):
    """n boxes, sorted by camera, with all that `Follower` reads of them."""

    camera: np.ndarray  # (n,)
    time: np.ndarray  # (n,) on the common clock
    values: np.ndarray  # (n, 4) `coordinates`
    size: np.ndarray  # (n,)
    kinds: np.ndarray  # (n,) int; equal for boxes of one class on one ground
    places: (
        np.ndarray
    )  # (n, 5) the covariance's xx, xy and yy, then −x and −y: adding an estimate gives a residual
    information: np.ndarray  # (n, 5) the precision's xx, xy and yy, then the precision times the point
    strong: np.ndarray  # (n,) whether the box may start a track
    strong_time: np.ndarray  # (n,) seconds that it adds to `LiveTracks.strong_time`
    feature_sums: np.ndarray  # (n, D + 1) its weighted embedding, and last the weight

    @classmethod
    def of(
        cls,
        seen: Observations,
        time: np.ndarray,
        kinds: np.ndarray,
        points: np.ndarray,
        covariances: np.ndarray,
        scale: ScoreScale,
        seconds: np.ndarray,
    ) -> "Measurements":
        """From (n, 2) points and (n, 2, 2) covariances on the ground. Each counts for so many ``seconds``."""
        places = np.array([*entries(covariances), *-points.T])
        feature_sums = np.ones((len(seen), seen.embeddings.shape[1] + 1), np.float32)
        if seen.embeddings.shape[1]:
            feature_sums[:, :-1] = np.where(np.isnan(seen.embeddings), 0, seen.embeddings)
            feature_sums *= (clearness(seen, scale) * seconds)[:, None]
        strong, strong_time = seen.scores >= scale.start, scale.strength(seen.scores) * seconds
        return cls(
            seen.camera,
            time,
            coordinates(seen.boxes),
            seen.size,
            kinds,
            places.T,
            swap_form(places[..., None])[..., 0].T,
            strong,
            strong_time,
            feature_sums,
        )

    def select(self, index: np.ndarray | slice) -> "Measurements":
        return Measurements(*[part[index] for part in self])


def swap_form(values: np.ndarray, sign: int = -1) -> np.ndarray:
    """A Gaussian's covariance and mean to information form, or back, for (5, a, b) ``values``.

    They are a symmetric matrix's xx, xy and yy, then a vector. The result is the matrix's inverse, then
    ``sign`` times that inverse times the vector.
    """
    result = np.empty(values.shape)
    result[:3] = values[2::-1] * _SIGNS / (values[0] * values[2] - values[1] * values[1])
    result[3:] = sign * (result[:2] * values[3] + result[1:3] * values[4])
    return result
