"""Embedding distances as affinities: log-likelihood ratios of "same object" against "different objects"."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from mmmcia.association.solver.boxes import Boxes, Pairs, Sample, moments
from mmmcia.association.solver.objects import Objects

Scale = tuple[float, float]  # the distance that speaks for neither side, and the ratio's slope there

_SAMPLED_ROWS = 64
_SIGNIFICANT, _LEAST_VARIANCE = 2.5, 15.0  # deviations; and what about 60 comparisons give


def affinities(boxes: Boxes, scale: Scale | None) -> np.ndarray | None:
    """(N, M) float32, and the least there is within a view; None if appearance says nothing."""
    if boxes.distances is None or scale is None or not np.float32(scale[1]):
        return None
    (neutral, slope), limit = np.array(scale, np.float32), boxes.config.affinity_limit
    values = neutral - boxes.cross_distances
    values *= slope
    return values.clip(-limit, limit, out=values)


def label_affinities(boxes: Boxes, labels: np.ndarray) -> np.ndarray:
    """The `affinities` that a perfect encoder would give, by (N,) ``labels`` that place every box."""
    limit, others = np.float32(boxes.config.affinity_limit), boxes.peers != np.arange(len(boxes))[:, None]
    return np.where((labels[boxes.peers] == labels[:, None]) & (boxes.peers >= 0) & others, limit, -limit)


def same_object(boxes: Boxes, labels: np.ndarray) -> Pairs:
    """The pairs of boxes that share one of the (N,) ``labels``. A box not placed is in none."""
    objects = Objects(labels, labels >= 0)
    members = objects.members(boxes).take(objects.owner, axis=1)
    view, place = ((members >= 0) & (members != objects.boxes)).nonzero()
    return objects.boxes[place], members[view, place]


def fit_scale(batches: Sequence[Boxes], matches: Sequence[Pairs], fewest: int = 1) -> Scale | None:
    """Linear discriminant of the distances of each batch's ``matches`` against the other pairs.

    None with under ``fewest`` pairs of either kind. Distances that tell nothing get a slope of zero.
    """
    sums = np.zeros((2, 3))
    for boxes, (first, second) in zip(batches, matches, strict=True):
        if boxes.distances is not None:
            matched = moments(boxes.distances[first, boxes.column[second]])
            sums += matched, boxes.cross_moments - matched
    if sums[:, 0].min() < 2 * fewest:
        return None
    (near, far), squares = sums[:, 1] / sums[:, 0], sums[:, 2] / sums[:, 0]
    if far <= near:
        return float(far), 0.0
    least_variance = (far - near) ** 2 / (2 * batches[0].config.typical_affinity)
    variance = max((squares.sum() - near**2 - far**2) / 2, least_variance)
    return float(near + far) / 2, float((far - near) / variance)


def unlabelled_scale(boxes: Boxes) -> tuple[Scale | None, float]:
    """The scale with mutual nearest neighbours standing in for true pairs, and the encoder's strength.

    Strength runs from 0, for neighbours no nearer than luck would bring them, to 1.
    """
    if (distances := boxes.distances) is None:
        return None, 0.0
    mutual = boxes.mutual_neighbours
    if (scale := fit_scale([boxes], [mutual])) is None:
        return None, 0.0
    neutral, slope = scale
    # The far half of the distances holds no look-alikes, so it shows the spread of chance.
    some = slice(None, None, -(-len(boxes) // _SAMPLED_ROWS))
    values = np.sort(
        distances[some][np.arange(distances.shape[1]) < distances.shape[1] - boxes.segments[some, -1:]]
    )
    middle, upper = values[len(values) // 2], values[int(0.84 * len(values))]
    rivals = 2 * len(boxes) / np.count_nonzero(boxes.counts)
    luck, gap = (upper - middle) * ndtri(rivals / (rivals + 1)), 2 * (middle - neutral)
    luck *= 1 + 4 / len(mutual[0])  # a few distances show their spread poorly
    strength, least = float(np.interp(gap, [luck, 1.5 * luck], [0, 1])), boxes.config.least_belief
    return (neutral, slope * (least + (1 - least) * strength)), strength


def views_share_nothing(samples: Sequence[Sample]) -> bool:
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
