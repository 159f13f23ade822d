"""Fitting a layout to grouped boxes by expectation maximisation with heavy-tailed residuals."""

from dataclasses import replace

import numpy as np

from mmmcia.association.solver.layout import (
    TARGET,
    USUAL_NOISE,
    Layout,
    apply,
    damped,
    equations,
    information,
    robust_precisions,
    runs,
)

_NOISE_RANGE = (0.01, 0.01, 0.03), (0.2, 0.2, 0.25)
_NOISE_PRIOR = 8  # boxes' worth of belief in the usual noise
_FEWEST_OBJECTS = 6  # whose spread says something in four dimensions
_FEWEST_BOXES = 4  # that fix a camera


class Adjustment:
    """Works on the boxes that have a camera and share their object with another such box.

    The arguments are as in ``Boxes``, and may join many scenes. ``labels`` is negative for a box to skip.
    """

    def __init__(
        self, layout: Layout, points: np.ndarray, clipped: np.ndarray, view: np.ndarray, labels: np.ndarray
    ) -> None:
        used = np.flatnonzero(layout.known[view] & (labels >= 0))
        used = used[np.bincount(labels[used])[labels[used]] > 1]
        order, self.starts = runs(labels[used])
        self.used = used[order]
        self.owner = np.repeat(np.arange(len(self.starts)), np.diff([*self.starts, len(used)]))
        self.equations = equations(points[self.used])
        self.clipped, self.view = clipped[self.used], view[self.used]
        self.layout = layout
        self.precisions = 1 / (layout.noise**2 + self.clipped)
        self.locate()

    def __len__(self) -> int:
        """The number of objects."""
        return len(self.starts)

    def locate(self) -> None:
        """Estimate the objects' states from the weighted boxes."""
        self.rows = self.equations @ self.layout.cameras[self.view]
        summed = np.add.reduceat(information(self.rows, self.precisions), self.starts)
        self.states, self.covariances = self.layout.states(summed)
        self.residuals = apply(self.rows, self.states[self.owner]) - TARGET

    def reweigh(self) -> None:
        """Weigh each box by how well it agreed with its object, and locate the objects again."""
        self.precisions = robust_precisions(self.residuals, self.layout.noise**2 + self.clipped)
        self.locate()

    def fit_noise(self, free_cameras: bool) -> None:
        """The residuals' median size, allowing for what the fitted states and cameras have absorbed."""
        spread = np.einsum("nab,nab->na", self.rows @ self.covariances[self.owner], self.rows)
        left = np.maximum(1 - spread * self.precisions, 0.02)
        if free_cameras:
            left *= np.maximum(1 - 3 / np.bincount(self.view)[self.view, None], 0.1)
        measured = np.clip(1.3 * np.median(np.abs(self.residuals) / np.sqrt(left), axis=0), *_NOISE_RANGE)
        share = len(self.used) / (len(self.used) + _NOISE_PRIOR)
        self.layout = replace(self.layout, noise=measured**share * USUAL_NOISE ** (1 - share))

    def fit_spread(self) -> None:
        """Learn where objects lie: near a plane if they do, and anywhere if they do not."""
        count = len(self)
        if count < _FEWEST_OBJECTS:
            return
        weights = np.diff([*self.starts, len(self.used)]) - 1.0
        weights /= weights.sum()
        mean = weights @ self.states
        offsets = self.states - mean
        scatter = (offsets.T * weights) @ offsets + np.tensordot(weights, self.covariances, 1)
        # Few objects lie near some plane by chance, so leave room, measured in object sizes.
        rows = self.rows.reshape(-1, 4)
        room = np.linalg.inv(damped(rows.T @ rows / len(self.rows), 1e-6)) * (4 / count) ** 2
        precision = np.linalg.inv(damped(scatter * (count + 1) / (count - 4) + room))
        self.layout = replace(self.layout, mean=mean, precision=precision)

    def fit_gains(self) -> None:
        """Scale each camera, since objects look larger from some sides. Projections stay as they are."""
        views, weights = len(self.layout.cameras), self.precisions[:, 2]
        excess = np.bincount(
            self.view, weights * (self.residuals[:, 2] - np.median(self.residuals[:, 2])), views
        )
        gains = np.exp(-np.clip(excess / (np.bincount(self.view, weights, views) + 1 / 0.1**2), -0.3, 0.3))
        self.layout = replace(self.layout, cameras=self.layout.cameras * gains[:, None, None])

    def fit_cameras(self) -> None:
        """Linear least squares for each camera's twelve entries, given the states."""
        normal = information(self.equations, self.precisions)
        moments = (self.covariances + self.states[:, :, None] * self.states[:, None]).reshape(-1, 16)
        cameras = self.layout.cameras.copy()
        doubt = np.zeros((len(cameras), 12, 12)) if self.layout.doubt is None else self.layout.doubt.copy()
        fitted = np.flatnonzero(np.bincount(self.view) >= _FEWEST_BOXES)
        left, right = np.empty((len(fitted), 9, 16)), np.empty((len(fitted), 3, 4))
        for place, view in enumerate(fitted):
            own = self.view == view
            part, owners = normal[own], self.owner[own]
            left[place] = part[:, :, :3].reshape(-1, 9).T @ moments[owners]
            right[place] = part[:, :, 3].T @ self.states[owners]
        left = left.reshape(-1, 3, 3, 4, 4).transpose(0, 1, 3, 2, 4).reshape(-1, 12, 12)
        doubt[fitted] = np.linalg.inv(damped(left))
        cameras[fitted] = apply(doubt[fitted], right.reshape(-1, 12)).reshape(-1, 3, 4)
        self.layout = replace(self.layout, cameras=cameras, doubt=doubt)

    def lift(self) -> None:
        """Give plane-to-image cameras their fourth column: parallax is the residuals' first component."""
        views = len(self.layout.cameras)
        table = np.zeros((len(self), views, 2))
        table[self.owner, self.view] = np.clip(self.residuals[:, :2], -0.4, 0.4)
        flat = table.reshape(len(self), -1)
        strengths, directions = np.linalg.eigh(flat.T @ flat / len(self))
        cameras = self.layout.cameras.copy()
        cameras[:, :2, 3] = directions[:, -1].reshape(views, 2) * np.sqrt(max(strengths[-1], 1e-6))
        self.layout = replace(self.layout, cameras=cameras * self.layout.known[:, None, None])

    def run(self, steps: int, free_cameras: bool) -> Layout:
        """The layout after ``steps`` rounds; unchanged when no object is seen twice."""
        if not len(self):
            return self.layout
        if free_cameras and not self.layout.cameras[:, :, 3].any():
            self.lift()
            self.locate()
        for _ in range(steps):
            self.reweigh()
            self.fit_noise(free_cameras)
            self.fit_spread()
            if free_cameras:
                self.fit_cameras()
            else:
                self.fit_gains()
        return self.layout
