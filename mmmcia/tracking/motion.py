"""How objects move, and whether one could have got from the end of this track to the start of that."""

from typing import NamedTuple

import numpy as np

from mmmcia.tracking.densities import student
from mmmcia.utils.groups import Chains


class Velocities(NamedTuple):
    """Measured at the ends of n tracks, on d independent axes."""

    mean: np.ndarray  # (n, d)
    variance: np.ndarray  # (n, d); enormous where nothing was measured

    def select(self, index: np.ndarray) -> "Velocities":
        return Velocities(self.mean[index], self.variance[index])


class GroundMotion(NamedTuple):
    """Variances on each axis, in sizes and seconds."""

    speed: float = 1.0
    acceleration: float = 0.5  # what a second adds to the velocity's variance

    @classmethod
    def measure(cls, moving: np.ndarray, chains: Chains, tick: float) -> "GroundMotion":
        """From the (N, 2) velocities of the tracklets' boxes."""
        boxes, steps = np.arange(0, len(moving), 1 + len(moving) // 5000), max(1, round(1 / tick))
        later, whole = chains.reached(boxes, steps)
        if whole.sum() < 20:
            return cls()
        now, then = moving[boxes[whole]].ravel(), moving[later[whole]].ravel()
        # The velocities are means over a second or so, which hides about half of their change.
        return cls(
            max(float(robust_variance(now)), 0.2),
            max(2 * float(robust_variance(then - now)) / (steps * tick), 0.2),
        )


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
    """Of each zero-mean column, from a high quantile: objects at rest must not hide how the others move.

    85% of a Gaussian lies within 1.44 deviations.
    """
    return (np.quantile(np.abs(values), 0.85, axis=0) / 1.44) ** 2
