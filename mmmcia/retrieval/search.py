"""Exact search of one stored block of unit embeddings, some of whose rows no longer count."""

from importlib.util import find_spec

import numpy as np

from mmmcia.retrieval.distances import distance_rows
from mmmcia.retrieval.embedded import Vectors
from mmmcia.retrieval.neighbours import smallest

# faiss is the faster from about here. For fewer queries it reads the gallery once for each of them.
_FAISS_FROM_ROWS = 50_000
_FAISS_FROM_QUERIES = 256


def best_rows(queries: np.ndarray, entries: np.ndarray, skipped: np.ndarray, k: int) -> np.ndarray:
    """The ``k`` rows (Q, k) of ``entries`` (G, D) most like each of ``queries`` (Q, D), in no set order.

    Both hold unit vectors. ``k`` is at most the number of rows that are not ``skipped``, and of rows that
    tie for the last place, the first are taken.
    """
    rows, unsettled = np.empty((len(queries), k), np.int64), np.arange(len(queries))
    if len(entries) >= _FAISS_FROM_ROWS and len(queries) >= _FAISS_FROM_QUERIES and find_spec("faiss"):
        rows, unsettled = _shortlist(queries, entries, skipped, k)
    if len(unsettled):
        for index, row in distance_rows(_unit(queries), _unit(entries), "cosine", which=unsettled):
            row[skipped] = np.inf
            rows[index] = smallest(row, k)
    return rows


def _shortlist(
    queries: np.ndarray, entries: np.ndarray, skipped: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """faiss's answer, and the queries for which it may be wrong.

    faiss keeps any of the rows that tie for its last place, so it is asked for more than ``k``, and is
    believed only where the k-th row that counts beats that last place.
    """
    import faiss

    depth = min(len(entries), k + 4 + min(len(skipped), 2 * k + 8))
    scores, rows = faiss.knn(queries, entries, depth, faiss.METRIC_INNER_PRODUCT)
    last = scores[:, -1].copy()
    scores[np.isin(rows, skipped)] = -np.inf
    order = np.lexsort((rows, -scores))[:, :k]
    kth = np.take_along_axis(scores, order, axis=1)[:, -1]
    return np.take_along_axis(rows, order, axis=1), np.flatnonzero(kth <= last)


def _unit(values: np.ndarray) -> Vectors:
    ones = np.ones(len(values), np.float32)
    return Vectors(values, ones, ones)
