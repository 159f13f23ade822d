"""Bundle adjustment: fitting a set-up to grouped boxes, by expectation maximisation with Student residuals.

Objects' states are the hidden variables, and cameras take damped Gauss–Newton steps with the states
eliminated (Triggs et al., "Bundle adjustment: a modern synthesis", 2000).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mmmcia.association.solver.candidates import Problem
from mmmcia.association.solver.setup import (
    TARGET,
    Setup,
    apply,
    damped,
    equations,
    information,
    robust_precisions,
)

_FEWEST_OBJECTS = 6  # whose spread says something in four dimensions
_FEWEST_BOXES = 4  # that fix a camera
_NOISE_RATIO = 1.5  # between one camera's noise and all; more would let one explain the others away
_MEDIAN_TO_SCALE = 1.3  # of a Student distribution's absolute values, at three degrees of freedom
_GAIN_PRIOR, _GAIN_STEP = 0.1, 0.3  # a camera's expected and largest change of log scale in one step


class Adjustment:
    """Works on the boxes that have a camera and share their label with another such box.

    Each ``fit_`` method replaces ``setup``. A box counts by its novelty, so that parked objects count once.
    """

    def __init__(self, problem: Problem, labels: np.ndarray, fewest_boxes: float = _FEWEST_BOXES) -> None:
        boxes = problem.boxes
        used = np.flatnonzero(problem.located & (labels >= 0))
        used = used[np.bincount(labels[used])[labels[used]] > 1]
        self.used = used[labels[used].argsort(kind="stable")]
        first = np.diff(labels[self.used], prepend=-1) > 0
        self.starts, self.owner = np.flatnonzero(first), first.cumsum() - 1
        self.points, self.clipped = boxes.points[self.used], boxes.clipped[self.used]
        self.equations, self.fewest_boxes = equations(problem.points[self.used]), fewest_boxes
        self.view, self.setup, self.config = boxes.view[self.used], problem.setup, boxes.config
        # One view may see an object stand still while it walks in another.
        self.object_weights = np.maximum.reduceat(boxes.novelty[self.used], self.starts)
        self.weights = self.object_weights[self.owner]
        self.pooled = boxes.counts.shape[1] > 1
        self.least_noise = self.config.least_pooled_noise if self.pooled else self.config.noise_range[0]
        self.precisions = 1 / problem.variances[self.used]
        self.locate()

    def __len__(self) -> int:
        """The number of objects."""
        return len(self.starts)

    def locate(self) -> None:
        """Estimate the objects' states from the weighted boxes."""
        self.rows = self.equations @ self.setup.cameras[self.view]
        summed = np.add.reduceat(information(self.rows, self.precisions), self.starts)
        self.states, self.covariances = self.setup.states(summed)
        self.residuals = apply(self.rows, self.states[self.owner]) - TARGET

    def reweigh(self) -> None:
        """Weigh each box by how well it agreed with its object, and locate the objects again."""
        variances = self.setup.noise[self.view] ** 2 + self.clipped
        self.precisions = robust_precisions(self.residuals, variances, self.config)
        self.locate()

    def fit_noise(self, free_cameras: bool, prior: np.ndarray | None = None, each: bool = False) -> None:
        """The residuals' median size, allowing for what the fitted states and cameras have absorbed.

        It is drawn towards the (V, 3) ``prior``, by default the usual noise, and is measured for ``each``
        camera or for all together.
        """
        config, views = self.config, len(self.setup.cameras)
        spread = np.einsum("nab,nab->na", self.rows @ self.covariances[self.owner], self.rows)
        left = np.maximum(1 - spread * self.precisions, 0.02)
        if free_cameras:
            left *= np.maximum(1 - 3 / np.bincount(self.view, self.weights)[self.view, None], 0.1)
        errors = _MEDIAN_TO_SCALE * np.abs(self.residuals) / np.sqrt(left)
        prior = np.tile(config.usual_noise, (views, 1)) if prior is None else prior

        def drawn(towards: np.ndarray, own: np.ndarray | slice, strength: float) -> np.ndarray:
            weights = self.weights[own]
            factor = weighted_median(errors[own] / towards[self.view[own]], weights)
            measured, share = (
                np.clip(factor * towards, self.least_noise, config.noise_range[1]),
                weights.sum(),
            )
            return towards * (measured / towards) ** (share / (share + strength))

        noise = drawn(prior, slice(None), config.noise_prior_boxes)
        for view in np.unique(self.view) if each else ():
            own = drawn(noise, self.view == view, 4 * config.noise_prior_boxes)[view]
            noise[view] = np.clip(own, noise[view] / _NOISE_RATIO, noise[view] * _NOISE_RATIO)
        self.setup = replace(self.setup, noise=noise)

    def fit_prior(self) -> None:
        """Learn where objects lie: near a plane if they do, and anywhere if they do not."""
        count = self.object_weights.sum()
        if count < _FEWEST_OBJECTS:
            return
        weights = (np.bincount(self.owner) - 1.0) * self.object_weights
        weights /= weights.sum()
        mean = weights @ self.states
        offsets = self.states - mean
        scatter = (offsets.T * weights) @ offsets + (weights @ self.covariances.reshape(-1, 16)).reshape(4, 4)
        # Few objects lie near some plane by chance, so leave room, measured in object sizes.
        rows = self.rows.reshape(-1, 4)
        used = slice(3 if self.setup.planar else 4)
        room = (
            np.linalg.inv(damped(rows[:, used].T @ rows[:, used] / len(self.rows), 1e-6)) * (4 / count) ** 2
        )
        precision = np.eye(4)
        precision[used, used] = np.linalg.inv(damped(scatter[used, used] * (count + 1) / (count - 4) + room))
        self.setup = replace(self.setup, mean=mean, precision=precision)

    def fit_gains(self) -> None:
        """Scale each camera, since objects look larger from some sides. Projections stay as they are."""
        views, weights = len(self.setup.cameras), self.precisions[:, 2] * self.weights
        ratios = self.residuals[:, 2:] - weighted_median(self.residuals[:, 2:], self.weights)
        excess = np.bincount(self.view, weights * ratios[:, 0], views)
        steps = excess / (np.bincount(self.view, weights, views) + 1 / _GAIN_PRIOR**2)
        gains = np.exp(-np.clip(steps, -_GAIN_STEP, _GAIN_STEP))
        self.setup = replace(self.setup, cameras=self.setup.cameras * gains[:, None, None])

    def fit_cameras(self) -> None:
        """One damped Gauss–Newton step for all cameras at once and for their warp, if there is one.

        The states are eliminated by the Schur complement. Cameras with too few boxes stay as they are.
        """
        setup, config, views = self.setup, self.config, len(self.setup.cameras)
        sightings = np.bincount(self.view, self.weights, views)
        if not (free := sightings >= self.fewest_boxes).any():
            return
        states, precisions = self.states[self.owner], self.precisions * self.weights[:, None]
        jacobians = (self.equations[:, :, :, None] * states[:, None, None]).reshape(-1, 3, 12)
        if setup.warp is not None:
            slopes = (
                self.rows[:, 2:]
                @ states[:, :, None]
                * (self.equations[:, 2:, 2:] ** (-1, -1, 0) * (-1, -1, 1))
            )
            jacobians = np.concatenate([jacobians, self.basis * slopes.transpose(0, 2, 1)], axis=2)
        width, weighted = jacobians.shape[2], jacobians * precisions[:, :, None]
        normal = information(self.equations, precisions)[:, :, :3].reshape(-1, 9)
        own, gradient = np.zeros((views, width, width)), np.zeros((views, width))
        for view in np.flatnonzero(free):
            boxes = np.flatnonzero(self.view == view)
            part = weighted[boxes].reshape(-1, width)
            own[view], gradient[view] = (
                part.T @ jacobians[boxes].reshape(-1, width),
                self.residuals[boxes].ravel() @ part,
            )
            # The states' own uncertainty, without which cameras would stretch to explain the noise.
            extra = normal[boxes].T @ self.covariances[self.owner[boxes]].reshape(-1, 16)
            extra = extra.reshape(3, 3, 4, 4).transpose(0, 2, 1, 3).reshape(12, 12)
            own[view, :12, :12] += extra
            gradient[view, :12] += extra @ setup.cameras[view].ravel()
        # The equations' Jacobian, without which cameras that see every object as infinitely large fit best.
        pull = 3 * self.weights * self.equations[:, 2, 2] / np.maximum(self.residuals[:, 2] + 1, 0.5)
        np.subtract.at(gradient[:, 8:12], self.view, pull[:, None] * states)
        if setup.warp is not None:
            stiffness = np.where(sightings >= config.warped_sightings, config.warp_prior**-2, 1e12)
            own[:, 12:, 12:] += stiffness[:, None, None] * np.eye(width - 12)
            gradient[:, 12:] += stiffness[:, None] * setup.warp.coefficients
            np.subtract.at(
                gradient[:, 12:],
                self.view,
                self.weights[:, None] * setup.warp.stretch(self.points, self.view),
            )
        own, count = damped(own[free]), np.count_nonzero(free)

        coupling = np.zeros((len(self), 4, views, width))
        coupling[self.owner, :, self.view] = self.rows.transpose(0, 2, 1) @ weighted
        coupling = coupling[:, :, free].reshape(len(self), 4, -1)
        carried = self.covariances / self.object_weights[:, None, None] @ coupling
        reduced = -(coupling.reshape(-1, count * width).T @ carried.reshape(-1, count * width))
        reduced.reshape(count, width, count, width)[np.arange(count), :, np.arange(count)] += (
            1 + config.damping[self.pooled]
        ) * own
        steps, units = np.zeros((views, width)), 1 / np.sqrt(np.einsum("vii->vi", own).ravel())
        scaled = np.linalg.solve(reduced * units * units[:, None], gradient[free].ravel() * units)
        steps[free] = (scaled * units).reshape(count, width)

        covariance = (
            np.zeros((views, 12, 12)) if setup.camera_covariance is None else setup.camera_covariance.copy()
        )
        covariance[free] = np.linalg.inv(own[:, :12, :12])
        cameras = setup.cameras - steps[:, :12].reshape(-1, 3, 4)
        self.setup = replace(setup, cameras=cameras, camera_covariance=covariance)
        if setup.warp is not None:
            learned = replace(setup.warp, coefficients=setup.warp.coefficients - steps[:, 12:])
            self.setup = replace(self.setup, warp=learned)
            self.equations = equations(learned.corrected(self.points, self.view, self.basis))

    @cached_property
    def basis(self) -> np.ndarray:
        assert self.setup.warp is not None
        return self.setup.warp.basis(self.points, self.view)

    def fit_parallax(self) -> None:
        """Give plane-to-image cameras their fourth column: parallax is the residuals' first component."""
        views = len(self.setup.cameras)
        table = np.zeros((len(self), views, 2))
        table[self.owner, self.view] = np.clip(self.residuals[:, :2], -0.4, 0.4)
        flat, weights = table.reshape(len(self), -1), self.object_weights / self.object_weights.sum()
        strengths, directions = np.linalg.eigh((flat.T * weights) @ flat)
        cameras = self.setup.cameras.copy()
        cameras[:, :2, 3] = directions[:, -1].reshape(views, 2) * np.sqrt(max(strengths[-1], 1e-6))
        self.setup = replace(self.setup, cameras=cameras * self.setup.known[:, None, None])


def adjusted(
    problem: Problem,
    labels: np.ndarray,
    steps: int,
    free_cameras: bool,
    parallax: bool = True,
    fewest_boxes: float = _FEWEST_BOXES,
) -> Setup:
    """The set-up after ``steps`` rounds of fitting all its parts; unchanged when no object is seen twice."""
    fit = Adjustment(problem, labels, fewest_boxes)
    if not len(fit):
        return problem.setup
    if free_cameras and parallax and fit.setup.planar:
        fit.fit_parallax()
        fit.locate()
    for step in range(steps):
        fit.reweigh()
        if step < 3 or step % 4 == (steps - 1) % 4:  # it costs most, and changes slowly
            fit.fit_noise(free_cameras, each=fit.pooled)
        fit.fit_prior()
        if free_cameras:
            fit.fit_cameras()
            fit.locate()
        else:
            fit.fit_gains()
    return fit.setup


def weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(d,) for the columns of (n, d) ``values``, with (n,) ``weights``."""
    order, columns = values.argsort(axis=0), np.arange(values.shape[1])
    middle = (weights[order].cumsum(axis=0) < weights.sum() / 2).sum(axis=0)
    return values[order[middle, columns], columns]
