"""MessyTable's published protocol, with the breakdowns of the ViT-P3DE paper (section 4.4).

It scales distances by the scored split's own 95th percentile, so it compares with published figures
and cannot serve one live scene: that is the solver's job.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mmmcia.association.distances import Distance, euclidean
from mmmcia.association.pairs import InstancePairs
from mmmcia.association.scores import Ranking, Scores, ipaa_scores
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError

_ANGLE_BIN = 15
_BITS = {"classes": 1, "subclasses": 2}
_CURVE_POINTS = 101


def check_scorable(scenes: Iterable[Scene]) -> None:
    if not any(len(np.unique(scene.codes())) < len(scene) for scene in scenes):
        raise InputError(
            "no identity is seen by two cameras in any scene, so there is nothing to learn or score"
        )


def score_association(
    scenes: Sequence[Scene],
    embeddings: Sequence[np.ndarray],
    *,
    esc: bool = False,
    distance: Distance = euclidean,
    difficulty: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Any]:
    """AP, FPR-95 and IPAA-X, and each breakdown that the labels allow.

    Args:
        embeddings: for each scene, (boxes, D).
        esc: add the epipolar soft constraint.
        difficulty: names of the scenes in each group, the easiest group first.
    """
    check_scorable(scenes)
    pairs = InstancePairs(scenes, embeddings, distance, esc)
    scale = 1.0 if esc else max(float(np.percentile(pairs.distances, 95)), 1e-30)
    levels = {level: np.isin([s.name for s in scenes], names) for level, names in (difficulty or {}).items()}
    bins = np.nan_to_num(np.ceil(pairs.angles / _ANGLE_BIN).clip(1)).astype(int)  # 0 without calibration
    (overall, details), counts = _rank(pairs, levels), pairs.match(scale)
    scores: dict[str, Any] = {
        **overall,
        **ipaa_scores(counts),
        "protocol": "published: two views at a time, "
        + ("with the epipolar constraint" if esc else "cut at 0.7 of this split's 95th percentile"),
        "view_pairs": len(counts),
        "instance_pairs": len(pairs.distances),
        **details,
    }
    for level, chosen in levels.items():
        scores["by_difficulty"][level] |= ipaa_scores(counts[chosen[pairs.scene_of_view_pair]])
    if by_angle := {
        f"{(k - 1) * _ANGLE_BIN}-{k * _ANGLE_BIN}": group | ipaa_scores(counts[bins == k])
        for k, group in _rank_bins(pairs, bins).items()
    }:
        scores["by_angle"] = _normalised(by_angle, by_angle.get(f"0-{_ANGLE_BIN}"))
    return scores


def _rank_bins(pairs: InstancePairs, bins: np.ndarray) -> dict[int, Scores]:
    """AP and FPR-95 for each positive number in ``bins``, which has one a view pair."""
    if not bins.any():
        return {}
    numbers = np.unique(bins[bins > 0]).tolist()
    rankings = pairs.rankings_apart(bins[pairs.run_view_pairs], numbers)
    return {k: ranking.scores(ranking.groups) for k, ranking in zip(numbers, rankings, strict=True)}


def _rank(pairs: InstancePairs, levels: Mapping[str, np.ndarray]) -> tuple[Scores, dict[str, Any]]:
    """Overall AP and FPR-95; then the curve, and both by duplication and by ``levels`` (scene masks)."""
    # Scenes that are in the same levels are of one kind. A group is a kind and two `bits` of duplication.
    membership = np.column_stack([np.zeros(len(pairs.scenes)), *levels.values()])
    kind = np.unique(membership, axis=0, return_inverse=True)[1].ravel()
    bits = sum(bit * pairs.run_duplicated(column) for column, bit in _BITS.items())
    ranking = pairs.ranking(4 * kind[pairs.scene_of_view_pair[pairs.run_view_pairs]] + bits)

    precision, _ = ranking.curve(ranking.groups)
    curve = np.unique(np.linspace(0, len(precision) - 1, _CURVE_POINTS).astype(int))
    details: dict[str, Any] = {
        "true_pairs": len(precision),
        "precision_recall": {
            "recall": (100 * (curve + 1) / len(precision)).tolist(),
            "precision": (100 * precision[curve]).tolist(),
        },
    }

    by_duplication: dict[str, Scores] = {}
    for column in _BITS:
        if any(getattr(view, column) is not None for scene in pairs.scenes for view in scene.views):
            by_duplication |= _by_duplication(ranking, ranking.groups, column)
    if by_duplication:
        details["by_duplication"] = _normalised(by_duplication, by_duplication.get("SPS"))

    base = None
    for level, chosen in levels.items():
        inside = ranking.groups[np.isin(ranking.groups // 4, kind[chosen])]
        parts = _by_duplication(ranking, inside, "classes")
        base = base or parts["SPS"]
        details.setdefault("by_difficulty", {})[level] = ranking.scores(inside) | _normalised(parts, base)
    return ranking.scores(ranking.groups), details


def _by_duplication(ranking: Ranking, groups: np.ndarray, column: str) -> dict[str, Scores]:
    """SPS and SPD for classes, or SBS and SBD for subclasses."""
    prefix, duplicated = "SP" if column == "classes" else "SB", groups & _BITS[column] > 0
    return {
        f"{prefix}S": ranking.scores(groups[~duplicated]),
        f"{prefix}D": ranking.scores(groups[duplicated]),
    }


def _normalised(groups: Mapping[str, Scores], base: Scores | None) -> dict[str, Scores]:
    """Add ``normAP``: each group's AP over that of the base group."""
    whole = base["AP"] if base else None
    return {
        name: {**group, "normAP": group["AP"] / whole if whole and group["AP"] is not None else None}
        for name, group in groups.items()
    }
