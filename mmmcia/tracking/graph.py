"""Weighted pairs of boxes: their components, and their odds when each box can have only one partner."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

NEGLIGIBLE = -3.0  # log odds under which a link is not worth weighing
FORBIDDEN = -1e3  # log odds that rule a pair out, and still add up without NaN
_ITERATIONS = 8
_LARGEST_LOG_RATIO = 25.0  # beyond it the messages' subtractions would lose every digit


class Edges(NamedTuple):
    """Pairs of boxes, with the log odds that the two show one object."""

    first: np.ndarray  # (E,) int
    second: np.ndarray  # (E,) int
    weight: np.ndarray  # (E,)

    def select(self, index: np.ndarray) -> "Edges":
        return Edges(self.first[index], self.second[index], self.weight[index])

    @classmethod
    def concatenate(cls, parts: list["Edges"]) -> "Edges":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(count,) labels from 0, shared by the items that the pairs connect."""
    graph = coo_matrix((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def match_log_odds(left: np.ndarray, right: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """(E,) marginal log odds of the edges of a bipartite matching, by belief propagation.

    ``log_ratios`` compares "these two are one object" with "neither has a partner". An edge loses what
    its rivals at either end gain. On a graph without cycles the result is exact.
    """
    ratios = np.exp(np.minimum(log_ratios, _LARGEST_LOG_RATIO))
    free_right = free_left = np.ones(len(ratios))
    for _ in range(_ITERATIONS):
        claims = ratios * free_right
        free_left = 1 / (1 + (np.bincount(left, claims)[left] - claims))
        claims = ratios * free_left
        free_right = 1 / (1 + (np.bincount(right, claims)[right] - claims))
    return np.log(ratios * free_left * free_right + 1e-300)
