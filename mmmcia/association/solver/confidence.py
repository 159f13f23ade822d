"""How likely each box is to be grouped rightly."""

import numpy as np

from mmmcia.association.solver.appearance import same_object
from mmmcia.association.solver.grouping import Grouping, exchange_losses

_SURE = 8.0  # margins beyond this say no more
_SUPPORTED = 3.0  # nor does more evidence a box for the view's camera


def grouped_rightly(object_ids: np.ndarray, identities: np.ndarray) -> np.ndarray:
    """(N,) the event whose probability is the confidence, from two (N,) integer labellings.

    A box is right when, of the other boxes that share its id or should, more than half do both.
    A box that stands alone is right when it should.
    """
    given, true = same_object(object_ids), same_object(identities)
    both, either = (given & true).sum(axis=1) - 1, (given | true).sum(axis=1) - 1
    return (2 * both > either) | (either == 0)


def confidence_cues(grouping: Grouping) -> np.ndarray:
    """(N, cues), in the order of the confidence weights.

    A box's margin is the log-odds of its place against all single exchanges.
    """
    margins = np.full(len(grouping.boxes), _SURE)
    for view, (scores, objects, chosen) in grouping.choices.items():
        losses = exchange_losses(scores, objects, chosen)
        home = np.full(len(losses), len(scores))
        home[chosen] = objects
        losses[np.arange(len(losses)), home] = _SURE
        margins[grouping.boxes.spans[view]] = -np.log(np.exp(-np.clip(losses, -_SURE, 50)).sum(axis=1))
    ids = grouping.objects()
    members = np.bincount(ids)[ids]
    shared = np.bincount(ids, margins)[ids] / members
    views, counts = grouping.boxes.view, grouping.boxes.counts
    support = np.clip(grouping.support / np.maximum(counts, 1), 0, _SUPPORTED)[views]
    # Wrong cameras can agree with each other, but they leave the scene as a whole poorly explained.
    total = max(len(ids), 1)
    support = np.minimum(support, support.sum() / total)
    unregistered = np.full(len(ids), np.count_nonzero(~grouping.trusted[views]) / total)
    return np.column_stack(
        [np.ones(len(ids)), margins, shared, np.log(members), members == 1, support, unregistered]
    )
