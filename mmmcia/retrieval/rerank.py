"""Query expansion and k-reciprocal re-ranking (Zhong et al., CVPR 2017) on sparse neighbour lists.

Both work on a pool of N items: the queries, then the gallery.
"""

import numpy as np
from scipy.sparse import csr_matrix

from mmmcia.retrieval.distances import Rows, distances_to
from mmmcia.retrieval.embedded import Vectors
from mmmcia.retrieval.neighbours import neighbour_lists

BASE_WEIGHT = 0.3
EXPANSION_NEIGHBOURS, EXPANSION_POWER = 5, 3


def expanded(pool: Vectors, device: str = "cpu") -> Vectors:
    """Each item as the mean of its nearest items by cosine, itself included, weighted by cosine cubed.

    A neighbour with a negative cosine has no weight.
    """
    lists, _ = neighbour_lists(pool, EXPANSION_NEIGHBOURS, "cosine", device)
    means = np.empty_like(pool.values)
    for index, members in enumerate(lists):
        near = pool[members]
        weights = (1 - distances_to(pool, index, near, "cosine")).clip(min=0) ** EXPANSION_POWER
        means[index] = weights @ near.values / len(members)
    return Vectors.checked(means, "expanded embeddings")


class Reranker:
    """The k-reciprocal weights of a pool, found once for any split of it into queries and gallery.

    An item's set is drawn from its ``k1`` nearest, and its weights are averaged over its ``k2`` nearest.
    """

    def __init__(self, pool: Vectors, metric: str, device: str = "cpu", k1: int = 20, k2: int = 6) -> None:
        self._metric = metric
        lists, self._farthest = neighbour_lists(pool, max(k1 + 1, k2), metric, device)
        weights = reciprocal_sets(lists, k1).astype(np.float32)
        for index in range(len(pool)):
            span = slice(*weights.indptr[index : index + 2])
            distances = distances_to(pool, index, pool[weights.indices[span]], metric)
            closeness = np.exp(-self._base(distances, index))
            weights.data[span] = closeness / closeness.sum()
        near = lists[:, :k2]
        self._weights = (_adjacency(near) @ weights / near.shape[1]).astype(np.float32)

    def rerank(self, rows: Rows, gallery: np.ndarray) -> Rows:
        """Mix the Jaccard distance into plain ``rows``. Their indices and ``gallery`` point into the pool."""
        holders = self._weights[gallery].T.tocsr()
        for index, row in rows:
            span = slice(*self._weights.indptr[index : index + 2])
            shared = holders[self._weights.indices[span]]
            minima = np.minimum(shared.data, self._weights.data[span].repeat(np.diff(shared.indptr)))
            overlap = np.bincount(shared.indices, minima, len(gallery)).astype(np.float32)
            jaccard = 1 - overlap / (2 - overlap)
            yield index, (1 - BASE_WEIGHT) * jaccard + BASE_WEIGHT * self._base(row, index)

    def _base(self, distances: np.ndarray, index: int) -> np.ndarray:
        """The squared distance as a share of the item's largest. Euclidean distances come squared."""
        farthest = self._farthest[index]
        if farthest <= 0:
            return np.zeros_like(distances)
        # The clip matters only when all items are alike, and the distances are rounding errors.
        share = (distances / farthest).clip(0, 1)
        return share**2 if self._metric == "cosine" else share


def reciprocal_sets(lists: np.ndarray, k1: int) -> csr_matrix:
    """Sparse (N, N), non-zero at each item's mutual neighbours and at the smaller sets that they bring.

    A mutual neighbour brings its own mutual set at half the depth if over two thirds of it is there already.
    """
    mutual, half = _mutual(lists[:, : k1 + 1]), _mutual(lists[:, : round(k1 / 2) + 1])
    brings = (mutual @ half.T).multiply(mutual).tocsr()
    brings.data = (3 * brings.data > 2 * np.diff(half.indptr)[brings.indices]).astype(np.int32)
    brings.eliminate_zeros()
    return mutual + brings @ half


def _mutual(lists: np.ndarray) -> csr_matrix:
    adjacency = _adjacency(lists)
    return adjacency.multiply(adjacency.T).tocsr()


def _adjacency(lists: np.ndarray) -> csr_matrix:
    items, depth = lists.shape
    starts = np.arange(items + 1) * depth
    return csr_matrix((np.ones(lists.size, np.int32), lists.flatten(), starts), shape=(items, items))
