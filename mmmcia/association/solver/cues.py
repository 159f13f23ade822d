"""What speaks for or against each of an image's n boxes showing each of its C candidate objects.

A cue is a named array that broadcasts to (C, n). To add one, return it here and give it a default in
``weights.py``; weights that do not name it count it as zero.
"""

from collections.abc import Mapping

import numpy as np

from mmmcia.association.solver.candidates import Candidates, Problem
from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.setup import hidden_variance

Cues = dict[str, np.ndarray]


def weighted_sum(cues: Cues, weights: Mapping[str, float]) -> np.ndarray:
    """The cues that have no weight, and the weights that have no cue, count as zero."""
    terms = (weights[name] * cue for name, cue in cues.items() if weights.get(name))
    return sum(terms, np.zeros(()))


def appearance_cues(candidates: Candidates) -> Cues:
    cues = {"cut": np.full((), -1.0), "members": np.log(candidates.members)[:, None]}
    if candidates.mean_affinity is not None and candidates.best_affinity is not None:
        cues["mean_affinity"] = candidates.mean_affinity
        cues["best_affinity"] = candidates.best_affinity
        cues["unlike"] = np.minimum(candidates.mean_affinity, 0)
    return cues


def geometry_cues(problem: Problem, candidates: Candidates) -> Cues:
    """How well each box fits each object's prediction. Meaningless for candidates that are not located."""
    setup, config, states = problem.setup, problem.boxes.config, candidates.states
    view = candidates.image // problem.boxes.counts.shape[1]
    cameras = setup.cameras[view]
    seen = (cameras @ states[:, :, None]).transpose(1, 0, 2)  # (3, C, 1)
    spread = cameras @ candidates.covariances @ cameras.transpose(0, 2, 1)
    if setup.camera_covariance is not None:
        blocks = setup.camera_covariance.reshape(-1, 3, 4, 3, 4).transpose(0, 2, 4, 1, 3).reshape(-1, 16, 9)
        spread += ((states[:, :, None] * states[:, None]).reshape(-1, 1, 16) @ blocks[view]).reshape(-1, 3, 3)
    spread = spread.transpose(1, 2, 0)[..., None]  # (3, 3, C, 1)
    x, y, size, *noise, log_room, log_score = problem.measurements[:, candidates.image]

    # The residuals of the box's equations, and their covariance, written out: each term is (C, n).
    dx, dy, ratio, area = seen[0] - x * seen[2], seen[1] - y * seen[2], size * seen[2], size * size
    hidden = hidden_variance(ratio - 1, config) / (1 + area * spread[2, 2] / noise[2])
    xz, yz = spread[0, 2] - x * spread[2, 2], spread[1, 2] - y * spread[2, 2]
    xx = spread[0, 0] - x * (spread[0, 2] + xz) + noise[0] + hidden
    yy = spread[1, 1] - y * (spread[1, 2] + yz) + noise[1] + hidden
    xy = spread[0, 1] - x * spread[1, 2] - y * xz
    determinant = np.maximum(xx * yy - xy * xy, 1e-12)
    pull_x, pull_y = (yy * dx - xy * dy) / determinant, (xx * dy - xy * dx) / determinant
    # Size is judged at the depth that the centre implies.
    ratio -= size * (xz * pull_x + yz * pull_y)
    explained = (yy * xz * xz - 2 * xy * xz * yz + xx * yz * yz) / determinant
    ratio_variance = area * np.maximum(spread[2, 2] - explained, 0) + noise[2]
    log_ratio = np.log(np.maximum(ratio, 0.02))
    wrong_size = -np.log(1 + log_ratio * log_ratio / (config.degrees_of_freedom * ratio_variance))
    smaller = wrong_size * (log_ratio < 0)
    offset = -np.log(1 + np.maximum(dx * pull_x + dy * pull_y, 0) / config.degrees_of_freedom)
    # People are boxed whole even when half hidden, so their misfits count for more than a table's objects'.
    upright = {"upright_offset": offset, "upright_smaller": smaller} if problem.boxes.upright else {}
    return upright | {
        "offset": offset,
        "sharpness": log_room - np.log(determinant) / 2,
        "smaller": smaller,
        "larger": wrong_size - smaller,
        "recall": np.zeros(()) if problem.recall is None else problem.recall[view, None],
        "score": candidates.log_score[:, None] + log_score,
        "missed": -np.log1p(candidates.missed)[:, None],
    }


def log_likelihood_ratios(cues: Cues, config: SolverConfig) -> np.ndarray:
    """(C, n) log of each box's Student density if it shows the object, over that if it lies anywhere."""
    degrees = config.degrees_of_freedom
    size = cues["smaller"] + cues["larger"]
    return (degrees + 2) / 2 * cues["offset"] + cues["sharpness"] + (degrees + 1) / 2 * size


def allowed(problem: Problem, candidates: Candidates) -> np.ndarray:
    """(C, n) the pairs that can match: the box exists, and its class is the object's."""
    boxes = problem.boxes.table[candidates.image]
    if problem.boxes.classes is None or candidates.classes is None:
        return boxes >= 0
    own, theirs = problem.boxes.classes[boxes], candidates.classes[:, None]
    return (boxes >= 0) & ((own == theirs) | (own < 0) | (theirs < 0))
