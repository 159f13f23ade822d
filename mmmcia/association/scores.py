"""AP, FPR-95, IPAA-X and whole-scene scores. All are in percent, and None where undefined."""

from collections.abc import Iterable, Sequence

import numpy as np

from mmmcia.structures import Scene

Scores = dict[str, float | None]
FalseGroup = tuple[int, np.ndarray]  # a group's number, and the distances of its false pairs
IPAA_LEVELS = (100, 90, 80)


def percent(part: float, whole: float) -> float | None:
    return float(100 * part / whole) if whole else None


class Ranking:
    """Instance pairs by ascending distance, from which any union of ``groups`` is scored without a sort.

    Pairs at equal distance count together, as in scikit-learn. Sorting values is several times as
    fast as sorting indices, so each group's false distances are sorted alone, and only their count
    up to each true distance is kept.
    """

    def __init__(
        self, true: np.ndarray, group_of_true: np.ndarray, false_groups: Iterable[FalseGroup]
    ) -> None:
        """From the true pairs' distances and groups, and each group's false ones, sorted here in place."""
        order = true.argsort()
        self.true, self.group_of_true = true[order], group_of_true[order]
        self.errors, self.false = {}, {}
        for number, false in false_groups:
            false.sort()
            self.errors[number] = false.searchsorted(self.true, "right").astype(
                np.min_scalar_type(len(false))
            )
            self.false[number] = len(false)
        self.groups = np.array(list(self.false))

    def curve(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the groups' true pairs, nearest first: the precision there, and the false pairs so far."""
        chosen = np.flatnonzero(np.isin(np.arange(self.groups.max() + 1), groups)[self.group_of_true])
        true, errors = self.true[chosen], np.zeros(len(chosen), int)
        for number in groups:
            errors += self.errors[number][chosen]
        hits, tied = np.arange(1, len(true) + 1), np.flatnonzero(true[:-1] == true[1:])
        hits[tied] = true.searchsorted(true[tied], "right")
        return hits / (hits + errors), errors

    def scores(self, groups: np.ndarray) -> Scores:
        precision, errors = self.curve(groups)
        if not len(precision):
            return {"AP": None, "FPR-95": None}
        at_95 = -(-95 * len(precision) // 100) - 1
        return {
            "AP": percent(precision.sum(), len(precision)),
            "FPR-95": percent(errors[at_95], sum(self.false[number] for number in groups)),
        }


def count_right_ids(scene: Scene, codes: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(view pairs, 2): how many of each pair's ids a matching gets right, and how many there are.

    ``codes`` are the scene's identities, and box ``first[k]`` is matched to ``second[k]`` of a later view.
    An id in both views is right when matched to itself, and an id in one view when left unmatched.
    """
    views, count, seen = scene.view_of_box, len(scene.views), scene.tally(codes)
    shared, sizes = seen.T @ seen, seen.sum(0)
    right = sizes[:, None] + sizes - 2 * shared  # with nothing matched: the ids in one view
    ids = right + shared
    singles = 2 - seen[codes[first], views[second]] - seen[codes[second], views[first]]
    np.add.at(right, (views[first], views[second]), (codes[first] == codes[second]) - singles)
    upper = np.arange(count)[:, None] < np.arange(count)
    return np.column_stack([right[upper], ids[upper]])


def ipaa_scores(counts: np.ndarray) -> Scores:
    """IPAA-X from (view pairs, 2) results of `count_right_ids`. Two empty views are not scored."""
    right, ids = counts[counts[:, 1] > 0].T
    return {f"IPAA-{level}": percent((100 * right >= level * ids).sum(), len(ids)) for level in IPAA_LEVELS}


def solution_scores(scenes: Sequence[Scene], object_ids: Sequence[np.ndarray]) -> Scores:
    """Score ids that hold across all views, with at most one box a view in an object.

    ``F1`` is over all instance pairs, pooled. ``whole scenes`` is the share without any mistake.
    """
    counts = [np.empty((0, 2), int)]
    hits = claimed = true = whole = 0
    for scene, ids in zip(scenes, object_ids, strict=True):
        codes, views = scene.codes(), scene.view_of_box
        across = views[:, None] < views
        same, joined = (codes[:, None] == codes) & across, (ids[:, None] == ids) & across
        counts.append(count_right_ids(scene, codes, *joined.nonzero()))
        hits += int((same & joined).sum())
        claimed += int(joined.sum())
        true += int(same.sum())
        whole += np.array_equal(same, joined)
    return {
        **ipaa_scores(np.concatenate(counts)),
        "F1": percent(2 * hits, claimed + true),
        "whole scenes": percent(whole, len(scenes)),
    }
