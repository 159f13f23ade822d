"""Solving scenes: alternate between grouping the boxes and fitting the geometry to the groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from mmmcia.association.solver.appearance import affinities, fit_scale, same_object, unlabelled_scale
from mmmcia.association.solver.boxes import Boxes
from mmmcia.association.solver.calibrated import CalibratedGeometry
from mmmcia.association.solver.candidates import candidates_for
from mmmcia.association.solver.confidence import confidence
from mmmcia.association.solver.config import DEFAULT_CONFIG, SolverConfig
from mmmcia.association.solver.estimated import EstimatedGeometry
from mmmcia.association.solver.evidence import evidence_over_appearance, evidence_over_uniform, weak_views
from mmmcia.association.solver.geometry import Geometry
from mmmcia.association.solver.grouping import Grouping, fused_with_restart, place_rest, settle
from mmmcia.association.solver.objects import canonical, unplaced
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import Setup
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Scene
from mmmcia.utils.settings import one_blas_thread

Refine = Callable[[Problem, np.ndarray], Setup]


@dataclass(frozen=True, eq=False)
class Solution:
    """Arrays for the scene's boxes, in the scene's order, and for its objects, by id."""

    #: (boxes,) int from 0; an object has at most one box in a view
    object_ids: np.ndarray
    #: (boxes,) the probability that the box is grouped rightly
    confidence: np.ndarray
    #: (objects, 3) centres in the world frame; None without calibration
    positions: np.ndarray | None
    #: (objects, 2) on the ground; None without a calibrated one or a rig
    map_positions: np.ndarray | None = None
    #: The cameras whose boxes were matched by appearance alone
    without_geometry: tuple[str, ...] = ()


@one_blas_thread
def solve_scene(
    scene: Scene,
    embeddings: np.ndarray | None,
    weights: SolverWeights | None = None,
    geometry: Geometry | None = None,
    config: SolverConfig = DEFAULT_CONFIG,
) -> Solution:
    """Give each physical object one id across all views. No label is read, and order does not matter.

    Args:
        embeddings: (boxes, D), compared by Euclidean distance; None solves by geometry alone.
        weights: without them, the scale of distances is taken from the scene.
        geometry: by default the scene's calibration if every view has one, and estimated cameras otherwise.
    """
    weights = weights or SolverWeights()
    geometry = geometry or (CalibratedGeometry() if scene.calibrated else EstimatedGeometry())
    grouping, evidence = group(geometry.arrange([(scene, embeddings)], config), weights, geometry)
    return solutions(grouping, evidence, weights, geometry, geometry.trust(grouping, evidence, weights))[0]


def solutions(
    grouping: Grouping, evidence: np.ndarray, weights: SolverWeights, geometry: Geometry, trust: np.ndarray
) -> list[Solution]:
    """One for each scene. ``evidence`` (V, S) and ``trust`` are those of each image's camera."""
    problem, boxes, labels = grouping.problem, grouping.problem.boxes, grouping.labels
    firsts, back = np.flatnonzero(labels == np.arange(len(labels))), boxes.source.argsort()
    ids, stated = firsts.searchsorted(labels)[back], confidence(grouping, evidence, weights, trust)[back]
    world, ground = geometry.positions(problem, labels)
    starts, objects = boxes.scene_starts.tolist(), firsts.searchsorted(boxes.scene_starts).tolist()
    lacking = (boxes.occupied & ~problem.has_camera).T.tolist()
    return [
        Solution(
            ids[starts[s] : starts[s + 1]] - objects[s],
            stated[starts[s] : starts[s + 1]],
            None if world is None else world[firsts[objects[s] : objects[s + 1]]],
            None if ground is None else ground[firsts[objects[s] : objects[s + 1]]],
            tuple(camera.name for camera, lacks in zip(boxes.optics, lacking[s], strict=True) if lacks),
        )
        for s in range(len(lacking))
    ]


def group(boxes: Boxes, weights: SolverWeights, geometry: Geometry) -> tuple[Grouping, np.ndarray]:
    """One scene's grouping, and the (V, 1) log evidence for its cameras.

    Views that fit badly are tried again, and cameras that a strong encoder contradicts are set aside.
    """
    config, counts = boxes.config, boxes.counts[:, 0]
    scale, strength = unlabelled_scale(boxes)
    affinity = affinities(boxes, weights.distance_scale or scale)
    setup, labels = geometry.start(boxes, affinity, weights)
    # A weak encoder does not overrule given cameras, and its scale is fitted to their matches.
    overrules = not geometry.given or strength >= config.strong_encoder
    if not overrules and weights.distance_scale is None and setup.known[counts > 0].all():
        affinity = None

    def solved(problem: Problem, labels: np.ndarray) -> tuple[Grouping, np.ndarray]:
        grouping = alternate(problem, weights, labels, geometry.refine, config.rounds)
        if grouping.problem.affinity is affinity:
            return grouping, evidence_over_appearance(grouping)
        # Geometry must not be judged by a scale that it chose.
        return grouping, evidence_over_appearance(_with_affinity(grouping, affinity))

    grouping, evidence = solved(Problem(boxes, affinity, setup), labels)
    failed = np.zeros(len(counts), bool)
    for attempt in range(1, config.attempts + config.further_repairs):
        weak = weak_views(evidence[:, 0], counts, config)
        # A fresh start differs each time, but a repair is worth repeating only while it gains.
        if not weak.any() or (attempt >= config.attempts if weak.all() else np.array_equal(weak, failed)):
            break
        rest = Problem(boxes, affinity, grouping.problem.setup.without(weak))
        kept = canonical(np.where(weak[boxes.view], -1, grouping.labels))
        if (start := geometry.restart(rest, weights, kept, attempt)) is None:
            break
        other = solved(Problem(boxes, affinity, start[0]), start[1])
        failed = weak & (other[1].sum() < evidence.sum() + config.clear_evidence)
        if other[1].sum() > evidence.sum():
            grouping, evidence = other
    while overrules and (contradicted := _contradicted(grouping, evidence[:, 0], geometry.given)).any():
        setup = grouping.problem.setup.without(contradicted)
        grouping, evidence = solved(Problem(boxes, affinity, setup), unplaced(boxes))
    # Where a camera was lost, the others may be wrong too, so prefer appearance if that leaves no doubt.
    has_camera = grouping.problem.has_camera
    if (
        not geometry.given
        and strength >= config.strong_encoder
        and 0 < has_camera.sum() < boxes.occupied.sum()
    ):
        plain = solved(Problem(boxes, affinity, Setup.blank(len(counts), config)), unplaced(boxes))
        if plain[0].margins.min() > config.decided_margin:
            return plain
    return grouping, evidence


def _with_affinity(grouping: Grouping, affinity: np.ndarray | None) -> Grouping:
    """The grouping with its candidates' mean affinities from ``affinity``; their geometry stays as it is."""
    boxes, mean = grouping.problem.boxes, None
    if affinity is not None:
        plain = Problem(boxes, affinity, grouping.problem.setup, set_aside=boxes.occupied)
        mean = candidates_for(plain, grouping.labels, boxes.occupied).mean_affinity
    return replace(grouping, candidates=replace(grouping.candidates, mean_affinity=mean))


def alternate(
    problem: Problem, weights: SolverWeights, labels: np.ndarray, refine: Refine, rounds: int
) -> Grouping:
    """Place the remaining views, then refine the set-up and regroup until no box moves."""
    boxes, config = problem.boxes, problem.boxes.config
    lonely = problem.has_camera & (problem.has_camera.sum(axis=0) < 2) & (boxes.occupied.sum(axis=0) > 1)
    if problem.affinity is not None and lonely.any():
        problem = replace(problem, set_aside=~problem.has_camera | lonely)
    labels, has_cameras = place_rest(problem, weights, labels), problem.has_camera.any()
    for _ in range(rounds):
        if has_cameras:
            affinity = problem.affinity if weights.distance_scale else verified_affinities(problem, labels)
            problem = replace(problem, setup=refine(problem, labels), affinity=affinity)
        grouping = settle(problem, weights, labels)
        if not has_cameras or grouping.margins.min() > config.decided_margin:
            break
        recall = measured_recall(grouping)
        steady = np.abs(recall - (0 if problem.recall is None else problem.recall)).max() < 0.5
        if steady and is_settled(boxes, labels, grouping.labels):
            break
        problem, labels = replace(problem, recall=recall), grouping.labels
    return (
        fused_with_restart(grouping, weights, scenes)
        if (scenes := _doubtful_scenes(grouping)).any()
        else grouping
    )


def _doubtful_scenes(grouping: Grouping) -> np.ndarray:
    """(S,) the scenes in which halves of objects may have been swapped. That takes four cameras.

    Appearance prevents it where cameras are given, and where estimated ones leave few boxes in doubt.
    """
    problem, boxes = grouping.problem, grouping.problem.boxes
    scenes = (problem.has_camera.sum(axis=0) >= 4) & (problem.has_camera == boxes.occupied).all(axis=0)
    if not scenes.any() or (problem.affinity is not None and problem.setup.camera_covariance is None):
        return np.zeros_like(scenes)
    allowed = 0 if problem.affinity is None else boxes.config.restart_share * boxes.counts.sum(axis=0)
    return scenes & (boxes.per_image(grouping.margins < boxes.config.restart_margin).sum(axis=0) > allowed)


def is_settled(boxes: Boxes, before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a round changed so few labels that another would change nothing that matters."""
    share = boxes.config.settled_share[boxes.counts.shape[1] > 1]
    return bool(np.count_nonzero(before != after) <= share * len(boxes))


def measured_recall(grouping: Grouping) -> np.ndarray:
    """(V,) the log-odds, over the usual, that each camera has a box for an object in its sight.

    Where labels box everyone, a poor fit is still a match. Where a detector misses many, it is not.
    """
    boxes, candidates, config = grouping.problem.boxes, grouping.candidates, grouping.problem.boxes.config
    view, views = candidates.image // boxes.counts.shape[1], len(boxes.optics)
    found = np.bincount(view, candidates.in_sight & (candidates.own_box >= 0), views)
    total = np.bincount(view, candidates.in_sight, views) + config.recall_prior_boxes
    odds = logit((found + config.recall_prior_boxes * config.usual_recall) / total) - logit(
        config.usual_recall
    )
    return np.clip(odds, -config.recall_limit, config.recall_limit)


def verified_affinities(problem: Problem, labels: np.ndarray) -> np.ndarray | None:
    """Affinities on the scale of the matches that geometry confirms; the problem's own if it has too few."""
    boxes = problem.boxes
    if boxes.distances is None:
        return None
    scale = fit_scale([boxes], [same_object(boxes, np.where(problem.located, labels, -1))])
    return problem.affinity if scale is None else affinities(boxes, scale)


def _contradicted(grouping: Grouping, evidence: np.ndarray, given: bool) -> np.ndarray:
    """(V,) the views that appearance explains better; failing those, all if none is better than chance.

    A ``given`` camera stays, whatever the encoder says, while its boxes lie where the others put them.
    """
    problem, config = grouping.problem, grouping.problem.boxes.config
    doubtful = problem.has_camera[:, 0]
    if not doubtful.any():
        return doubtful
    fits = problem.boxes.per_image(np.nan_to_num(evidence_over_uniform(grouping)))[:, 0]
    if given:
        doubtful = doubtful & (fits < config.convincing_evidence / 2 * problem.boxes.counts[:, 0])
    against = doubtful & (evidence < config.contradicting_evidence)
    if against.any() or problem.boxes.distances is None:
        return against
    matched = np.count_nonzero(problem.located & (grouping.sizes > 1))
    return doubtful & (evidence.sum() < config.chance_evidence * matched or (not given and fits.sum() <= 0))
