"""Fitting one set-up to many scenes of the same cameras."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mmmcia.association.solver.adjustment import bundle_adjusted
from mmmcia.association.solver.agreement import Agreement
from mmmcia.association.solver.appearance import affinities, label_affinities, unlabelled_scale
from mmmcia.association.solver.boxes import Boxes, Sample
from mmmcia.association.solver.calibrated import calibrated_setups
from mmmcia.association.solver.estimated import register_again, register_views
from mmmcia.association.solver.evidence import evidence_over_uniform
from mmmcia.association.solver.grouping import Grouping, place_rest, scored, settle
from mmmcia.association.solver.objects import canonical, unplaced
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import Setup
from mmmcia.association.solver.solve import is_settled, verified_affinities
from mmmcia.association.solver.warp import Warp
from mmmcia.association.solver.weights import SolverWeights

_MOST_PAIRS = 20_000_000  # of boxes within scenes, for the memory of their distances
_STEPS = 4  # of bundle adjustment between two groupings
_LABELLED_STEPS = 12


@dataclass(frozen=True, eq=False)
class Fit:
    """A set-up with the grouping that it gives."""

    grouping: Grouping

    @property
    def setup(self) -> Setup:
        return self.grouping.problem.setup

    @cached_property
    def agreement(self) -> Agreement:
        return Agreement.of(self.grouping)


def evenly_sampled(samples: Iterable[Sample], limits: tuple[int, int]) -> list[Sample]:
    """Evenly spaced samples without their pixels, within ``limits`` of scenes and boxes. Reads them once.

    A camera that those miss keeps its first scene as well.
    """
    kept: dict[int, Sample] = {}
    firsts: dict[str, tuple[int, Sample]] = {}
    stride, total, largest = 1, 0, 0
    for index, (scene, embeddings) in enumerate(samples):
        if any(isinstance(view.image, np.ndarray) for view in scene.views):
            scene = replace(scene, views=tuple(replace(view, image=None) for view in scene.views))
        for view in scene.views:
            firsts.setdefault(view.camera, (index, (scene, embeddings)))
        if index % stride == 0:
            kept[index] = scene, embeddings
            total, largest = total + len(scene), max(largest, len(scene))
            if len(kept) > 1 and (
                len(kept) > limits[0] or total > limits[1] or total * largest > _MOST_PAIRS
            ):
                stride *= 2
                kept = {place: sample for place, sample in kept.items() if place % stride == 0}
                total = sum(len(scene) for scene, _ in kept.values())
    seen = {view.camera for scene, _ in kept.values() for view in scene.views}
    kept |= dict(first for name, first in firsts.items() if name not in seen)
    return [kept[index] for index in sorted(kept)]


def evidence_without_refit(problem: Problem, weights: SolverWeights) -> np.ndarray:
    """(N,) `evidence_over_uniform` once each view has been placed: a quick test of a set-up."""
    return evidence_over_uniform(
        scored(problem, weights, place_rest(problem, weights, unplaced(problem.boxes)))
    )


def regrouped(problem: Problem, weights: SolverWeights) -> Fit:
    """The boxes grouped afresh, with the scale of distances fitted to the matches that geometry gives."""
    labels = place_rest(problem, weights, unplaced(problem.boxes))
    problem = replace(problem, affinity=verified_affinities(problem, labels))
    return Fit(settle(problem, weights, labels))


def refitted(
    problem: Problem,
    weights: SolverWeights,
    labels: np.ndarray,
    rounds: int,
    free_cameras: bool = True,
    parallax: bool = True,
) -> Fit:
    """Alternate between bundle adjustment and grouping afresh, which keeps no old mistake."""
    fewest = problem.boxes.config.refitted_sightings if parallax else 4
    adjust = partial(
        bundle_adjusted, steps=_STEPS, free_cameras=free_cameras, parallax=parallax, fewest_boxes=fewest
    )
    settled = False
    for remaining in reversed(range(rounds)):
        problem = replace(problem, setup=replace(adjust(problem, labels), camera_covariance=None))
        if remaining and not settled:
            before = labels
            labels = settle(problem, weights, place_rest(problem, weights, unplaced(problem.boxes)), 2).labels
            settled = is_settled(problem.boxes, before, labels)
    return regrouped(problem, weights)


def from_labels(boxes: Boxes, truth: np.ndarray) -> Setup:
    """The set-up that best explains the (N,) labels ``truth``; blank if no two cameras share enough."""
    weights = SolverWeights()
    setup, _ = register_views(boxes, label_affinities(boxes, truth), weights, boxes.config.draws, 0, -np.inf)
    fits = []
    for stage in ("planar", "parallax", "warp") if setup.known.any() else ():
        setup = replace(setup, warp=Warp.none(boxes.frames)) if stage == "warp" else setup
        setup = bundle_adjusted(Problem(boxes, None, setup), truth, _LABELLED_STEPS, True, stage != "planar")
        fits.append(Fit(scored(Problem(boxes, None, replace(setup, camera_covariance=None)), weights, truth)))
    return _best_after_penalty(fits[1:]).setup if fits else setup


def from_calibration(boxes: Boxes, weights: SolverWeights, rounds: int = 3) -> Fit:
    """The calibration's cameras as they are, with the ground, sizes and noise that the boxes show."""
    fits: list[Fit] = []
    for setup in calibrated_setups(boxes):
        problem = Problem(boxes, None, setup)
        fits.append(refitted(problem, weights, place_rest(problem, weights, unplaced(boxes)), rounds, False))
        if (
            fits[-1].agreement.each(fits[-1].agreement.fit).min(initial=np.inf)
            > boxes.config.convincing_evidence
        ):
            break
    return max(fits, key=lambda fit: fit.agreement.fit.sum())


def search(boxes: Boxes, weights: SolverWeights) -> Fit:
    """The best planar set-up that RANSAC finds in several attempts; its cameras need not hold.

    Attempts go with and without appearance in turn: a weak encoder can lead to a mirrored floor. Cameras
    stay planar, since a fourth column would let two wrongly joined groups of cameras both fit.
    """
    config, best = boxes.config, None
    scale, strength = unlabelled_scale(boxes)
    guide = affinities(boxes, weights.distance_scale or scale)
    for attempt in range(config.pooled_attempts):
        affinity = None if attempt % 2 else guide
        setup, labels = register_views(
            boxes, affinity, weights, config.pooled_draws, attempt if guide is None else attempt // 2
        )
        problem = Problem(boxes, affinity if strength >= config.strong_encoder else None, setup)
        fit = repaired(refitted(problem, weights, labels, 4, parallax=False), weights, attempt + 1)
        again = (
            best is not None and abs(fit.agreement.total - best.agreement.total) < 0.05 * best.agreement.total
        )
        best = fit if best is None or fit.agreement.total > best.agreement.total else best
        if not best.agreement.lags.any() and (again or best.agreement.net.min() > config.clear_agreement):
            break
        if attempt and not best.agreement.net.max() > config.least_agreement / 2:
            break
    assert best is not None
    return best


def repaired(fit: Fit, weights: SolverWeights, attempt: int = 1, hints: np.ndarray | None = None) -> Fit:
    """The fit with its lagging cameras registered again against the others' objects, if that is better."""
    problem, lags = fit.grouping.problem, fit.agreement.lags
    while lags.any() and not lags.all():
        rest = replace(problem, setup=fit.setup.without(lags))
        labels = settle(
            rest, weights, canonical(np.where(lags[rest.boxes.view], -1, fit.grouping.labels))
        ).labels
        rest = replace(rest, setup=bundle_adjusted(rest, labels, _STEPS, free_cameras=False))
        setup, labels = register_again(
            rest, weights, labels, rest.boxes.config.pooled_draws // 2, attempt, hints
        )
        if setup.known.sum() == rest.setup.known.sum():
            break
        other = refitted(replace(rest, setup=setup), weights, labels, 3, parallax=False)
        if other.agreement.total < 1.05 * fit.agreement.total:
            break
        fit, lags = other, other.agreement.lags
    return fit


def best_alternative(fit: Fit, weights: SolverWeights) -> Fit:
    """The best cameras near the fit's or, for those that lag, anywhere."""
    problem, config = fit.grouping.problem, fit.agreement.config
    loose = replace(problem, setup=replace(fit.setup, noise=np.maximum(fit.setup.noise, config.planar_noise)))
    near = refitted(loose, weights, place_rest(loose, weights, unplaced(problem.boxes)), 4, parallax=False)
    fits = [repaired(start, weights, hints=start.setup.cameras[start.setup.known]) for start in (fit, near)]
    if not (best := max(fits, key=lambda other: other.agreement.total)).agreement.lags.all():
        return best
    return max(best, search(problem.boxes, weights), key=lambda other: other.agreement.total)


def with_best_camera_model(fit: Fit, weights: SolverWeights) -> Fit:
    """The fit with free cameras, parallax and a warp, as far as each makes the cameras agree better."""
    fits, boxes = [fit], fit.grouping.problem.boxes
    for warp in (None, Warp.none(boxes.frames)):
        last = fits[-1].grouping
        if (
            warp is not None
            and fit.agreement.sightings.sum(axis=1).max(initial=0) < boxes.config.warped_sightings
        ):
            break
        problem = replace(
            last.problem, setup=replace(last.problem.setup, warp=last.problem.setup.warp or warp)
        )
        fits.append(refitted(problem, weights, last.labels, 3))
    return _best_after_penalty(fits)


def _best_after_penalty(fits: list[Fit]) -> Fit:
    """Of ever more flexible fits, the best once each has paid for what its freedom gains by itself."""
    config = fits[0].agreement.config
    cost = max(
        config.fitted_evidence * fits[0].setup.known.sum() / 2,
        config.flexibility_cost * fits[0].agreement.total,
    )
    return fits[int(np.argmax([fit.agreement.total - index * cost for index, fit in enumerate(fits)]))]
