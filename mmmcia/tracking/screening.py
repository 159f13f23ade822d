"""Which of a detector's boxes can be trusted, and for what."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from mmmcia.tracking.observations import Observations
from mmmcia.utils.groups import pairs_in_ranges

_DUPLICATE_IOU = 0.7  # overlap with a stronger box from which a detection is a second box on one object
_PART_INSIDE = 0.5  # share of a weak detection inside a stronger one from which it is probably a part of it
_START_RANGE = 0.5, 0.9  # within which the least score that starts a track is chosen


class ScoreScale(NamedTuple):
    """Detectors differ: DETR gives a real object 0.99, where others give 0.7."""

    start: float  # the least score that may start a track
    good: float  # the score that a quarter of the plausible boxes reach

    @classmethod
    def measure(cls, scores: np.ndarray, start: float | None) -> "ScoreScale":
        """From a detector's (n,) scores, of which there may be none. A ``start`` that is given is kept."""
        scores = scores[(scores >= _START_RANGE[0]) & np.isfinite(scores)]
        good = float(np.quantile(scores, 0.75)) if len(scores) else 1.0
        if start is None:  # thirty times worse odds than a good box's
            start = float(np.clip(expit(_logit(good) - np.log(30)), *_START_RANGE))
        return cls(start, good)

    def strength(self, scores: np.ndarray) -> np.ndarray:
        """From 0 for a weak box to 1 for one as good as most; infinite for one that is certain."""
        if scores.min() == np.inf:
            return scores
        start = _logit(self.start)
        share = np.minimum((_logit(scores) - start + 0.1) / max(_logit(self.good) - start, 0.1), 1)
        return np.where(scores == np.inf, np.inf, share * (scores >= self.start))


def _logit(scores: np.ndarray | float) -> np.ndarray:
    return logit(np.minimum(np.maximum(scores, 1e-6), 1 - 1e-6))


def screen(seen: Observations, scale: ScoreScale) -> tuple[Observations, np.ndarray | slice]:
    """The boxes that probably repeat no other, with ``hidden`` set, and their index into ``seen``."""
    if not seen.embeddings.shape[1] and seen.scores.min() == np.inf:
        return seen, slice(None)
    strong, repeated, hidden = seen.scores >= scale.start, np.zeros(len(seen), bool), np.zeros(len(seen))
    areas, (x1, y1, x2, y2) = seen.size**2, seen.boxes.T
    for i, j in pairs_in_ranges(
        seen.frame.searchsorted(seen.frame), seen.frame.searchsorted(seen.frame, "right")
    ):
        width = np.minimum(x2[i], x2[j]) - np.maximum(x1[i], x1[j]) + 1
        touching = (width > 0) & (i != j)
        i, j = i[touching], j[touching]
        shared = width[touching] * np.maximum(np.minimum(y2[i], y2[j]) - np.maximum(y1[i], y1[j]) + 1, 0)
        inside, overlap = shared / areas[i], shared / (areas[i] + areas[j] - shared)
        weaker = (seen.scores[i] < seen.scores[j]) & (seen.classes[i] == seen.classes[j])
        repeated[i[weaker & ((overlap > _DUPLICATE_IOU) | (~strong[i] & (inside > _PART_INSIDE)))]] = True
        hidden += np.bincount(i, inside * (strong[j] & (y2[j] > y2[i])), len(seen))
    return replace(seen, hidden=np.minimum(hidden, 1)).select(~repeated), np.flatnonzero(~repeated)


def clearness(seen: Observations, scale: ScoreScale) -> np.ndarray:
    """(N,) from 0 to 1, how well each box shows its object's appearance."""
    return (
        (seen.scores >= scale.start) * (1 - seen.hidden) ** 2 * ~np.isnan(seen.embeddings[:, :1]).any(axis=1)
    )
