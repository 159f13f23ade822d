"""Boxes grouped into objects, improved by assigning one view at a time to the objects of the others.

This is block coordinate ascent on a multi-dimensional assignment problem; each step is a linear assignment.
Labels are (N,) arrays that hold the index of the first box of each box's object, or −1 for a box not yet
placed. An object never has two boxes in one view. Every function treats all scenes of a batch at once.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mmmcia.association.solver.boxes import Boxes
from mmmcia.association.solver.candidates import Candidates, Problem, candidates_for
from mmmcia.association.solver.cues import (
    allowed,
    appearance_cues,
    geometry_cues,
    log_likelihood_ratios,
    weighted_sum,
)
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Scene
from mmmcia.utils.blocks import blocks

FORBIDDEN = -1e3  # the score of a pair that cannot match
_PAIRS_AT_ONCE = 2**13  # so that the cues' many temporaries stay in the cache


@dataclass(frozen=True, eq=False)
class Grouping:
    """Labels, with the scores of each box for the candidates of its image."""

    problem: Problem
    labels: np.ndarray  # (N,)
    candidates: Candidates
    scores: np.ndarray  # (C, n) log-odds of joining the object against standing alone
    log_ratios: np.ndarray  # (C, n) from geometry alone; ``FORBIDDEN`` without cameras

    @cached_property
    def pair_boxes(self) -> np.ndarray:
        """(C, n) the box of each pair; −1 for padding."""
        return self.problem.boxes.table[self.candidates.image]

    @cached_property
    def chosen(self) -> np.ndarray:
        """(C, n) the pairs that the labels join."""
        return (self.labels[self.pair_boxes] == self.candidates.label[:, None]) & (self.pair_boxes >= 0)

    @cached_property
    def own_scores(self) -> np.ndarray:
        """(N,) each box's score for its own object; zero for one that stands alone."""
        return self.per_box(self.scores * self.chosen)

    @cached_property
    def sizes(self) -> np.ndarray:
        """(N,) the number of boxes in each box's object."""
        return np.bincount(self.labels + 1)[self.labels + 1]

    def per_box(self, values: np.ndarray) -> np.ndarray:
        """(N,) sums over the candidates of (C, n) ``values``."""
        return np.bincount(self.pair_boxes.ravel() + 1, values.ravel(), len(self.labels) + 1)[1:]


def unplaced(boxes: Boxes) -> np.ndarray:
    return np.full(len(boxes), -1)


def canonical(labels: np.ndarray) -> np.ndarray:
    """Any integers, negative for boxes not placed, as labels. Equal ones must lie in one scene."""
    first = np.full(labels.max(initial=0) + 1, len(labels))
    np.minimum.at(first, labels[labels >= 0], np.flatnonzero(labels >= 0))
    return np.where(labels >= 0, first[np.maximum(labels, 0)], -1)


def true_labels(boxes: Boxes, scenes: Sequence[Scene]) -> np.ndarray:
    """The labels that the identities of the boxes' ``scenes`` give. A box without one stands alone."""
    codes = np.concatenate([np.empty(0, int), *(scene.codes() for scene in scenes)])[boxes.source]
    return canonical(np.unique(boxes.scene * (codes.max(initial=0) + 1) + codes, return_inverse=True)[1])


def scored(
    problem: Problem, weights: SolverWeights, labels: np.ndarray, images: np.ndarray | None = None
) -> Grouping:
    """Score the boxes of the ``images`` (V, S) mask, or of all, against the objects of the other views."""
    boxes = problem.boxes
    candidates = candidates_for(problem, labels, boxes.counts > 0 if images is None else images)
    scores, log_ratios = np.full((2, len(candidates), boxes.table.shape[1]), FORBIDDEN)
    spans = list(blocks(len(candidates), max(_PAIRS_AT_ONCE // scores.shape[1], 1)))
    for span in spans:
        part = candidates if len(spans) == 1 else candidates[span]
        cues, possible = appearance_cues(part), allowed(problem, part)
        located = part.located[:, None] > 0
        if problem.affinity is not None and not located.all():  # with nothing to go by, boxes stay apart
            np.copyto(scores[span], weighted_sum(cues, weights.appearance), where=possible)
        if located.any():
            cues |= geometry_cues(problem, part)
            possible &= located
            np.copyto(scores[span], weighted_sum(cues, weights.geometry), where=possible)
            np.copyto(log_ratios[span], log_likelihood_ratios(cues, boxes.config), where=possible)
    return Grouping(problem, labels, candidates, scores, log_ratios)


def place(problem: Problem, weights: SolverWeights, labels: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Labels with the ``images`` (V, S), at most one a scene, assigned afresh."""
    moving = images.ravel()[problem.boxes.image]
    if not moving.any():
        return labels
    if (labels[~moving] < 0).all():
        return np.where(moving, np.arange(len(labels)), labels)
    targets, _ = _best_assignment(scored(problem, weights, labels, images))
    return _moved(labels, moving, targets)


def place_views(
    problem: Problem, weights: SolverWeights, labels: np.ndarray, views: Iterable[int], images: np.ndarray
) -> np.ndarray:
    """Labels with those of the ``images`` (V, S) that belong to ``views`` assigned in that order."""
    for view in views:
        labels = place(problem, weights, labels, images & (np.arange(len(images)) == view)[:, None])
    return labels


def place_rest(problem: Problem, weights: SolverWeights, labels: np.ndarray) -> np.ndarray:
    """Labels for the boxes that have none.

    Views without a camera start among themselves, since they may be looking at another place.
    """
    boxes, views = problem.boxes, range(len(problem.has_camera))
    waiting = boxes.per_image(labels < 0) > 0
    labels = place_views(problem, weights, labels, views, waiting & problem.has_camera)
    if (waiting := waiting & ~problem.has_camera).any():
        labels = np.maximum(labels, place_views(problem, weights, unplaced(boxes), views, waiting))
    return labels


def settle(
    problem: Problem, weights: SolverWeights, labels: np.ndarray, passes: int | None = None
) -> Grouping:
    """Reassign views and merge parts of objects until nothing changes. Unplaced boxes stay so.

    One pass scores all views at once, and makes those views' changes that touch different objects.
    """
    boxes = problem.boxes
    placed = boxes.per_image(labels >= 0) > 0
    grouping = scored(problem, weights, labels, placed)
    active = np.ones(boxes.counts.shape[1], bool)
    for _ in range(boxes.config.passes if passes is None else passes):
        improved = np.where(active[boxes.scene], _improved(grouping), labels)
        if not (changed := improved != labels).any():
            break
        labels, active = improved, np.bincount(boxes.scene[changed], minlength=len(active)) > 0
        grouping = scored(problem, weights, np.where(active[boxes.scene], labels, -1), placed & active)
    return grouping if active.all() else scored(problem, weights, labels, placed)


def restarted(grouping: Grouping, weights: SolverWeights, scenes: np.ndarray) -> Grouping:
    """The grouping, with those parts of a second one that score more: a fusion move.

    The second starts from the last view, in the ``scenes`` (S,) mask. Two objects whose halves were swapped
    early on stay so under single exchanges, since each box agrees with its own half.
    """
    problem, boxes = grouping.problem, grouping.problem.boxes
    images = (boxes.counts > 0) & scenes
    labels = place_views(problem, weights, unplaced(boxes), reversed(range(len(images))), images)
    own = scenes[boxes.scene]
    if np.array_equal(labels[own], grouping.labels[own]):
        return grouping
    other, index = settle(problem, weights, labels), np.arange(len(boxes))
    links = np.append(grouping.labels, np.where(own, other.labels, index))
    graph = coo_array((np.ones(len(links)), (np.tile(index, 2), links)), shape=(len(boxes),) * 2)
    parts = connected_components(graph, directed=False)[1]
    # By the chain rule, all of an object's boxes but one add their scores.
    first, second = (np.bincount(parts, g.own_scores * (1 - 1 / g.sizes)) for g in (grouping, other))
    better = (second > first + 1e-6)[parts] & own
    return (
        settle(problem, weights, np.where(better, other.labels, grouping.labels))
        if better.any()
        else grouping
    )


def _best_assignment(grouping: Grouping) -> tuple[np.ndarray, np.ndarray]:
    """(N,) each: the label that each box should join, or −1, and its score there."""
    image, costs = grouping.candidates.image, np.minimum(-grouping.scores, 0)
    targets, gains = np.full(len(grouping.labels), -1), np.zeros(len(grouping.labels))
    if not len(image):
        return targets, gains
    starts = [0, *(np.flatnonzero(image[1:] != image[:-1]) + 1).tolist()]
    counts = grouping.problem.boxes.counts.ravel()[image[starts]].tolist()
    spans = zip(starts, [*starts[1:], len(image)], counts, strict=True)
    solved = [linear_sum_assignment(costs[start:end, :count]) for start, end, count in spans]
    rows, columns = map(np.concatenate, zip(*solved, strict=True))
    rows += np.repeat(starts, [len(part) for part, _ in solved])
    kept = costs[rows, columns] < 0
    rows, columns = rows[kept], columns[kept]
    joining = grouping.pair_boxes[rows, columns]
    targets[joining], gains[joining] = grouping.candidates.label[rows], -costs[rows, columns]
    return targets, gains


def _moved(labels: np.ndarray, moving: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Labels with the ``moving`` boxes in their ``targets``, or alone where that is −1."""
    return canonical(
        np.where(moving, np.where(targets < 0, len(labels) + np.arange(len(labels)), targets), labels)
    )


def _improved(grouping: Grouping) -> np.ndarray:
    """Labels after the best chains of exchanges that share no object, and after merging."""
    labels, image = grouping.labels, grouping.problem.boxes.image
    targets, gains = _best_assignment(grouping)
    gains -= grouping.own_scores
    wishing = np.flatnonzero((labels >= 0) & (targets != np.where(grouping.sizes > 1, labels, -1)))
    # In a chain, each box takes the object that the next one leaves.
    moves = list(
        zip(*(x[wishing].tolist() for x in (image, labels, targets, gains)), wishing.tolist(), strict=True)
    )
    leaving = {move[:2]: move for move in moves}
    entered = {(move[0], move[2]) for move in moves}
    chains = []
    for move in sorted(moves, key=lambda move: move[:2] in entered):
        chain, key = [], move[:2]
        while step := leaving.pop(key, None):
            chain.append(step)
            key = step[0], step[2]
        chains.append((sum(step[3] for step in chain), chain))
    moving = np.zeros(len(labels), bool)
    touched: set[int] = set()
    for gain, chain in sorted(chains, key=lambda entry: -entry[0]):
        objects = {label for step in chain for label in step[1:3] if label >= 0}
        if gain > 1e-6 and touched.isdisjoint(objects):
            touched |= objects
            moving[[step[4] for step in chain]] = True
    return _merged(grouping, _moved(labels, moving, targets) if touched else labels, touched)


def _merged(grouping: Grouping, labels: np.ndarray, touched: set[int]) -> np.ndarray:
    """Join two parts of one object, which moving one box at a time can leave apart.

    Every box of one part must score above zero for the other, which has no box in its view.
    """
    vacant = ~grouping.chosen.any(axis=1, keepdims=True)
    rows, columns = np.nonzero((grouping.scores > 0) & vacant)
    offers: dict[tuple[int, int], list[float]] = {}
    own, other = grouping.labels[grouping.pair_boxes[rows, columns]], grouping.candidates.label[rows]
    for *pair, score in zip(
        own.tolist(), other.tolist(), grouping.scores[rows, columns].tolist(), strict=True
    ):
        offers.setdefault((pair[0], pair[1]), []).append(score)
    renamed, busy = np.arange(len(labels)), set(touched)
    for (first, second), scores in sorted(offers.items(), key=lambda entry: -min(entry[1])):
        if len(scores) == grouping.sizes[first] > 1 and busy.isdisjoint((first, second)):
            busy |= {first, second}
            renamed[max(first, second)] = min(first, second)
    return np.where(labels >= 0, renamed[labels], -1)
