"""How well a camera explains its boxes, as log-likelihood ratios against three rivals."""

from dataclasses import replace

import numpy as np

from mmmcia.association.solver.candidates import Candidates
from mmmcia.association.solver.cues import allowed, geometry_cues, log_likelihood_ratios
from mmmcia.association.solver.grouping import Grouping
from mmmcia.utils.blocks import blocks

_PAIRS_AT_ONCE = 2**14


def prior_odds(candidates: Candidates) -> np.ndarray:
    """(C, n) or (C, 1) odds, from appearance, that each box shows each located object and not a new one."""
    located = candidates.located > 0
    odds = (located / np.maximum(np.bincount(candidates.image, located), 1)[candidates.image])[:, None]
    return odds if candidates.mean_affinity is None else odds * np.exp(candidates.mean_affinity)


def against_appearance(grouping: Grouping) -> np.ndarray:
    """(V, S) log of how much better camera and matches explain each image than appearance alone does."""
    config, odds = grouping.problem.boxes.config, prior_odds(grouping.candidates)
    chosen = grouping.chosen & (grouping.candidates.located > 0)[:, None]
    before = grouping.per_box(np.broadcast_to(odds, chosen.shape))
    gains = np.log1p(grouping.per_box(odds * np.exp(grouping.log_ratios) * chosen)) - np.log1p(before)
    blame = np.where(grouping.per_box(chosen) > 0, 1, config.unmatched_blame)
    values = np.maximum(gains, 0) + blame * np.minimum(gains + config.appearance_slack, 0)
    return grouping.problem.boxes.per_image(values)


def against_anywhere(grouping: Grouping) -> np.ndarray:
    """(N,) log of how much likelier each box is where the other views' objects fall than anywhere.

    Half of all boxes are expected to show one of those objects. Neither appearance nor the box's own match
    counts. NaN for a box with no located object to compare with.
    """
    return _mixture(grouping, grouping.candidates, grouping.log_ratios)


def at_another_moment(grouping: Grouping) -> np.ndarray:
    """(N,) `against_anywhere` with the objects of a distant scene: what any camera gets by chance.

    This is a permutation test. A crowd or a parked car fits both moments alike, and so proves nothing.
    """
    problem, candidates = grouping.problem, grouping.candidates[grouping.candidates.located > 0]
    images, other = np.unique(candidates.image), np.zeros(problem.boxes.counts.size, int)
    views = images // problem.boxes.counts.shape[1]
    for view in np.unique(views):
        own = images[views == view]
        other[own] = np.roll(own, len(own) // 2)
    moved = replace(candidates, image=other[candidates.image])
    log_ratios = np.empty((len(moved), problem.boxes.table.shape[1]))
    for span in blocks(len(moved), max(_PAIRS_AT_ONCE // log_ratios.shape[1], 1)):
        values = log_likelihood_ratios(geometry_cues(problem, moved[span]), problem.boxes.config)
        log_ratios[span] = np.where(allowed(problem, moved[span]), values, -np.inf)
    return _mixture(grouping, moved, log_ratios)


def _mixture(grouping: Grouping, candidates: Candidates, log_ratios: np.ndarray) -> np.ndarray:
    boxes = grouping.problem.boxes
    sums = np.bincount(boxes.table[candidates.image].ravel() + 1, np.exp(log_ratios).ravel(), len(boxes) + 1)
    objects = np.bincount(candidates.image, candidates.located > 0, boxes.counts.size)[boxes.image]
    return np.where(objects > 0, np.log((1 + sums[1:] / np.maximum(objects, 1)) / 2), np.nan)
