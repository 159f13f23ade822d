"""AP, CGM, INP and CMC. Each needs only the number of errors that are ranked ahead of each target."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from mmmcia.retrieval.distances import Rows
from mmmcia.retrieval.targets import UNKNOWN, Targets
from mmmcia.structures import natural_key

CMC_RANKS = 50
HEADLINE = ("mAP", "mCGM", "mINP", "CMC@1", "CMC@5", "CMC@10")

Counts = Iterator[tuple[int, np.ndarray]]
"""Pairs of a query's index and the (T,) numbers of errors ahead of its targets."""


def counted(rows: Rows, targets: Targets) -> Counts:
    for index, row in rows:
        yield index, errors_ahead(row, targets.of(index), targets.same_identity(index))


def errors_ahead(row: np.ndarray, targets: np.ndarray, same_identity: np.ndarray) -> np.ndarray:
    """For each of ``targets`` (T,), how many errors are nearer, or as near and earlier in the gallery.

    ``row`` holds (G,) finite distances, and is overwritten at ``same_identity``.
    """
    distances = row[targets]
    row[same_identity] = np.inf
    # Errors behind the last target change no score, so they are never sorted.
    errors = row.compress(row <= distances.max())
    errors.sort()
    ahead = errors.searchsorted(distances, "left")
    for tied in np.flatnonzero(errors.searchsorted(distances, "right") > ahead):
        ahead[tied] += np.count_nonzero(row[: targets[tied]] == distances[tied])
    return ahead


def precision_scores(ahead: np.ndarray) -> tuple[float, float, int]:
    """AP (the mean precision at the targets), INP (the precision at the last), and the first one's rank."""
    hits = np.arange(1, len(ahead) + 1)
    ranks = np.sort(ahead) + hits
    precisions = hits / ranks
    return precisions.sum() / len(ahead), precisions[-1], ranks[0]


def camera_scores(ahead: np.ndarray, cameras: np.ndarray) -> dict[int, float]:
    """The mean of 1 / (E + 1) over each camera's targets. CGM is their mean (HRCN, Eq. 10 to 12)."""
    slots = cameras - UNKNOWN
    counts = np.bincount(slots)
    held = np.flatnonzero(counts)
    means = np.bincount(slots, 1 / (ahead + 1))[held] / counts[held]
    return dict(zip((held + UNKNOWN).tolist(), means.tolist(), strict=True))


def measure(counts: Counts, targets: Targets) -> dict[str, Any]:
    """Every score, in percent, from the counts of ``targets.scored`` in any order."""
    scores = np.zeros((len(targets.query_cameras), 4))
    by_camera = defaultdict(list)
    for index, ahead in counts:
        cameras = camera_scores(ahead, targets.gallery_cameras[targets.of(index)])
        scores[index] = sum(cameras.values()) / len(cameras), *precision_scores(ahead)
        for camera, score in cameras.items():
            by_camera[camera].append(score)
    scores, query_cameras = scores[targets.scored], targets.query_cameras[targets.scored]
    return {
        **_headline(scores),
        "scored_queries": len(scores),
        "CMC": [_percent(scores[:, 3] <= rank) for rank in range(1, CMC_RANKS + 1)],
        "by_camera": {
            name: {"CGM": _percent(np.array(by_camera[code])), "queries": len(by_camera[code])}
            for name, code in _named(set(by_camera), targets)
        },
        "by_query_camera": {
            name: {**_headline(scores[query_cameras == code]), "queries": int((query_cameras == code).sum())}
            for name, code in _named(set(query_cameras.tolist()), targets)
        },
    }


def _headline(scores: np.ndarray) -> dict[str, float]:
    cgm, ap, inp, first = scores.T
    columns = ap, cgm, inp, first <= 1, first <= 5, first <= 10
    return dict(zip(HEADLINE, map(_percent, columns), strict=True))


def _percent(values: np.ndarray) -> float:
    return 100 * float(values.mean())


def _named(cameras: set[int], targets: Targets) -> list[tuple[str, int]]:
    """Names and codes in reading order; none when no camera is known, as there is nothing to break down."""
    if cameras == {UNKNOWN}:
        return []
    named = [("" if code == UNKNOWN else targets.camera_names[code], code) for code in cameras]
    return sorted(named, key=lambda pair: natural_key(pair[0]))
