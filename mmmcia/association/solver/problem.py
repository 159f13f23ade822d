"""Boxes with their affinities and cameras: all that the scores of a grouping depend on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmmcia.association.solver.boxes import Boxes
from mmmcia.association.solver.setup import Setup, state_equations


@dataclass(frozen=True, eq=False)
class Problem:
    """What the solver knows of N boxes, in S scenes of V cameras, at one step."""

    boxes: Boxes
    affinity: np.ndarray | None  # (N, M) from `appearance.affinities`
    setup: Setup
    set_aside: np.ndarray | None = None  # (V, S) images for which the set-up's camera does not hold
    recall: np.ndarray | None = None  # (V,) log-odds, over the usual, that a camera boxes an object in sight

    @cached_property
    def has_camera(self) -> np.ndarray:
        """(V, S) the images that hold boxes and are matched with geometry."""
        usable = self.setup.known[:, None] & self.boxes.occupied
        return usable if self.set_aside is None else usable & ~self.set_aside

    @cached_property
    def located(self) -> np.ndarray:
        """(N,) the boxes of those images."""
        return self.has_camera.ravel()[self.boxes.image]

    @cached_property
    def points(self) -> np.ndarray:
        """(N, 3) the boxes' centres and sizes, corrected by the set-up's warp."""
        boxes, warp = self.boxes, self.setup.warp
        return boxes.points if warp is None else warp.corrected(boxes.points, boxes.view)

    @cached_property
    def variances(self) -> np.ndarray:
        """(3, N) of each box's residuals."""
        return np.square(self.setup.noise.T).take(self.boxes.view, axis=1) + self.boxes.extra_variances

    @cached_property
    def equations(self) -> np.ndarray:
        """(3, 5, N) each box's `state_equations`; zeros without a camera."""
        equations = state_equations(self.setup.cameras, self.boxes.view, self.points)
        return equations if self.set_aside is None else equations * self.located

    @cached_property
    def measurements(self) -> np.ndarray:
        """(7, n, images) float32: each box's x, y and size, their variances, and its log sparsity."""
        boxes = self.boxes
        rows = self.points.T, self.variances, np.log(boxes.sparsity / (2 * np.pi))[None]
        return np.concatenate(rows, dtype=np.float32).take(boxes.table, axis=1)

    @cached_property
    def frustums(self) -> np.ndarray:
        """(4·V, 4) the four planes that bound each camera's sight, positive inside."""
        cameras = self.setup.cameras.transpose(1, 0, 2)
        planes = cameras[[0, 1, 0, 1]] - self.boxes.frames.T[:, :, None] * cameras[2]
        planes[2:] *= -1
        return planes.reshape(-1, 4)

    def in_sight(self, states: np.ndarray) -> np.ndarray:
        """(V, K) whether each of the (4, K) ``states`` lies in each camera's frame."""
        return (self.frustums @ states > 0).reshape(4, -1, states.shape[1]).all(axis=0)
