"""Could one object have moved from the end of this track to the start of that one?"""

from typing import NamedTuple

import numpy as np

from mmmcia.tracking.matching import student


class Velocities(NamedTuple):
    """Measured at the ends of n tracks, on d independent axes."""

    mean: np.ndarray  # (n, d)
    variance: np.ndarray  # (n, d); enormous where nothing was measured

    def select(self, index: np.ndarray) -> "Velocities":
        return Velocities(self.mean[index], self.variance[index])


def bridge(
    before: Velocities,
    after: Velocities,
    speed: np.ndarray | float,
    acceleration: np.ndarray | float,
    elapsed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The step over n gaps of ``elapsed`` seconds, if one velocity carries on through each.

    ``speed`` is the prior variance of a velocity, and ``acceleration`` what a second adds to it. Returns the
    step's (n, d) mean and variance, and (n,) log p(after | before) − log p(after).
    """
    elapsed, axes = elapsed[:, None], before.mean.shape[1]
    drift = acceleration * elapsed / 3
    variance = 1 / (1 / speed + 1 / (before.variance + drift))
    mean = variance * before.mean / (before.variance + drift)
    given, alone = variance + after.variance + drift, speed + after.variance + drift
    agreement = student(((after.mean - mean) ** 2 / given).sum(axis=1), axes)
    agreement -= student((after.mean**2 / alone).sum(axis=1), axes) + np.log((given / alone).prod(axis=1)) / 2
    gain = variance / given
    return (mean + gain * (after.mean - mean)) * elapsed, variance * (1 - gain) * elapsed**2, agreement


def robust_variance(values: np.ndarray) -> np.ndarray:
    """Of each column, from a high quantile: objects at rest must not hide how the others move."""
    return (np.quantile(np.abs(values), 0.85, axis=0) / 1.44) ** 2
