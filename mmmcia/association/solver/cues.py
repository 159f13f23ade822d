"""What speaks for or against each of an image's n boxes showing each of its C candidate objects.

A cue is a named array that broadcasts to (n, C). To add one, return it here and give it a default in
``weights.py``; weights that do not name it count it as zero.
"""

from collections.abc import Mapping

import numpy as np

from mmmcia.association.solver.candidates import Candidates
from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import hidden_variance

Cues = dict[str, np.ndarray]


def weighted_sum(cues: Cues, weights: Mapping[str, float]) -> np.ndarray:
    """The cues that have no weight, and the weights that have no cue, count as zero."""
    total: np.ndarray = np.zeros((), np.float32)
    for name, cue in cues.items():
        if weight := weights.get(name):
            total = total + (cue if weight == 1 else weight * cue)
    return total


def appearance_cues(candidates: Candidates) -> Cues:
    """How much each box looks like each object, with the threshold ("cut") and the object's size."""
    cues = {"cut": np.full(1, -1, np.float32), "members": np.log(candidates.members, dtype=np.float32)}
    if candidates.mean_affinity is not None and candidates.best_affinity is not None:
        cues["mean_affinity"] = candidates.mean_affinity
        cues["best_affinity"] = candidates.best_affinity
        cues["unlike"] = np.minimum(candidates.mean_affinity, 0)
    return cues


def geometry_cues(problem: Problem, candidates: Candidates) -> Cues:
    """How well each box fits each object's prediction. Meaningless for candidates that are not located."""
    boxes, degrees = problem.boxes, problem.boxes.config.degrees_of_freedom
    view = candidates.image // boxes.counts.shape[1]
    mean_x, mean_y, depth, depth_variance, pivot_x, pivot_y, xx, xy, yy = _predictions(
        problem, candidates, view
    )
    x, y, size, noise_x, noise_y, noise_size, log_sparsity = candidates.of_image(problem.measurements)

    # The residuals of the box's equations, and the centre's covariance if the depth were known.
    dx, dy, area = mean_x - x * depth, mean_y - y * depth, size * size
    hidden = hidden_variance(size * depth - 1, boxes.config) / (1 + area * depth_variance / noise_size)
    xx, yy = xx + noise_x + hidden, yy + noise_y + hidden
    # An error in depth moves the residuals along (u, v). Make y independent of x by taking x's share out.
    u, v, slope = x - pivot_x, y - pivot_y, xy / xx
    v, dy, yy = v - slope * u, dy - slope * dx, np.maximum(yy - slope * xy, noise_y)
    weighted_u, weighted_v = u / xx, v / yy
    # The depth that the centre implies, by a Kalman update. Size is judged at that depth.
    widening = 1 + depth_variance * (u * weighted_u + v * weighted_v)
    left_variance, pull = depth_variance / widening, dx * weighted_u + dy * weighted_v
    shift = left_variance * pull
    squared_distance = np.abs(dx * dx / xx + dy * dy / yy - shift * pull)
    log_ratio = np.log(np.maximum(size * (depth + shift), 0.02))

    wrong_size = -np.log(1 + log_ratio * log_ratio / (degrees * (area * left_variance + noise_size)))
    smaller = wrong_size * (log_ratio < 0)
    cues = {
        "offset": -np.log(1 + squared_distance / degrees),
        "sharpness": log_sparsity - np.log(xx * yy * widening) / 2,
        "smaller": smaller,
        "larger": wrong_size - smaller,
        "missed": -np.log1p(candidates.missed, dtype=np.float32),
    }
    if boxes.upright:  # people are boxed whole even when half hidden, so their misfits count for more
        cues |= {"upright_offset": cues["offset"], "upright_smaller": smaller}
    if problem.recall is not None:
        cues["recall"] = problem.recall.astype(np.float32)[view]
    if candidates.log_score is not None:
        cues["score"] = candidates.log_score + boxes.log_scores.astype(np.float32)[candidates.pair_boxes]
    return cues


def _predictions(problem: Problem, candidates: Candidates, view: np.ndarray) -> np.ndarray:
    """(9, C) float32: the Gaussian of each P·Y, whose last entry is called its depth here.

    The rows are its mean (3), the depth's variance, the slopes of x and y on the depth (2), and their
    covariance at a given depth (xx, xy, yy). In this form nothing cancels, so float32 is enough.
    """
    setup, states = problem.setup, candidates.states
    cameras = setup.cameras.transpose(1, 2, 0).take(view, axis=2)
    covariance = np.einsum(
        "ajc,bjc->abc", np.einsum("aic,ijc->ajc", cameras, candidates.covariances), cameras
    )
    if setup.camera_covariance is not None:
        blocks = setup.camera_covariance.reshape(-1, 3, 4, 3, 4).transpose(0, 2, 4, 1, 3).reshape(-1, 16, 9)
        squares = (states[:, None] * states).reshape(16, -1).T
        covariance += (squares[:, None] @ blocks.take(view, axis=0)).T.reshape(3, 3, -1)
    result = np.empty((9, len(view)), np.float32)
    slopes = covariance[2, :2] / (covariance[2, 2] + 1e-30)
    given_depth = covariance[:2, :2] - slopes[:, None] * covariance[2, :2]
    result[:3], result[3], result[4:6] = np.einsum("aic,ic->ac", cameras, states), covariance[2, 2], slopes
    result[6:8], result[8] = given_depth[0], given_depth[1, 1]
    return result


def log_likelihood_ratios(cues: Cues, config: SolverConfig) -> np.ndarray:
    """(n, C) log of each box's Student density if it shows the object, over that if it lies anywhere."""
    degrees = config.degrees_of_freedom
    size = cues["smaller"] + cues["larger"]
    return (degrees + 2) / 2 * cues["offset"] + cues["sharpness"] + (degrees + 1) / 2 * size


def allowed(candidates: Candidates) -> np.ndarray:
    """(n, C) the pairs that can match: the box exists, and its class is the object's."""
    boxes, theirs = candidates.boxes, candidates.classes
    exists = np.arange(len(boxes.table))[: candidates.rows, None] < boxes.counts.ravel()[candidates.image]
    if boxes.classes is None or theirs is None:
        return exists
    own = boxes.classes[candidates.pair_boxes]
    return exists & ((own == theirs) | (own < 0) | (theirs < 0))
