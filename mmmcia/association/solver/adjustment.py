"""Bundle adjustment: fitting a set-up to grouped boxes, by expectation maximisation with Student residuals.

Objects' states are the hidden variables, and cameras take damped Gauss–Newton steps with the states
eliminated (Triggs et al., "Bundle adjustment: a modern synthesis", 2000).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mmmcia.association.solver.objects import Objects
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import (
    Setup,
    box_matrices,
    damped,
    information,
    residuals,
    robust_precisions,
    state_equations,
)
from mmmcia.association.solver.warp import TERMS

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
        usable = problem.located & (labels >= 0)
        self.objects = Objects(labels, usable & (np.bincount(labels + 1, usable)[labels + 1] > 1))
        used, self.owner = self.objects.boxes, self.objects.owner
        self.view, self.setup, self.config = boxes.view[used], problem.setup, boxes.config
        self.unwarped, self.points = boxes.points.take(used, axis=0), problem.points.take(used, axis=0)
        self.extra_variances, self.fewest_boxes = boxes.extra_variances.take(used, axis=1), fewest_boxes
        # One view may see an object stand still while it walks in another.
        self.object_weights = np.maximum.reduceat(boxes.novelty[used], self.objects.starts)
        self.weights = self.object_weights[self.owner]
        self.sightings = np.bincount(self.view, self.weights, len(boxes.optics))
        self.pooled = boxes.counts.shape[1] > 1
        self.least_noise = self.config.least_pooled_noise if self.pooled else self.config.noise_range[0]
        self.equations = problem.equations.take(used, axis=2)
        self.precisions = 1 / problem.variances.take(used, axis=1)
        self.locate()

    def __len__(self) -> int:
        """The number of objects."""
        return len(self.objects)

    def locate(self) -> None:
        """Estimate the objects' states from the weighted boxes."""
        summed = self.objects.sum(information(self.equations, self.precisions))
        self.states, self.covariances = self.setup.states(summed)
        self.residuals = residuals(self.equations, self.states.take(self.owner, axis=1))

    def reweigh(self) -> None:
        """Weigh each box by how well it agreed with its object, and locate the objects again."""
        variances = np.square(self.setup.noise.T).take(self.view, axis=1) + self.extra_variances
        self.precisions = robust_precisions(self.residuals, variances, self.config)
        self.locate()

    def _adopt(self, setup: Setup) -> None:
        """Take a set-up with other cameras."""
        self.setup, self.equations = setup, state_equations(setup.cameras, self.view, self.points)

    def fit_noise(self, free_cameras: bool, prior: np.ndarray | None = None, each: bool = False) -> None:
        """The residuals' median size, allowing for what the fitted states and cameras have absorbed.

        It is drawn towards the (V, 3) ``prior``, by default the usual noise, and is measured for ``each``
        camera or for all together.
        """
        config, rows = self.config, self.equations[:, :4]
        carried = np.einsum("ain,ijn->ajn", rows, self.covariances.take(self.owner, axis=2))
        left = np.maximum(1 - np.einsum("ajn,ajn->an", carried, rows) * self.precisions, 0.02)
        if free_cameras:
            left *= np.maximum(1 - 3 / self.sightings[self.view], 0.1)
        errors = _MEDIAN_TO_SCALE * np.abs(self.residuals) / np.sqrt(left)
        prior = np.full(self.setup.noise.shape, config.usual_noise) if prior is None else prior

        def drawn(towards: np.ndarray, own: np.ndarray | slice, strength: float) -> np.ndarray:
            weights = self.weights[own]
            factor = weighted_median(errors[:, own] / towards.T.take(self.view[own], axis=1), weights)
            measured, share = (
                np.minimum(np.maximum(factor * towards, self.least_noise), config.noise_range[1]),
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
        mean = self.states @ weights
        offsets = self.states - mean[:, None]
        scatter = (offsets * weights) @ offsets.T + self.covariances @ weights
        # Few objects lie near some plane by chance, so widen the scatter by some object sizes.
        used = slice(3 if self.setup.planar else 4)
        rows = self.equations[:, used]
        object_size = np.linalg.inv(
            damped((rows @ rows.transpose(0, 2, 1)).sum(axis=0) / len(self.view), 1e-6)
        )
        room = object_size * (4 / count) ** 2
        precision = np.eye(4)
        precision[used, used] = np.linalg.inv(damped(scatter[used, used] * (count + 1) / (count - 4) + room))
        self.setup = replace(self.setup, mean=mean, precision=precision)

    def fit_gains(self) -> None:
        """Scale each camera, since objects look larger from some sides. Projections stay as they are."""
        views, weights = len(self.setup.cameras), self.precisions[2] * self.weights
        ratios = self.residuals[2] - weighted_median(self.residuals[2:], self.weights)
        excess = np.bincount(self.view, weights * ratios, views)
        steps = excess / (np.bincount(self.view, weights, views) + 1 / _GAIN_PRIOR**2)
        gains = np.exp(-np.clip(steps, -_GAIN_STEP, _GAIN_STEP))
        self._adopt(replace(self.setup, cameras=self.setup.cameras * gains[:, None, None]))

    def fit_cameras(self) -> None:
        """One damped Gauss–Newton step for all cameras at once and for their warp, if there is one.

        The states are eliminated by the Schur complement. Cameras with too few boxes stay as they are.
        """
        setup, views = self.setup, len(self.setup.cameras)
        if not (free := self.sightings >= self.fewest_boxes).any():
            return
        own, gradient, coupling = self._camera_equations()
        if not free.all():
            own, gradient, coupling = own[free], gradient[free], coupling[:, :, free]
        own, (count, width) = damped(own), gradient.shape

        coupling = coupling.reshape(len(self), 4, -1)
        carried = np.ascontiguousarray((-self.covariances / self.object_weights).T) @ coupling
        reduced = coupling.reshape(-1, count * width).T @ carried.reshape(-1, count * width)
        diagonal_blocks = np.einsum("vivj->vij", reduced.reshape(count, width, count, width))
        diagonal_blocks += (1 + self.config.damping[self.pooled]) * own
        steps, units = np.zeros((views, width)), 1 / np.sqrt(np.einsum("vii->vi", own).ravel())
        reduced *= units[:, None]  # rows of one scale, so that pivots are chosen well
        steps[free] = np.linalg.solve(reduced, gradient.ravel() * units).reshape(count, width)

        covariance = (
            np.zeros((views, 12, 12)) if setup.camera_covariance is None else setup.camera_covariance.copy()
        )
        covariance[free] = np.linalg.inv(own[:, :12, :12])
        cameras, warp = setup.cameras - steps[:, :12].reshape(-1, 3, 4), setup.warp
        if warp is not None:
            warp = replace(warp, coefficients=warp.coefficients - steps[:, 12:])
            self.points = warp.corrected(self.unwarped, self.view, self.basis)
        self._adopt(replace(setup, cameras=cameras, camera_covariance=covariance, warp=warp))

    def _camera_equations(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cost's curvature (V, w, w) and gradient (V, w) in each camera's 12 entries and its warp's.

        Third comes its mixed curvature (K, 4, V, w), in each object's state and each camera.
        """
        setup, config, views, count = self.setup, self.config, len(self.setup.cameras), len(self)

        def by_view(values: np.ndarray) -> np.ndarray:
            """(n, …) to (V, K, …), with zeros where a view does not have the object."""
            table = np.zeros((views, count, *values.shape[1:]))
            table[self.view, self.owner] = values
            return table

        # The Jacobian in P is A ⊗ Y, so all its products split into a box's part and an object's.
        matrices, precisions = box_matrices(self.points), (self.precisions * self.weights).T
        weighted = matrices.transpose(0, 2, 1) * precisions[:, None]
        normal, pull = by_view(weighted @ matrices), np.einsum("nab,bn->na", weighted, self.residuals)
        # The equations' Jacobian, without which cameras that see every object as infinitely large fit best.
        pull[:, 2] -= 3 * self.weights * self.points[:, 2] / np.maximum(self.residuals[2] + 1, 0.5)
        # The states' covariances count too, without which cameras would stretch to explain the noise.
        moments = np.stack([self.covariances, self.states[:, None] * self.states]).reshape(32, count)
        products = (moments @ normal.reshape(views, count, 9)).reshape(views, 2, 4, 4, 3, 3)
        uncertain, certain = products.transpose(1, 0, 4, 2, 5, 3).reshape(2, views, 12, 12)
        gradient = (self.states @ by_view(pull)).transpose(0, 2, 1).reshape(views, 12)
        gradient += (uncertain @ setup.cameras.reshape(views, 12, 1))[:, :, 0]
        mixed = (
            (normal.reshape(views, -1, 3) @ setup.cameras).reshape(views, count, 3, 4).transpose(1, 3, 0, 2)
        )
        coupling = (mixed.reshape(count, -1, 1) * self.states.T[:, None]).reshape(count, 4, views, 12)
        if setup.warp is None:
            return certain + uncertain, gradient, coupling

        depths = (self.residuals[2] + 1) / self.points[:, 2]
        jacobians = self.basis * np.column_stack([-depths, -depths, self.residuals[2] + 1])[:, :, None]
        table, scaled = by_view(jacobians), by_view(jacobians * precisions[:, :, None])
        table, scaled = (x.reshape(views, 3 * count, -1) for x in (table, scaled))
        stiffness = np.where(self.sightings >= config.warped_sightings, config.warp_prior**-2, 1e12)
        curvature = scaled.transpose(0, 2, 1) @ table + stiffness[:, None, None] * np.eye(TERMS)
        slopes = np.einsum("nat,an->nt", jacobians, self.residuals * precisions.T)
        slopes -= self.weights[:, None] * setup.warp.stretch(self.unwarped, self.view)
        warp_gradient = by_view(slopes).sum(axis=1) + stiffness[:, None] * setup.warp.coefficients
        shared = by_view(weighted @ jacobians)  # (V, K, 3, TERMS)
        between = (self.states @ shared.reshape(views, count, -1)).reshape(views, 4, 3, TERMS)
        between = between.transpose(0, 2, 1, 3).reshape(views, 12, TERMS)
        warp_coupling = (setup.cameras.transpose(0, 2, 1)[:, None] @ shared).transpose(1, 2, 0, 3)
        return (
            np.block([[certain + uncertain, between], [between.transpose(0, 2, 1), curvature]]),
            np.hstack([gradient, warp_gradient]),
            np.concatenate([coupling, warp_coupling], axis=3),
        )

    @cached_property
    def basis(self) -> np.ndarray:
        assert self.setup.warp is not None
        return self.setup.warp.basis(self.unwarped, self.view)

    def fit_parallax(self) -> None:
        """Give plane-to-image cameras their fourth column: parallax is the residuals' first component."""
        views = len(self.setup.cameras)
        table = np.zeros((len(self), views, 2))
        table[self.owner, self.view] = self.residuals[:2].clip(-0.4, 0.4).T
        flat, weights = table.reshape(len(self), -1), self.object_weights / self.object_weights.sum()
        strengths, directions = np.linalg.eigh((flat.T * weights) @ flat)
        cameras = self.setup.cameras.copy()
        cameras[:, :2, 3] = directions[:, -1].reshape(views, 2) * np.sqrt(max(strengths[-1], 1e-6))
        self._adopt(replace(self.setup, cameras=cameras * self.setup.known[:, None, None]))


def bundle_adjusted(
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
            if step < steps - 1:
                fit.locate()
        else:
            fit.fit_gains()
    return fit.setup


def weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(d,) for the rows of (d, n) ``values``, with (n,) ``weights``."""
    order, rows = values.argsort(axis=1), np.arange(len(values))
    middle = (weights[order].cumsum(axis=1) < weights.sum() / 2).sum(axis=1)
    return values[rows, order[rows, middle]]
