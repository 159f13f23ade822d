"""Embedding distances as log-likelihood ratios of "same object" against "different objects"."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from mmmcia.association.solver.boxes import Boxes

Scale = tuple[float, float]  # the distance that speaks for neither side, and the ratio's slope there

_MOST = 6.0  # for a typical true pair: identical copies make any greater certainty false
_LEAST_BELIEF = 0.4  # in neighbours no nearer than luck: a scene of copies looks like that too
_SAMPLED_ROWS = 32
_LIMIT = 10.0  # for any pair: a box may show something other than its object


def affinities(boxes: Boxes, scale: Scale | None) -> np.ndarray:
    """(N, N) float32 log-likelihood ratios; zeros without embeddings.

    Without a ``scale``, the scene's own distances give one.
    """
    if boxes.distances is None:
        return np.zeros((len(boxes), len(boxes)), np.float32)
    neutral, slope = scale or _scene_scale(boxes, boxes.distances)
    return np.clip(np.float32(slope) * (np.float32(neutral) - boxes.distances), -_LIMIT, _LIMIT)


def same_object(labels: np.ndarray) -> np.ndarray:
    """(N,) object ids to an (N, N) mask."""
    return labels[:, None] == labels


def label_affinities(labels: np.ndarray) -> np.ndarray:
    """What a perfect encoder would give."""
    return np.where(same_object(labels), np.float32(_LIMIT), np.float32(-_LIMIT))


def fit_scale(scenes: Sequence[Boxes], matches: Sequence[np.ndarray], fewest: int = 1) -> Scale | None:
    """Linear discriminant of the distances in the (N, N) masks ``matches`` against the rest.

    None with under ``fewest`` pairs of either kind. Distances that tell nothing get a slope of zero.
    """
    moments = np.zeros((2, 3))
    for boxes, match in zip(scenes, matches, strict=True):
        if boxes.distances is not None:
            rest = ~match
            np.fill_diagonal(rest, False)
            for row, mask in enumerate((match & ~same_object(boxes.view), rest)):
                values = boxes.distances[mask]
                moments[row] += (
                    len(values),
                    values.sum(dtype=float),
                    np.einsum("i,i", values, values, dtype=float),
                )
    if moments[:, 0].min() < 2 * fewest:
        return None
    (near, far), squares = moments[:, 1] / moments[:, 0], moments[:, 2] / moments[:, 0]
    if far <= near:
        return float(far), 0.0
    variance = max((squares.sum() - near**2 - far**2) / 2, (far - near) ** 2 / (2 * _MOST))
    return float(near + far) / 2, float((far - near) / variance)


def _scene_scale(boxes: Boxes, distances: np.ndarray) -> Scale:
    """Mutual nearest neighbours stand in for the true pairs, as far as they are nearer than by luck."""
    nearest = np.zeros(distances.shape, bool)
    for span in boxes.spans:
        if span.stop > span.start:
            nearest[np.arange(len(boxes)), span.start + distances[:, span].argmin(axis=1)] = True
    if (scale := fit_scale([boxes], [nearest & nearest.T])) is None:
        return 0.0, 0.0
    neutral, slope = scale
    # The far half of the distances holds no look-alikes, so it shows the spread of chance.
    middle, upper = np.quantile(distances[:: -(-len(boxes) // _SAMPLED_ROWS)], [0.5, 0.84])
    rivals = 2 * len(boxes) / np.count_nonzero(boxes.counts)
    luck, gap = (upper - middle) * ndtri(rivals / (rivals + 1)), 2 * (middle - neutral)
    return neutral, slope * float(np.interp(gap, [luck, 1.5 * luck], [_LEAST_BELIEF, 1]))
