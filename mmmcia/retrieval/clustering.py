"""Identities for unlabelled crops: clusters within each camera, joined across cameras.

Two crops from one camera look alike whoever they show, so the two kinds of likeness are never compared.
"""

from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from mmmcia.retrieval.distances import distance_rows
from mmmcia.retrieval.embedded import Vectors
from mmmcia.retrieval.neighbours import nearest
from mmmcia.retrieval.rerank import Reranker

MAX_CROPS_IN_CAMERA = 15_000  # their distances are held at once
_REPEATS_RATIO = 1.4


def without_camera_look(embeddings: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """(n, D) unit vectors, standardised in each camera, with the strongest directions half whitened away."""
    x = np.array(embeddings, np.float64)
    for camera in np.unique(cameras):
        own = x[cameras == camera]
        x[cameras == camera] = (own - own.mean(0)) / (own.std(0) + 1e-9)
    variances, axes = np.linalg.eigh(x.T @ x)
    x = x @ axes / np.maximum(variances, 1e-6 * variances.max() + 1e-12) ** 0.25 + 1e-9
    return (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.float32)


def has_repeats(vectors: np.ndarray, cameras: np.ndarray) -> bool:
    """Whether a camera holds several crops of an object, which then are far more alike than any others.

    That shows only before training has brought the cameras' views of an object together.
    """
    within, across = [], []
    for camera in np.unique(cameras):
        own, others = vectors[cameras == camera], vectors[cameras != camera]
        if len(own) > 1 and len(others):
            within.append(1 - nearest(own[:1000], own, 2)[1][:, 1])
            across.append(1 - nearest(own[:1000], others, 1)[1][:, 0])
    return not within or np.median(np.concatenate(within)) > _REPEATS_RATIO * np.median(
        np.concatenate(across)
    )


def pseudo_labels(
    vectors: np.ndarray, cameras: np.ndarray, repeats: bool, threshold: float, k1: int, k2: int
) -> np.ndarray:
    """(n,) identities from 0. Each has at most one cluster in a camera.

    Args:
        repeats: False leaves each crop a cluster of its own.
        threshold: the mean re-ranked distance, from 0 to 1, up to which a camera's clusters merge.
        k1, k2: as in re-ranking.
    """
    clusters = np.arange(len(vectors))
    for camera in np.unique(cameras) if repeats else ():
        if len(rows := np.flatnonzero(cameras == camera)) > 1:
            clusters[rows] = rows[_clusters(vectors[rows], threshold, k1, k2)]
    _, first, clusters = np.unique(clusters, return_index=True, return_inverse=True)
    centres = np.zeros((len(first), vectors.shape[1]), np.float32)
    np.add.at(centres, clusters, vectors)
    return _joined(centres, cameras[first])[clusters]


def _clusters(vectors: np.ndarray, threshold: float, k1: int, k2: int) -> np.ndarray:
    """Average linkage on k-reciprocal distances."""
    pool = Vectors.checked(vectors, "embeddings")
    distances = np.empty((len(pool), len(pool)), np.float32)
    reranker = Reranker(pool, "cosine", "cpu", k1, k2)
    for index, row in reranker.rerank(distance_rows(pool, pool, "cosine"), np.arange(len(pool))):
        distances[index] = row
    tree = linkage(squareform(np.maximum(distances + distances.T, 0) / 2, checks=False), "average")
    return fcluster(tree, threshold, "distance") - 1


def _joined(centres: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """Link clusters that are each other's nearest in two cameras, the most alike first."""
    links: list[tuple[float, int, int]] = []
    for pair in combinations(np.unique(cameras), 2):
        one, other = (np.flatnonzero(cameras == camera) for camera in pair)
        (there, distances), (back, _) = (
            nearest(centres[one], centres[other], 1),
            nearest(centres[other], centres[one], 1),
        )
        mutual = back[there[:, 0], 0] == np.arange(len(one))
        links += zip(distances[mutual, 0], one[mutual], other[there[mutual, 0]], strict=True)
    members = [[cluster] for cluster in range(len(centres))]
    for _, first, second in sorted(links):
        if not set(cameras[members[first]]) & set(cameras[members[second]]):
            both = members[first] + members[second]
            for cluster in both:
                members[cluster] = both
    return np.unique([group[0] for group in members], return_inverse=True)[1]


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The F1, from 0 to 1, between the pairs that two labellings put together; 1 if neither has any."""

    def pairs(*labels: np.ndarray) -> int:
        counts = np.unique(np.column_stack(labels), axis=0, return_counts=True)[1]
        return int((counts * (counts - 1)).sum())

    total = pairs(first) + pairs(second)
    return 2 * pairs(first, second) / total if total else 1.0
