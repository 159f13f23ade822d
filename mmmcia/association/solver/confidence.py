"""How likely each box is to be grouped rightly."""

import numpy as np
from scipy.special import expit

from mmmcia.association.solver.appearance import same_object, unlabelled_scale
from mmmcia.association.solver.cues import Cues, weighted_sum
from mmmcia.association.solver.evidence import evidence_over_uniform, weak_views
from mmmcia.association.solver.grouping import Grouping
from mmmcia.association.solver.weights import SolverWeights

# Log evidence for each box: from which it says no more of a camera, from which appearance confirms the
# cameras, and which wrong cameras seldom reach, however dense the crowd.
_MOST_EVIDENCE, _CONFIRMING_LIKENESS, _EXACT_FIT = 3.0, 0.5, 4.0
_LOG_SPARSITY_RANGE = 3.0, 4.0  # from a dense crowd to ample room


def grouped_rightly(object_ids: np.ndarray, identities: np.ndarray) -> np.ndarray:
    """(N,) the event whose probability is the confidence, from two (N,) labellings by integers from 0.

    A box is right when, of the other boxes that share its id or should, more than half do both.
    A box that stands alone is right when it should.
    """
    pairs = np.unique(object_ids * (identities.max(initial=0) + 1) + identities, return_inverse=True)[1]
    given, true, both = (np.bincount(codes)[codes] - 1 for codes in (object_ids, identities, pairs))
    either = given + true - both
    return (2 * both > either) | (either == 0)


def calibration_error(stated: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, over equal bins."""
    gaps = np.bincount(np.minimum((stated * bins).astype(int), bins - 1), stated - right)
    return float(np.abs(gaps).sum() / max(len(stated), 1))


def confidence_cues(grouping: Grouping, evidence: np.ndarray) -> Cues:
    """(N,) inputs of the confidence's logistic models, by the names that stored weights use.

    ``evidence`` (V, S) is the log evidence for each image's camera; "support" is that for each box.
    """
    problem, candidates = grouping.problem, grouping.candidates
    labels, sizes = grouping.labels, grouping.sizes
    boxes, alone, vacant = problem.boxes, sizes == 1, candidates.own_box < 0
    # With neither a camera nor appearance, a box stands alone for no reason.
    own = grouping.margins * (problem.located | (problem.affinity is not None))

    def scene_mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(boxes.scene, values) / np.maximum(np.bincount(boxes.scene), 1))[boxes.scene]

    def object_mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, values)[labels] / sizes

    per_box = np.clip(evidence / np.maximum(boxes.counts, 1), 0, _MOST_EVIDENCE).ravel()[boxes.image]
    missed = np.log1p(np.bincount(candidates.label, candidates.in_sight & vacant, len(labels))[labels])
    cues = {
        "bias": np.ones(len(labels)),
        "margin": own,
        "object_margin": object_mean(own),
        "members": np.log(sizes),
        "alone": alone,
        "fit": object_mean(np.clip(grouping.own_scores, 0, 1.5 * boxes.config.certain_margin)),
        "score": object_mean(boxes.log_scores),
        "detected": np.full(len(labels), boxes.has_scores),  # a detector also merges and splits people
        "scene_missed": scene_mean(missed),
        # Wrong cameras can agree with each other, but they leave the scene as a whole poorly explained.
        "support": np.minimum(per_box, scene_mean(per_box)),
        "unregistered": scene_mean(~problem.located),
    }
    if not problem.located.all():
        # Cameras mostly see the same things, so a box is rightly alone where no object is left for it.
        places = np.bincount(candidates.image, vacant, boxes.counts.size) / np.maximum(
            boxes.per_image(alone).ravel(), 1
        )
        cues["vacancy"] = alone * np.minimum(places, 1)[boxes.image]
        cues["alone_margin"] = alone * own
        cues["whole"] = ~alone * sizes / np.count_nonzero(boxes.counts, axis=0)[boxes.scene]
        cues["crowd"] = ~alone * np.log(boxes.counts.ravel()[boxes.image])
        cues["distinct"] = np.full(len(labels), _distinctness(grouping))
    return cues


def _distinctness(grouping: Grouping) -> float:
    """How often a box's match looks more like it than another object of its own view does.

    An encoder that mostly sees which camera took a crop has about a half or less, whatever its margins.
    """
    boxes, matched = grouping.problem.boxes, grouping.sizes > 1
    if boxes.distances is None:
        return 0.0
    within = (boxes.peers >= 0) & ~boxes.across & (boxes.peers != np.arange(len(boxes))[:, None])
    (first, second), nearest = (
        same_object(boxes, grouping.labels),
        np.full((len(boxes), 1), np.inf, np.float32),
    )
    np.minimum.at(nearest[:, 0], first, boxes.distances[first, boxes.column[second]])
    shares = ((within & (boxes.distances > nearest)).sum(axis=1) + 0.5) / (within.sum(axis=1) + 1)
    return float(shares[matched].sum() / (np.count_nonzero(matched) + 1))


def camera_cues(grouping: Grouping, evidence: np.ndarray) -> Cues:
    """(V,) arrays by name, about the cameras that were estimated from one scene."""
    problem, boxes = grouping.problem, grouping.problem.boxes
    counts, located = np.maximum(boxes.counts[:, 0], 1), max(np.count_nonzero(problem.located), 1)
    own, fit = evidence[:, 0] / counts, np.nansum(evidence_over_uniform(grouping)) / located
    cues = {
        "bias": 1,
        "fit": fit,  # how tightly the boxes fit the cameras
        "exact": max(fit - _EXACT_FIT, 0),
        "encoder": unlabelled_scale(boxes)[1],
        "likeness": evidence.sum() / located - fit,  # and whether their matches look alike: a second witness
        "lag": np.minimum(own - evidence.sum() / located, 0),
        "whole": np.sum(grouping.sizes * problem.located) / located / max(np.count_nonzero(boxes.counts), 1),
        "views": np.log(max(problem.has_camera.sum(), 1)),
        # A dense crowd fits many cameras.
        "room": np.clip(np.log(boxes.sparsity).sum() / max(len(boxes), 1), *_LOG_SPARSITY_RANGE),
    }
    return {name: np.broadcast_to(value, counts.shape) for name, value in cues.items()}


def _rule_of_succession(grouping: Grouping) -> float:
    """How far what was fitted to the grouping's own matches can be trusted, by Laplace's rule."""
    matches = np.count_nonzero(grouping.labels != np.arange(len(grouping.labels)))
    return float((matches + 1) / (matches + 2))


def camera_trust(grouping: Grouping, evidence: np.ndarray, weights: SolverWeights) -> np.ndarray:
    """(V, 1) the probability that each camera that was estimated from one scene is right."""
    cues = camera_cues(grouping, evidence)
    confirmed = (cues["likeness"] > _CONFIRMING_LIKENESS) | (cues["exact"] > 0)
    config, counts = grouping.problem.boxes.config, grouping.problem.boxes.counts[:, 0]
    # A wrong or lost camera puts wrong boxes into the others' objects, so then none of those is sure.
    confirmed &= not weak_views(evidence[:, 0], counts, config).any()
    ceiling = np.minimum(np.where(confirmed, 1, config.unconfirmed_confidence), _rule_of_succession(grouping))
    return np.minimum(expit(weighted_sum(cues, weights.camera_confidence)), ceiling)[:, None]


def confidence(
    grouping: Grouping, evidence: np.ndarray, weights: SolverWeights, trust: np.ndarray
) -> np.ndarray:
    """(N,) the probability that each box is grouped rightly if its camera is right, times that ``trust``."""
    cues, problem, boxes = confidence_cues(grouping, evidence), grouping.problem, grouping.problem.boxes
    logits = np.where(
        problem.located,
        weighted_sum(cues, weights.geometry_confidence),
        weighted_sum(cues, weights.appearance_confidence),
    )
    stated, trust = expit(logits), np.broadcast_to(trust, boxes.counts.shape)
    own = trust.ravel()[boxes.image]
    # An object of one or two boxes is wrong if a doubtful camera has a box that belongs to it.
    least = np.where(problem.has_camera, trust, ~boxes.occupied | (problem.affinity is not None)).min(
        axis=0, initial=1
    )
    located = stated * own * (1 - (grouping.sizes <= 2) * np.maximum(own - least[boxes.scene], 0) / 2)
    if weights.distance_scale is None:
        stated = np.minimum(stated * boxes.config.unconfirmed_confidence, _rule_of_succession(grouping))
    stated = np.where(problem.located, located, stated)
    # The boxes of a single view can only stand alone.
    return np.where(np.count_nonzero(boxes.counts, axis=0)[boxes.scene] < 2, 1, stated)
