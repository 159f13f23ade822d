"""One camera's tracklets on its own ground, indexed for `registration`. Points are complex numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from mmmcia.utils.blocks import blocks
from mmmcia.utils.groups import Chains, renumber, starts_of

FINEST_TICK = 0.2  # seconds, of the search in time
POSITION_VARIANCE, _VELOCITY_VARIANCE = 0.4**2, 0.35**2  # of a true match on each axis, in sizes and seconds
_STRETCH = np.arange(-3.0, 4)  # seconds around a moment, at which two tracklets are compared


@dataclass(frozen=True, eq=False)
class Trajectories:
    """One camera's n boxes on its own ground, in the order of time."""

    time: np.ndarray  # (n,)
    points: np.ndarray  # (n,) complex
    velocities: np.ndarray  # (n,) complex
    variances: np.ndarray  # (n,) of the points, on each axis
    chains: Chains  # the tracklets
    interval: float  # between frames
    descriptors: np.ndarray  # (n, D) unit vectors for the tracklets' appearance; D may be 0

    def stretches(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(…, 7) points of each box's tracklet at the times of `_STRETCH`, and whether it lasts so long."""
        steps = np.round(_STRETCH / self.interval).astype(int)
        moved, reached = self.chains.reached(boxes[..., None], steps)
        return self.points[moved], reached

    @cached_property
    def samples(self) -> np.ndarray:
        """Boxes about a second apart on their tracklets, in a random order that favours those on the move."""
        second = np.floor(self.time[self.chains.order])
        boxes = self.chains.order[starts_of(second) | starts_of(self.chains.labels[self.chains.order])]
        boxes = boxes[self.chains.moved(boxes, 1) != boxes]
        weights = (np.minimum(np.abs(self.velocities[boxes]), 1) + 0.05) / (
            POSITION_VARIANCE + self.variances[boxes]
        )
        return boxes[np.argsort(np.random.default_rng(0).exponential(size=len(boxes)) / weights)]

    @cached_property
    def tick(self) -> float:
        """The whole number of frame intervals nearest to `FINEST_TICK`, in seconds."""
        return self.interval * max(1, round(FINEST_TICK / self.interval))

    @cached_property
    def _frames(self) -> tuple[np.ndarray, np.ndarray]:
        """The (T,) ticks that have a frame, and `grid`."""
        exact = (self.time - self.time[0]) / self.tick
        ticks = np.round(exact).astype(int)
        order = np.lexsort((self.time, np.abs(exact - ticks), ticks))
        nearest = order[starts_of(ticks[order])]
        kept = np.flatnonzero(np.isin(self.time, self.time[nearest]))
        column = np.arange(len(kept)) - np.searchsorted(ticks[kept], ticks[kept])
        grid = np.full((len(nearest) + 1, column.max() + 1), -1)
        grid[renumber(ticks[kept]), column] = kept
        return ticks[nearest], grid

    @property
    def grid(self) -> np.ndarray:
        """(T + 1, K) the boxes of one frame a tick, padded with −1. The last row is empty."""
        return self._frames[1]

    def at(self, times: np.ndarray) -> np.ndarray:
        """(…, K) the boxes at each of the times, padded with −1."""
        ticks, present = np.round((times - self.time[0]) / self.tick).astype(int), self._frames[0]
        rows = present.searchsorted(ticks, "right") - 1
        return self.grid[np.where(present[rows] == ticks, rows, -1)]

    def coverage(self, points: np.ndarray) -> np.ndarray:
        """From 0 to 1, whether this camera ever sees objects at the (…,) points."""
        visited = self.points[self.samples[:200]]
        tree = KDTree(np.column_stack([visited.real, visited.imag]))
        distances = tree.query(np.stack([points.real, points.imag], axis=-1))[0]
        return np.exp(-(distances**2) / (8 * POSITION_VARIANCE))

    @cached_property
    def rarity(self) -> np.ndarray:
        """(n + 1,) one over how densely a frame's boxes lie at each box's place and velocity; last, a 0.

        A parked car is there at every lag, so that matching it proves next to nothing.
        """
        boxes = self.grid[self.grid >= 0]
        others = np.random.default_rng(0).choice(boxes, (96, 1))
        points, velocities, noise = self.points[boxes], self.velocities[boxes], self.variances[boxes]
        density = np.concatenate(
            [
                match_kernel(
                    points[part] - self.points[others],
                    velocities[part] - self.velocities[others],
                    noise[part] + self.variances[others],
                    POSITION_VARIANCE,
                ).sum(axis=0)
                for part in blocks(len(boxes), 512)
            ]
        )
        density += 0.3 * match_kernel(0 * points, 0 * points, noise, POSITION_VARIANCE)
        crowd = len(boxes) / np.count_nonzero(self.grid[:, 0] >= 0)
        rarity = np.zeros(len(self.time) + 1, np.float32)
        rarity[boxes] = 1 / (crowd * density / len(others))
        return rarity


def match_kernel(
    offsets: np.ndarray, velocities: np.ndarray, noise: np.ndarray, slack: Any = 0.0, width: float = 1.0
) -> np.ndarray:
    """Proportional to the density of a true match's differences in position and velocity.

    ``noise`` is the two boxes' variance, ``slack`` the map's, and ``width`` scales what is left to chance.
    """
    position, velocity = width * (POSITION_VARIANCE + noise) + slack, width * (_VELOCITY_VARIANCE + noise)
    squares = squared(offsets) / position + squared(velocities) / velocity
    return np.exp(-np.minimum(squares, 80) / 2) / (position * velocity)


def squared(values: np.ndarray) -> np.ndarray:
    """|z|², without the root that ``abs`` takes."""
    return values.real**2 + values.imag**2
