"""AP, FPR-95, IPAA-X and whole-scene scores. All are in percent, and None where undefined."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mmmcia.structures import Scene

Scores = dict[str, float | None]
IPAA_LEVELS = (100, 90, 80)


def percent(part: float, whole: float) -> float | None:
    return float(100 * part / whole) if whole else None


def precision_at_true_pairs(true: np.ndarray, false: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the true pairs by ascending distance: the precision there, and the false pairs so far.

    Pairs at equal distance count together, as in scikit-learn. Sorting values is several times as
    fast as sorting indices, so the two kinds of distance are sorted apart, in place, and merged
    by binary search.
    """
    true.sort()
    false.sort()
    hits, errors = true.searchsorted(true, "right"), false.searchsorted(true, "right")
    return hits / (hits + errors), errors


def ranking_scores(precision: np.ndarray, errors: np.ndarray, pairs: int) -> Scores:
    """AP and FPR-95 of ``pairs`` instance pairs, from `precision_at_true_pairs`."""
    true = len(precision)
    if not true:
        return {"AP": None, "FPR-95": None}
    at_95 = -(-95 * true // 100) - 1
    return {"AP": percent(precision.sum(), true), "FPR-95": percent(errors[at_95], pairs - true)}


def count_right_ids(same: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[int, int]:
    """How many of a view pair's ids a matching gets right, and how many there are.

    ``same`` is (n, m). An id in both views is right when matched to itself, and an id in one view
    when left unmatched.
    """
    shared = np.count_nonzero(same)
    singles = sum(same.shape) - 2 * shared
    matched_singles = 2 * len(rows) - same[rows].sum() - same[:, columns].sum()
    return int(same[rows, columns].sum() + singles - matched_singles), int(shared + singles)


def ipaa_scores(counts: np.ndarray) -> Scores:
    """IPAA-X from (view pairs, 2) results of `count_right_ids`. Two empty views are not scored."""
    right, ids = counts[counts[:, 1] > 0].T
    return {f"IPAA-{level}": percent((100 * right >= level * ids).sum(), len(ids)) for level in IPAA_LEVELS}


def view_pairs(scene: Scene) -> list[tuple[int, int, slice, slice]]:
    """Each unordered pair of views, the lower first, with the slices of the scene's boxes that they hold."""
    offsets = scene.offsets.tolist()
    spans = [slice(start, stop) for start, stop in pairwise(offsets)]
    return [(a, b, spans[a], spans[b]) for a in range(len(spans)) for b in range(a + 1, len(spans))]


def solution_scores(scenes: Sequence[Scene], object_ids: Sequence[np.ndarray]) -> Scores:
    """Score ids that hold across all views, with at most one box a view in an object.

    ``F1`` is over all instance pairs, pooled. ``whole scenes`` is the share without any mistake.
    """
    counts = []
    hits = claimed = true = whole = 0
    for scene, ids in zip(scenes, object_ids, strict=True):
        codes, views = scene.codes(), scene.view_of_box
        across = views[:, None] < views
        same, joined = (codes[:, None] == codes) & across, (ids[:, None] == ids) & across
        for _, _, first, second in view_pairs(scene):
            counts.append(count_right_ids(same[first, second], *joined[first, second].nonzero()))
        hits += int((same & joined).sum())
        claimed += int(joined.sum())
        true += int(same.sum())
        whole += np.array_equal(same, joined)
    return {
        **ipaa_scores(np.reshape(counts, (-1, 2))),
        "F1": percent(2 * hits, claimed + true),
        "whole scenes": percent(whole, len(scenes)),
    }
