"""MessyTable's published protocol, with the breakdowns of the ViT-P3DE paper (section 4.4).

It scales distances by the scored split's own 95th percentile, so it compares with published figures
and cannot serve one live scene: that is the solver's job.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mmmcia.association.distances import Distance, euclidean
from mmmcia.association.epipolar import epipolar_distances, view_angle
from mmmcia.association.matching import match_views
from mmmcia.association.scores import (
    Scores,
    count_right_ids,
    ipaa_scores,
    precision_at_true_pairs,
    ranking_scores,
    view_pairs,
)
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError

_ANGLE_BIN = 15
_CURVE_POINTS = 101


class InstancePairs:
    """Every instance pair of a split in flat arrays, one view pair after another: eleven bytes a pair."""

    def __init__(
        self, scenes: Sequence[Scene], embeddings: Sequence[np.ndarray], distance: Distance, esc: bool
    ) -> None:
        sizes = [[len(view) for view in scene.views] for scene in scenes]
        total = sum((sum(n) ** 2 - sum(k * k for k in n)) // 2 for n in sizes)
        self.distances = np.empty(total)
        self.same = np.empty(total, bool)
        self.duplicated = {"classes": np.empty(total, bool), "subclasses": np.empty(total, bool)}
        self.blocks: list[tuple[slice, tuple[int, int]]] = []  # this and the next two: one a view pair
        angles, names = [], []
        start = 0
        for scene, embedding in zip(scenes, embeddings, strict=True):
            embedding = scene.checked_embeddings(embedding)
            appearance = distance(embedding, embedding)
            codes = scene.codes()
            same = codes[:, None] == codes
            duplicated = {column: _duplicated(scene, column, same) for column in self.duplicated}
            for a, b, rows, columns in view_pairs(scene):
                first, second = scene.views[a], scene.views[b]
                block = appearance[rows, columns]
                if esc:
                    block = (10 * epipolar_distances(first, second) + block) / 50
                span = slice(start, start + block.size)
                start = span.stop
                self.distances[span] = block.ravel()
                self.same[span] = same[rows, columns].ravel()
                for column, flags in duplicated.items():
                    self.duplicated[column][span] = flags[rows, b].repeat(len(second))
                self.blocks.append((span, block.shape))
                one, other = first.calibration, second.calibration
                angles.append(view_angle(one, other) if one and other else np.nan)
                names.append(scene.name)
        self.angles, self.scene_names = np.array(angles), np.array(names)

    def spread(self, chosen: np.ndarray) -> np.ndarray:
        """From a mask of view pairs to the mask of their instance pairs."""
        return chosen.repeat([span.stop - span.start for span, _ in self.blocks])

    def rank(self, chosen: np.ndarray) -> Scores:
        """AP and FPR-95 of the instance pairs in a mask."""
        true, false = self.distances[chosen & self.same], self.distances[chosen & ~self.same]
        return ranking_scores(*precision_at_true_pairs(true, false), len(true) + len(false))

    def match(self, scale: float) -> np.ndarray:
        """(view pairs, 2): right ids and all ids, after matching on distances divided by ``scale``."""
        counts = []
        for span, shape in self.blocks:
            matches = match_views(self.distances[span].reshape(shape) / scale)
            counts.append(count_right_ids(self.same[span].reshape(shape), *matches))
        return np.array(counts)


def _duplicated(scene: Scene, column: str, same: np.ndarray) -> np.ndarray:
    """(boxes, views): whether the view holds another instance of the box's class or subclass."""
    codes = scene.codes(column)
    boxes, others = ((codes[:, None] == codes) & ~same).nonzero()
    flags = np.zeros((len(codes), len(scene.views)), bool)
    flags[boxes, scene.view_of_box[others]] = True
    return flags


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
    counts = pairs.match(scale)
    precision, errors = precision_at_true_pairs(pairs.distances[pairs.same], pairs.distances[~pairs.same])
    curve = np.unique(np.linspace(0, len(precision) - 1, _CURVE_POINTS).astype(int))
    scores: dict[str, Any] = {
        **ranking_scores(precision, errors, len(pairs.same)),
        **ipaa_scores(counts),
        "protocol": "published: two views at a time, "
        + ("with the epipolar constraint" if esc else "cut at 0.7 of this split's 95th percentile"),
        "view_pairs": len(counts),
        "instance_pairs": len(pairs.same),
        "true_pairs": len(precision),
        "precision_recall": {
            "recall": (100 * (curve + 1) / len(precision)).tolist(),
            "precision": (100 * precision[curve]).tolist(),
        },
    }

    def of_view_pairs(chosen: np.ndarray) -> dict[str, Any]:
        return {**pairs.rank(pairs.spread(chosen)), **ipaa_scores(counts[chosen])}

    bins = np.ceil(pairs.angles / _ANGLE_BIN).clip(1)
    if by_angle := {
        f"{(k - 1) * _ANGLE_BIN:.0f}-{k * _ANGLE_BIN:.0f}": of_view_pairs(bins == k)
        for k in np.unique(bins[np.isfinite(bins)])
    }:
        scores["by_angle"] = _normalised(by_angle, by_angle.get(f"0-{_ANGLE_BIN}"))

    by_duplication = {}
    for prefix, column in (("SP", "classes"), ("SB", "subclasses")):
        if any(getattr(view, column) is not None for scene in scenes for view in scene.views):
            by_duplication[f"{prefix}S"] = pairs.rank(~pairs.duplicated[column])
            by_duplication[f"{prefix}D"] = pairs.rank(pairs.duplicated[column])
    if by_duplication:
        scores["by_duplication"] = _normalised(by_duplication, by_duplication.get("SPS"))

    base = None
    for level, names in (difficulty or {}).items():
        chosen = np.isin(pairs.scene_names, names)
        inside, duplicated = pairs.spread(chosen), pairs.duplicated["classes"]
        groups = {"SPS": pairs.rank(inside & ~duplicated), "SPD": pairs.rank(inside & duplicated)}
        base = base or groups["SPS"]
        scores.setdefault("by_difficulty", {})[level] = of_view_pairs(chosen) | _normalised(groups, base)
    return scores


def _normalised(groups: Mapping[str, Scores], base: Scores | None) -> dict[str, Scores]:
    """Add ``normAP``: each group's AP over that of the base group."""
    whole = base["AP"] if base else None
    return {
        name: {**group, "normAP": group["AP"] / whole if whole and group["AP"] is not None else None}
        for name, group in groups.items()
    }
