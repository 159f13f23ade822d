"""Boxes grouped into objects, improved by assigning one view at a time to the objects of the others.

This is block coordinate ascent on a multi-dimensional assignment problem; each step is a linear assignment.
Labels are as in ``objects.py``. Every function treats all scenes of a batch at once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mmmcia.association.solver.boxes import Boxes
from mmmcia.association.solver.candidates import Candidates, candidates_for, pick
from mmmcia.association.solver.cues import (
    allowed,
    appearance_cues,
    geometry_cues,
    log_likelihood_ratios,
    weighted_sum,
)
from mmmcia.association.solver.objects import canonical, unplaced
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.weights import SolverWeights

FORBIDDEN = -1e3  # the score of a pair that cannot match


@dataclass(frozen=True, eq=False)
class Grouping:
    """Labels, with the scores of each box for the candidates of its image."""

    problem: Problem
    labels: np.ndarray  # (N,)
    candidates: Candidates
    scores: np.ndarray  # (n, C) log-odds of joining the object against standing alone
    log_ratios: np.ndarray  # (n, C) from geometry alone; ``FORBIDDEN`` without cameras

    @cached_property
    def own_scores(self) -> np.ndarray:
        """(N,) each box's score for its own object; zero for one that stands alone."""
        return self.candidates.of_own_object(self.scores)

    @cached_property
    def sizes(self) -> np.ndarray:
        """(N,) the number of boxes in each box's object."""
        return np.bincount(self.labels + 1)[self.labels + 1]

    @property
    def shares(self) -> np.ndarray:
        """(N,) each box's part of the grouping's score: by the chain rule, one box an object adds none."""
        return self.own_scores * (1 - 1 / self.sizes)

    @cached_property
    def margins(self) -> np.ndarray:
        """(N,) log-odds of each box's place against all single exchanges, and against standing alone."""
        certain = self.problem.boxes.config.certain_margin
        own, lost, regained = exchange_losses(self.candidates, self.scores)
        rivals = np.exp((np.maximum(regained, 0) - lost).clip(-50, certain))
        rivals[self.candidates.joined] = 0
        alone = np.exp(-own.clip(-certain, 50)) * (self.sizes > 1)
        return -np.log(self.candidates.per_box(rivals) + alone + np.exp(-certain))


def exchange_losses(candidates: Candidates, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms of each small change to the grouping, from (n, C) scores or one cue's ``values``.

    A box moves to a candidate, whose box takes its old place or stands alone. Returns three arrays: (N,) the
    box's present value, and (n, C) what is lost before the displaced box is placed, and what that regains.
    """
    width, count = values.shape
    (rows, columns), pair_boxes = candidates.joined, candidates.pair_boxes
    padded = np.zeros((width + 1, count + 1), values.dtype)  # last come "no box" and "no object"
    padded[:width, :count] = values
    own, held = np.zeros(len(candidates.boxes) + 1, values.dtype), np.zeros(count, values.dtype)
    own_column, held_row = np.full(len(own), count), np.full(count, width)
    members = candidates.own_box[columns]
    own_column[members], held_row[columns] = columns, rows
    own[members] = held[columns] = values[rows, columns]
    regained = padded.take(held_row * (count + 1) + own_column.take(pair_boxes))
    return own[:-1], own.take(pair_boxes) + held - values, regained


def scored(
    problem: Problem, weights: SolverWeights, labels: np.ndarray, images: np.ndarray | None = None
) -> Grouping:
    """Score the boxes of the ``images`` (V, S) mask, or of all, against the objects of the other views."""
    candidates = candidates_for(problem, labels, problem.boxes.occupied if images is None else images)
    return Grouping(problem, labels, candidates, *_scores(problem, weights, candidates))


def _scores(problem: Problem, weights: SolverWeights, candidates: Candidates) -> np.ndarray:
    """(2, n, C) float32: a grouping's ``scores`` and ``log_ratios``."""
    boxes = problem.boxes
    both = np.full((2, len(boxes.table), len(candidates)), FORBIDDEN, np.float32)
    for part, pairs in candidates.in_blocks():
        scores, log_ratios = both[0][pairs], both[1][pairs]
        cues, possible, located = appearance_cues(part), allowed(part), np.count_nonzero(part.located)
        if problem.affinity is not None and located < len(part):  # with nothing to go by, boxes stay apart
            np.copyto(scores, weighted_sum(cues, weights.appearance), where=possible)
        if located:
            cues |= geometry_cues(problem, part)
            possible &= part.located > 0
            np.copyto(scores, weighted_sum(cues, weights.geometry), where=possible)
            np.copyto(log_ratios, log_likelihood_ratios(cues, boxes.config), where=possible)
    return both


def place(
    problem: Problem,
    weights: SolverWeights,
    labels: np.ndarray,
    images: np.ndarray,
    candidates: Candidates | None = None,
) -> np.ndarray:
    """Labels with the ``images`` (V, S) assigned afresh. Their ``candidates`` are found if not given."""
    moving = images.ravel()[problem.boxes.image]
    if not moving.any():
        return labels
    if labels.max() < 0:
        return np.where(moving, np.arange(len(labels)), labels)
    if candidates is None:
        candidates = candidates_for(problem, labels, images)
    targets, _ = _best_assignment(candidates, _scores(problem, weights, candidates)[0])
    return _moved(labels, moving, targets)


def wave_size(problem: Problem, placed: int) -> int:
    """How many views to place together, once ``placed`` views describe the objects.

    A step on one scene costs much the same for any number of views. On many scenes it does not, and
    without cameras each view needs all the evidence that earlier ones can give.
    """
    boxes = problem.boxes
    if boxes.counts.shape[1] > 1 or not problem.has_camera.any():
        return 1
    return next((end - placed for end in accumulate(boxes.config.waves) if end > placed), len(boxes.optics))


def place_views(
    problem: Problem, weights: SolverWeights, labels: np.ndarray, views: Iterable[int], images: np.ndarray
) -> np.ndarray:
    """Labels with those of the ``images`` (V, S) that belong to ``views`` assigned in that order."""
    wanted = set(np.flatnonzero(images.any(axis=1)).tolist())
    waiting, placed = [view for view in views if view in wanted], 0
    while placed < len(waiting):
        wave = waiting[placed : placed + wave_size(problem, placed)]
        chosen = np.zeros(images.shape, bool)
        chosen[wave] = images[wave]
        labels, placed = place(problem, weights, labels, chosen), placed + len(wave)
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

    One pass scores all views at once, and makes those views' changes that share no small object.
    """
    boxes = problem.boxes
    placed = boxes.per_image(labels >= 0) > 0
    grouping = scored(problem, weights, labels, placed)
    before, finished = grouping, []
    for _ in range(boxes.config.passes if passes is None else passes):
        improved = _improved(grouping)
        active = _differ(boxes, improved, grouping.labels)
        if before is not grouping and (cycling := active & ~_differ(boxes, improved, before.labels)).any():
            # Scores depend on the grouping, so two can each prefer the other. End on the better one.
            now, then = (np.bincount(boxes.scene, g.shares, len(active)) for g in (grouping, before))
            active &= ~cycling | (then > now)
        if not active.any():
            break
        if (done := ~active[boxes.scene[grouping.candidates.label]]).any():
            finished.append(_part(grouping, done.nonzero()[0]))
        own = active[boxes.scene]
        before, labels = grouping, np.where(own, improved, labels)
        grouping = scored(problem, weights, np.where(own, labels, -1), placed & active)
    if np.array_equal(grouping.labels, labels):
        return grouping
    parts = [*finished, grouping]
    return Grouping(
        problem,
        labels,
        Candidates.concatenate([part.candidates for part in parts]),
        np.hstack([part.scores for part in parts]),
        np.hstack([part.log_ratios for part in parts]),
    )


def _differ(boxes: Boxes, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(S,) the scenes in which two arrays of labels differ."""
    return np.bincount(boxes.scene[first != second], minlength=boxes.counts.shape[1]) > 0


def _part(grouping: Grouping, index: np.ndarray) -> Grouping:
    """The grouping with only the candidates ``index``."""
    scores, log_ratios = pick(grouping.scores, index), pick(grouping.log_ratios, index)
    return Grouping(grouping.problem, grouping.labels, grouping.candidates[index], scores, log_ratios)


def fused_with_restart(grouping: Grouping, weights: SolverWeights, scenes: np.ndarray) -> Grouping:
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
    first, second = (np.bincount(parts, g.shares) for g in (grouping, other))
    better = (second > first + 1e-6)[parts] & own
    return (
        settle(problem, weights, np.where(better, other.labels, grouping.labels))
        if better.any()
        else grouping
    )


def _best_assignment(candidates: Candidates, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N,) each: the label that each box should join, or −1, and its score there."""
    boxes = candidates.boxes
    targets, gains = np.full(len(boxes), -1), np.zeros(len(boxes))
    if not len(candidates):
        return targets, gains
    (images, starts, counts), costs = candidates.by_image, np.minimum(-scores, 0, dtype=float)
    spans = zip(boxes.counts.ravel()[images].tolist(), starts.tolist(), counts.tolist(), strict=True)
    solved = [linear_sum_assignment(costs[:rows, start : start + count]) for rows, start, count in spans]
    rows, columns = map(np.concatenate, zip(*solved, strict=True))
    columns += starts.repeat([len(part) for part, _ in solved])
    joining, chosen = boxes.table[0, candidates.image[columns]] + rows, -costs[rows, columns]
    targets[joining], gains[joining] = np.where(chosen > 0, candidates.label[columns], -1), chosen
    return targets, gains


def _moved(labels: np.ndarray, moving: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Labels with the ``moving`` boxes in their ``targets``, or alone where that is −1."""
    return canonical(
        np.where(moving, np.where(targets < 0, len(labels) + np.arange(len(labels)), targets), labels)
    )


def _improved(grouping: Grouping) -> np.ndarray:
    """Labels after the best chains of exchanges that share no small object, and after merging."""
    labels, image = grouping.labels, grouping.problem.boxes.image
    targets, gains = _best_assignment(grouping.candidates, grouping.scores)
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
    large = grouping.problem.located & (grouping.sizes >= grouping.problem.boxes.config.steady_members)
    steady = set(labels[large].tolist())  # one box more or less hardly moves their predictions
    for gain, chain in sorted(chains, key=lambda entry: -entry[0]):
        objects = {label for step in chain for label in step[1:3] if label >= 0}
        if gain > 1e-6 and touched.isdisjoint(objects - steady):
            touched |= objects
            moving[[step[4] for step in chain]] = True
    return _merged(grouping, _moved(labels, moving, targets) if touched else labels, touched)


def _merged(grouping: Grouping, labels: np.ndarray, touched: set[int]) -> np.ndarray:
    """Join two parts of one object, which moving one box at a time can leave apart.

    Every box of one part must score above zero for the other, which has no box in its view.
    """
    candidates = grouping.candidates
    vacant = (candidates.own_box < 0).nonzero()[0]
    rows, columns = (grouping.scores.take(vacant, axis=1) > 0).nonzero()
    columns = vacant[columns]
    box = candidates.boxes.table[0, candidates.image[columns]] + rows
    if not (grouped := grouping.sizes[box] > 1).any():
        return labels
    offers: dict[tuple[int, int], list[float]] = {}
    values = grouping.labels[box], candidates.label[columns], grouping.scores[rows, columns]
    for own, other, score in zip(*(x[grouped].tolist() for x in values), strict=True):
        offers.setdefault((own, other), []).append(score)
    renamed, busy = np.arange(len(labels)), set(touched)
    for (first, second), scores in sorted(offers.items(), key=lambda entry: -min(entry[1])):
        if len(scores) == grouping.sizes[first] and busy.isdisjoint((first, second)):
            busy |= {first, second}
            renamed[max(first, second)] = min(first, second)
    return np.where(labels >= 0, renamed[labels], -1)
