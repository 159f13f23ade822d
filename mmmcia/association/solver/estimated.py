"""Geometry from the boxes themselves: incremental structure from motion, the most alike views first."""

from dataclasses import replace

import numpy as np

from mmmcia.association.solver.adjustment import bundle_adjusted
from mmmcia.association.solver.boxes import Boxes
from mmmcia.association.solver.candidates import candidates_for
from mmmcia.association.solver.confidence import camera_trust
from mmmcia.association.solver.geometry import Geometry, NoGeometry, Start
from mmmcia.association.solver.grouping import Grouping, place, wave_size
from mmmcia.association.solver.objects import unplaced
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.registration import register
from mmmcia.association.solver.setup import Setup
from mmmcia.association.solver.shortlist import shortlist
from mmmcia.association.solver.weights import SolverWeights


class EstimatedGeometry(Geometry):
    """Cameras estimated from the scene's own matches. A view that fits none is matched by appearance."""

    def start(self, boxes: Boxes, affinity: np.ndarray | None, weights: SolverWeights) -> Start:
        if affinity is None:  # one scene's boxes alone fit too many cameras
            return NoGeometry().start(boxes, affinity, weights)
        return register_views(boxes, affinity, weights, boxes.config.draws)

    def refine(self, problem: Problem, labels: np.ndarray) -> Setup:
        return bundle_adjusted(problem, labels, problem.boxes.config.adjustment_steps, free_cameras=True)

    def trust(self, grouping: Grouping, evidence: np.ndarray, weights: SolverWeights) -> np.ndarray:
        return camera_trust(grouping, evidence, weights)

    def restart(
        self, problem: Problem, weights: SolverWeights, labels: np.ndarray, attempt: int
    ) -> Start | None:
        if problem.affinity is None:
            return None
        return register_again(problem, weights, labels, problem.boxes.config.draws, attempt)


def register_views(
    boxes: Boxes,
    affinity: np.ndarray | None,
    weights: SolverWeights,
    draws: int,
    attempt: int = 0,
    least_evidence: float | None = None,
) -> Start:
    """Register and place the views one by one, with planar cameras that hold for all scenes.

    Args:
        draws: RANSAC samples for a view's first try.
        attempt: each starts from another view.
        least_evidence: to accept a camera; by default the config's.

    Returns:
        A blank set-up and no labels if no second view registers.
    """
    config, views = boxes.config, len(boxes.optics)
    blank = NoGeometry().start(boxes, affinity, weights)
    if not (likeness := _likeness(boxes, affinity)).any():
        return blank
    strongest = np.sort(likeness, axis=1)[:, -2:].sum(axis=1)
    first = int(np.argsort(-strongest, kind="stable")[attempt % np.count_nonzero(strongest)])
    noise = np.tile(config.planar_noise, (views, 1))
    setup = replace(blank[0], precision=np.diag([1e-8, 1e-8, 1e-8, 1]), noise=noise)
    problem = Problem(boxes, affinity, setup.with_cameras(np.array([first]), np.eye(3)[None]))
    labels = place(problem, weights, unplaced(boxes), problem.has_camera)
    # Clear cases go first. The others get a longer try once more views describe the objects.
    least = config.accepted_evidence if least_evidence is None else least_evidence
    for count, enough in ((draws, config.clear_evidence), (3 * draws, least)):
        if not problem.setup.known.all():
            problem, labels = _extend(problem, weights, labels, likeness, count, enough, attempt)
    return (problem.setup, labels) if problem.setup.known.sum() > 1 else blank


def register_again(
    problem: Problem,
    weights: SolverWeights,
    labels: np.ndarray,
    draws: int,
    attempt: int,
    hints: np.ndarray | None = None,
) -> Start:
    """Search harder for the missing cameras, against the objects of the placed views if there are any."""
    boxes, config = problem.boxes, problem.boxes.config
    if not problem.setup.known.any():
        return register_views(boxes, problem.affinity, weights, draws, attempt)
    setup = replace(problem.setup, noise=np.maximum(problem.setup.noise, config.usual_noise))
    likeness, count = _likeness(boxes, problem.affinity), 2 * attempt * draws
    problem, labels = _extend(
        replace(problem, setup=setup),
        weights,
        labels,
        likeness,
        count,
        config.accepted_evidence,
        attempt,
        hints,
    )
    return problem.setup, labels


def _extend(
    problem: Problem,
    weights: SolverWeights,
    labels: np.ndarray,
    likeness: np.ndarray,
    draws: int,
    least_evidence: float,
    attempt: int,
    hints: np.ndarray | None = None,
) -> tuple[Problem, np.ndarray]:
    """Try once to register and place each view without a camera. The most alike go first."""
    boxes, config, waiting = problem.boxes, problem.boxes.config, ~problem.setup.known
    tight = boxes.counts.shape[1] > 1 and attempt % 3 != 2  # every third attempt allows for rough boxes
    tolerance = config.tight_tolerances if tight else config.loose_tolerances
    random = np.random.default_rng([attempt, draws])
    while waiting.any():
        known, images = problem.setup.known, np.zeros(boxes.counts.shape, bool)
        ranked = np.where(waiting, -likeness[known].sum(axis=0), np.inf).argsort(kind="stable")
        # Where the first attempt has failed, each view gets all the evidence that earlier ones can give.
        size = 1 if attempt else wave_size(problem, int(known.sum()))
        wave = ranked[: min(size, np.count_nonzero(waiting))]
        waiting[wave], images[wave] = False, True
        candidates = candidates_for(problem, labels, images, without_camera=True)
        if (matches := shortlist(problem, candidates, random)) is None:
            continue
        cameras, evidence = register(matches, draws, config, tolerance, random, hints)
        if (found := evidence > least_evidence).any():
            problem = replace(problem, setup=problem.setup.with_cameras(matches.views[found], cameras[found]))
            if not (usable := problem.has_camera.ravel()[candidates.image]).all():
                candidates = candidates[usable.nonzero()[0]]
            labels = place(problem, weights, labels, images & problem.has_camera, candidates)
    return problem, labels


def _likeness(boxes: Boxes, affinity: np.ndarray | None) -> np.ndarray:
    """(V, V) how well the boxes of each two views find a look-alike in the other; zero on the diagonal.

    Without appearance, it is how often the two see something new at the same time.
    """
    views = len(boxes.optics)
    if affinity is None:
        news = np.sqrt(boxes.per_image(boxes.novelty))
        likeness = news @ news.T
    else:
        best = np.maximum(boxes.per_view(np.maximum, affinity)[:, :views], 0)
        likeness = (np.eye(views)[boxes.view].T * boxes.novelty) @ best
    np.fill_diagonal(likeness, 0)
    return likeness + likeness.T
