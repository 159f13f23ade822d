"""Pieces joined into tracks by correlation clustering: the surest joins first, in rounds."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit, log_expit

from mmmcia.tracking.graph import Edges
from mmmcia.tracking.join_evidence import JoinEvidence, incidence
from mmmcia.tracking.observations import Observations
from mmmcia.utils.groups import renumber

_THRESHOLDS = (12, 8, 5, 3, 2, 1, 1, 0, 0, -0.5)  # log odds of a join, by round
_TEMPERATURE = 3.0  # the cues are not independent, so their sum is divided by this for a probability
_HIGHEST_CONFIDENCE = 0.99  # both passes can make one mistake
_LASTING = 1.0  # seconds of boxes, from which a part's joins are reported


class Clustering(NamedTuple):
    labels: np.ndarray  # (N,) from 0
    confidence: np.ndarray  # (N,) the probability of all the joins that tie a box to the bulk of its track
    # for each join of two lasting parts, the pair of boxes that spoke most for it, and its probability
    joins: Edges


def cluster(labels: np.ndarray, seen: Observations, evidence: JoinEvidence) -> Clustering:
    """Join the pieces that the (N,) ``labels`` number from 0, in rounds of falling thresholds."""
    log_confidence, joins = np.zeros(len(seen)), []
    for threshold in _THRESHOLDS:
        images = incidence(labels, seen.frame)
        edges, clashes = evidence.between(labels, images, threshold)
        sizes = np.bincount(labels)
        first, second = labels[edges.first], labels[edges.second]
        merged, log_probabilities, taken = _contract(images, Edges(first, second, edges.weight), clashes)
        lasting = np.minimum(sizes[first[taken]], sizes[second[taken]]) * seen.tick >= _LASTING
        joins.append(edges.select(taken[lasting]))
        log_confidence += log_probabilities[labels]
        labels = merged[labels]
    found = Edges.concatenate(joins)
    return Clustering(
        labels,
        _HIGHEST_CONFIDENCE * np.exp(log_confidence),
        found._replace(weight=expit(found.weight / _TEMPERATURE)),
    )


def _contract(
    images: csr_matrix, edges: Edges, clashes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join each cluster along its best edge, unless it then shares more images than the edge's ``clashes``.

    ``edges`` are between clusters, and ``images`` is their sparse (K, images) incidence. Returns each
    cluster's new label, the log probability of the joins in which it was the smaller, and the edges taken.
    """
    order = np.argsort(-edges.weight, kind="stable")
    ends = np.column_stack([edges.first[order], edges.second[order]]).ravel()
    best = order[np.unique(np.unique(ends, return_index=True)[1] // 2)]
    parent, taken, smaller = list(range(images.shape[0])), [], []
    images_of: dict[int, set[int]] = {}

    def root(node: int) -> int:
        while parent[node] != node:
            node = parent[node]
        if node not in images_of:
            images_of[node] = set(images.indices[images.indptr[node] : images.indptr[node + 1]].tolist())
        return node

    for edge, first, second, allowed in (
        np.column_stack([best, edges.first[best], edges.second[best], clashes[best]]).astype(int).tolist()
    ):
        small, large = sorted((root(first), root(second)), key=lambda node: len(images_of[node]))
        if small != large and len(images_of[small] & images_of[large]) <= allowed:
            parent[small] = large
            images_of[large] |= images_of.pop(small)
            taken.append(edge)
            smaller.append(small)
    roots, log_probabilities = np.array(parent), np.zeros(len(parent))
    log_probabilities[smaller] = log_expit(edges.weight[taken] / _TEMPERATURE)
    while (roots[roots] != roots).any():  # pointer jumping, which sums along each path to its root
        roots, log_probabilities = roots[roots], log_probabilities + log_probabilities[roots]
    return renumber(roots), log_probabilities, np.array(taken, int)
