"""Embedding distances as affinities: log-likelihood ratios of "same object" against "different objects"."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from mmmcia.association.solver.boxes import Boxes, Sample

Scale = tuple[float, float]  # the distance that speaks for neither side, and the ratio's slope there

_SAMPLED_ROWS = 64
_SIGNIFICANT, _LEAST_VARIANCE = 2.5, 15.0  # deviations; and what about 60 comparisons give


def affinities(boxes: Boxes, scale: Scale | None) -> np.ndarray | None:
    """(N, M) float32, zero within a view; None if appearance says nothing."""
    if boxes.distances is None or scale is None or not scale[1]:
        return None
    (neutral, slope), limit = np.array(scale, np.float32), boxes.config.affinity_limit
    return np.clip(slope * (neutral - boxes.distances), -limit, limit) * boxes.across


def same_object(boxes: Boxes, labels: np.ndarray) -> np.ndarray:
    """(N,) labels to the (N, M) mask of pairs that share one. A negative label equals no other."""
    return (labels[boxes.peers] == labels[:, None]) & (labels >= 0)[:, None] & boxes.across


def label_affinities(boxes: Boxes, labels: np.ndarray) -> np.ndarray:
    """What a perfect encoder would give."""
    limit = np.float32(boxes.config.affinity_limit)
    return np.where(same_object(boxes, labels), limit, -limit) * boxes.across


def fit_scale(batches: Sequence[Boxes], matches: Sequence[np.ndarray], fewest: int = 1) -> Scale | None:
    """Linear discriminant of the distances in the (N, M) masks ``matches`` against the other pairs.

    None with under ``fewest`` pairs of either kind. Distances that tell nothing get a slope of zero.
    """
    moments = np.zeros((2, 3))
    for boxes, match in zip(batches, matches, strict=True):
        if boxes.distances is not None:
            for row, mask in enumerate((match, boxes.across & ~match)):
                values = boxes.distances[mask].astype(float)
                moments[row] += len(values), values.sum(), values @ values
    if moments[:, 0].min() < 2 * fewest:
        return None
    (near, far), squares = moments[:, 1] / moments[:, 0], moments[:, 2] / moments[:, 0]
    if far <= near:
        return float(far), 0.0
    least_variance = (far - near) ** 2 / (2 * batches[0].config.typical_affinity)
    variance = max((squares.sum() - near**2 - far**2) / 2, least_variance)
    return float(near + far) / 2, float((far - near) / variance)


def mutual_neighbours(boxes: Boxes, distances: np.ndarray) -> np.ndarray:
    """(N, M) the pairs of boxes that are each the other's nearest in its view."""
    rows, (views, scenes) = np.arange(len(boxes)), boxes.counts.shape
    nearest = np.empty((len(boxes), views), int)
    for view in range(views):
        others = boxes.table[view * scenes + boxes.scene]
        values = np.where(others >= 0, distances[rows[:, None], boxes.column[others] * (others >= 0)], np.inf)
        nearest[:, view] = others[rows, values.argmin(axis=1)]
    first, where = np.nonzero((nearest >= 0) & (nearest[nearest, boxes.view[:, None]] == rows[:, None]))
    mutual = np.zeros(distances.shape, bool)
    mutual[first, boxes.column[nearest[first, where]]] = True
    return mutual & boxes.across


def unlabelled_scale(boxes: Boxes) -> tuple[Scale | None, float]:
    """The scale with mutual nearest neighbours standing in for true pairs, and the encoder's strength.

    Strength runs from 0, for neighbours no nearer than luck would bring them, to 1.
    """
    if (distances := boxes.distances) is None:
        return None, 0.0
    mutual = mutual_neighbours(boxes, distances)
    if (scale := fit_scale([boxes], [mutual])) is None:
        return None, 0.0
    neutral, slope = scale
    # The far half of the distances holds no look-alikes, so it shows the spread of chance.
    some = slice(None, None, -(-len(boxes) // _SAMPLED_ROWS))
    values = np.sort(distances[some][boxes.peers[some] >= 0])
    middle, upper = values[len(values) // 2], values[int(0.84 * len(values))]
    rivals = 2 * len(boxes) / np.count_nonzero(boxes.counts)
    luck, gap = (upper - middle) * ndtri(rivals / (rivals + 1)), 2 * (middle - neutral)
    luck *= 1 + 4 / np.count_nonzero(mutual)  # a few distances show their spread poorly
    strength, least = float(np.interp(gap, [luck, 1.5 * luck], [0, 1])), boxes.config.least_belief
    return (neutral, slope * (least + (1 - least) * strength)), strength


def says_nothing(samples: Sequence[Sample]) -> bool:
    """Whether boxes look no more like their own scene's other views than like another scene's.

    Some box is always the nearest, so one small scene cannot show that its views share nothing. Many can,
    by a sign test. It proves nothing where the same objects come back, which each camera's own boxes show.
    """
    wins = np.zeros((2, 2))  # across cameras, and within one; wins beyond chance, and their variance
    views = [
        {view.camera: part for view, part in zip(scene.views, scene.split(vectors), strict=True) if len(view)}
        for scene, given in samples
        if given is not None and len(scene)
        for vectors in [scene.checked_embeddings(given)]
    ]
    for own, other in zip(views, views[len(views) // 2 :] + views[: len(views) // 2], strict=True):
        for name, boxes in own.items():
            for camera in own.keys() & other.keys():
                near, far = cdist(boxes, own[camera]), cdist(boxes, other[camera])
                if within := camera == name:
                    near = near[~np.eye(len(boxes), dtype=bool)].reshape(len(boxes), -1)
                # Of all pairs, the nearest is the own scene's by chance as often as its share of them.
                if near.size:
                    share = near.shape[1] / (near.shape[1] + far.shape[1])
                    nearer = np.count_nonzero(near.min(axis=1) < far.min(axis=1))
                    wins[int(within)] += nearer - share * len(boxes), share * (1 - share) * len(boxes)
    across, same_camera = wins[:, 0] / np.sqrt(np.maximum(2 * wins[:, 1], 1e-9))  # each pair counts twice
    return bool(wins[0, 1] >= _LEAST_VARIANCE and across < _SIGNIFICANT and same_camera > -_SIGNIFICANT)
