"""Log evidence for a camera: how much better it explains its boxes than a model without it does."""

from dataclasses import replace

import numpy as np

from mmmcia.association.solver.candidates import Candidates
from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.cues import allowed, geometry_cues, log_likelihood_ratios
from mmmcia.association.solver.grouping import Grouping


def prior_odds(candidates: Candidates) -> np.ndarray:
    """(n, C) odds, from appearance, that each box shows each located object and not a new one."""
    located = candidates.located > 0
    odds = located / np.maximum(np.bincount(candidates.image, located), 1)[candidates.image]
    if candidates.mean_affinity is None:
        return np.broadcast_to(odds, (len(candidates.boxes.table), len(odds)))
    return odds * np.exp(candidates.mean_affinity)


def evidence_over_appearance(grouping: Grouping) -> np.ndarray:
    """(V, S) log of how much better camera and matches explain each image than appearance alone does."""
    candidates, config = grouping.candidates, grouping.problem.boxes.config
    odds = prior_odds(candidates)
    own_odds, own_ratio = candidates.of_own_object(odds), candidates.of_own_object(grouping.log_ratios)
    gains = np.log1p(own_odds * np.exp(own_ratio)) - np.log1p(candidates.per_box(odds))
    counted = np.where(own_odds > 0, 1, config.unmatched_weight)
    values = np.maximum(gains, 0) + counted * np.minimum(gains + config.appearance_slack, 0)
    return grouping.problem.boxes.per_image(values)


def evidence_over_uniform(grouping: Grouping) -> np.ndarray:
    """(N,) log of how much likelier each box is where the other views' objects fall than anywhere.

    Half of all boxes are expected to show one of those objects. Neither appearance nor the box's own match
    counts. NaN for a box with no located object to compare with.
    """
    return _mixture(grouping.candidates, grouping.log_ratios)


def permuted_evidence(grouping: Grouping) -> np.ndarray:
    """(N,) `evidence_over_uniform` with the objects of a distant scene: what any camera gets by chance.

    This is a permutation test. A crowd or a parked car fits both moments alike, and so proves nothing.
    """
    problem, candidates = grouping.problem, grouping.candidates[grouping.candidates.located.nonzero()[0]]
    images, other = np.sort(candidates.by_image[0]), np.zeros(problem.boxes.counts.size, int)
    views = images // problem.boxes.counts.shape[1]
    for view in np.unique(views):
        own = images[views == view]
        other[own] = np.roll(own, len(own) // 2)
    moved = replace(candidates, image=other[candidates.image], mean_affinity=None, best_affinity=None)
    log_ratios = np.full((len(problem.boxes.table), len(moved)), -np.inf, np.float32)
    for part, pairs in moved.in_blocks():
        values = log_likelihood_ratios(geometry_cues(problem, part), problem.boxes.config)
        np.copyto(log_ratios[pairs], values, where=allowed(part))
    return _mixture(moved, log_ratios)


def _mixture(candidates: Candidates, log_ratios: np.ndarray) -> np.ndarray:
    boxes = candidates.boxes
    objects = np.bincount(candidates.image, candidates.located > 0, boxes.counts.size)[boxes.image]
    mean_ratios = candidates.per_box(np.exp(log_ratios)) / np.maximum(objects, 1)
    return np.where(objects > 0, np.log((1 + mean_ratios) / 2), np.nan)


def weak_views(evidence: np.ndarray, counts: np.ndarray, config: SolverConfig) -> np.ndarray:
    """(V,) the views whose cameras are in doubt: those with little evidence, or all if just one is left."""
    each = evidence / np.maximum(counts, 1)
    weak = (each < max(config.convincing_evidence, config.retry_share * each.max(initial=0))) & (counts > 0)
    return weak | (np.count_nonzero(counts[~weak]) < 2)
