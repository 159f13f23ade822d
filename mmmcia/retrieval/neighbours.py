"""Nearest neighbours, exact and in blocks."""

import numpy as np

from mmmcia.retrieval.distances import check_metric, distance_rows
from mmmcia.retrieval.embedded import Vectors, checked_pair
from mmmcia.utils.errors import InputError


def nearest(
    query: np.ndarray, gallery: np.ndarray, k: int, metric: str = "cosine", device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """The ``k`` nearest of ``gallery`` (G, D) to each of ``query`` (Q, D), with ties in gallery order.

    Returns:
        Indices, int64, and ascending distances (1 − cosine, or Euclidean), float32. Both are (Q, min(k, G)).
    """
    check_metric(metric)
    if k < 1:
        raise InputError(f"the number of neighbours must be at least 1, not {k}")
    return nearest_vectors(*checked_pair(query, gallery), k, metric, device)


def nearest_vectors(
    queries: Vectors, entries: Vectors, k: int, metric: str, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """`nearest`, for embeddings that have been checked."""
    indices = np.empty((len(queries), min(k, len(entries))), np.int64)
    distances = np.empty(indices.shape, np.float32)
    if indices.size:
        for index, row in distance_rows(queries, entries, metric, device):
            indices[index] = smallest(row, indices.shape[1])
            distances[index] = row[indices[index]]
    distances = distances.clip(min=0)
    return indices, distances if metric == "cosine" else np.sqrt(distances)


def neighbour_lists(pool: Vectors, k: int, metric: str, device: str) -> tuple[np.ndarray, np.ndarray]:
    """Each item's nearest items (N, min(k, N)), itself first even among copies, and its largest distance."""
    indices = np.empty((len(pool), min(k, len(pool))), np.int64)
    farthest = np.empty(len(pool), np.float32)
    for index, row in distance_rows(pool, pool, metric, device):
        farthest[index] = row.max()
        row[index] = -np.inf
        indices[index] = smallest(row, indices.shape[1])
    return indices, farthest


def smallest(row: np.ndarray, k: int) -> np.ndarray:
    """Indices of the ``k`` ≤ len(row) smallest values, ascending, with ties in index order."""
    # The k-th smallest of a sample bounds the answer, and leaves about √(k·G) values to sort.
    sample = row[:: max(1, int((len(row) / k) ** 0.5 / 2))]
    near = np.flatnonzero(row <= np.partition(sample, k - 1)[k - 1])
    return near[row[near].argsort(kind="stable")[:k]]
