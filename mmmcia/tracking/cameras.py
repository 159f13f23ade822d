"""What the tracker knows of its cameras: their grounds, noise and clocks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmmcia.tracking.colocation import KINDS_A_GROUND, Placed, velocities
from mmmcia.tracking.ground import USUAL_NOISE, Located, Perspective, foot_points, locate
from mmmcia.tracking.observations import Observations
from mmmcia.utils.groups import Chains

# The variance by which two cameras' velocities of one object differ, besides their boxes' noise.
_VELOCITY_NOISE = 0.2**2


class KnownCamera(NamedTuple):
    """A camera of a rig or a calibration."""

    homography: np.ndarray  # (3, 3) from an undistorted foot pixel to the map, in any unit
    undistort: Callable[[np.ndarray], np.ndarray] | None = None  # of (n, 2) pixels


@dataclass(frozen=True, eq=False)
class Cameras:
    """C cameras. Those with one ``ground`` number share a map; a camera that shares nothing has its own."""

    ground: np.ndarray  # (C,) int
    homographies: np.ndarray  # (C, 3, 3) from a foot's pixel to the ground, in object sizes
    aspects: np.ndarray  # (C,) the boxes' usual width over height
    noise: np.ndarray  # (C, 3), as `Located.covariances` takes it
    offsets: np.ndarray  # (C,) seconds from each camera's clock to the common one, at the time ``middle``
    drifts: np.ndarray  # (C,) what a second adds to the offset
    middle: float
    known: Mapping[int, KnownCamera]
    unit: float  # an object's size on the known cameras' map

    @classmethod
    def alone(cls, seen: Observations, known: Mapping[int, KnownCamera]) -> "Cameras":
        """The known cameras on one ground, and each other on its own. Every camera must have a box."""
        count = len(seen.spans)
        perspectives = [Perspective.fit(seen.select(span)) for span in seen.spans]
        homographies = np.array(
            [own.rectification(extent) for own, extent in zip(perspectives, seen.extents, strict=True)]
        )
        for camera, own in known.items():
            feet = foot_points(seen.boxes[seen.spans[camera]])
            in_front = np.median(feet @ own.homography[2, :2]) + own.homography[2, 2] > 0
            homographies[camera] = own.homography * (1 if in_front else -1)
        ground, zeros = np.arange(count), np.zeros(count)
        ground[list(known)] = min(known, default=0)
        aspects, noise = np.array([own.aspect for own in perspectives]), np.tile(USUAL_NOISE, (count, 1))
        found = cls(
            ground, homographies, aspects, noise, zeros, zeros, float(np.median(seen.time)), known, 1.0
        )
        if not known:
            return found
        # Of the two moves on the ground that a box's size spans, the shorter is across the view, and true.
        sample = seen.select(np.flatnonzero(found.fixed[seen.camera])[:: 1 + len(seen) // 2000])
        unit = float(np.median(np.linalg.svd(found.locate(sample).axes, compute_uv=False)[:, 1]))
        homographies[list(known), :2] /= unit
        return replace(found, unit=unit)

    @cached_property
    def fixed(self) -> np.ndarray:
        """(C,) whether each camera's homography was given."""
        return np.array([camera in self.known for camera in range(len(self.ground))])

    @cached_property
    def units(self) -> np.ndarray:
        """(C,) from object sizes to each camera's map."""
        return np.where(np.isin(self.ground, self.ground[self.fixed]), self.unit, 1.0)

    def kinds(self, seen: Observations) -> np.ndarray:
        """(N,) numbers that are equal for boxes of one class on one ground."""
        return self.ground[seen.camera] * KINDS_A_GROUND + seen.classes

    def clock(self, camera: np.ndarray | int, time: np.ndarray) -> np.ndarray:
        """Times of the cameras' own clocks on the common one."""
        return time + self.offsets[camera] + self.drifts[camera] * (time - self.middle)

    def locate(self, seen: Observations, clipped: np.ndarray | None = None) -> Located:
        """The boxes on their cameras' grounds. (N, 4) ``clipped`` edges replace those of ``seen``."""

        def undistort(feet: np.ndarray) -> np.ndarray:
            for camera, own in self.known.items():
                if own.undistort:
                    feet[seen.camera == camera] = own.undistort(feet[seen.camera == camera])
            return feet

        clipped = seen.clipped if clipped is None else clipped
        return locate(
            seen.boxes, clipped, self.homographies[seen.camera], self.aspects[seen.camera], undistort
        )

    def place(self, seen: Observations, chains: Chains) -> tuple[Placed, Located]:
        """The boxes moved along their tracklets to the nearest tick of the common clock, and as they were."""
        located, time = self.locate(seen), self.clock(seen.camera, seen.time)
        moving, span = velocities(located.points, time, chains, seen.intervals[seen.camera])
        # Ticks are counted from the first camera's first frame, so that its frames fall on them.
        exact = (time - time[0]) / seen.tick
        ticks = np.floor(exact + 0.5 + 1e-6).astype(int)
        points = located.points + moving * ((ticks - exact) * seen.tick)[:, None]
        covariances = located.covariances(self.noise[seen.camera])
        velocity_variances = np.einsum("naa->n", covariances) / np.maximum(span, 1e-3) ** 2 + _VELOCITY_NOISE
        kinds = self.kinds(seen)
        placed = Placed(
            seen.camera, ticks - ticks.min(), kinds, points, covariances, moving, velocity_variances
        )
        return placed, located
