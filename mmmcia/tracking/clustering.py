"""Pieces joined into tracks by correlation clustering: the surest joins first, in rounds."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit, log_expit

from mmmcia.tracking.appearance import Appearance
from mmmcia.tracking.colocation import Placed, colocated
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.continuation import GroundMotion, continuations, returns
from mmmcia.tracking.matching import match_log_odds
from mmmcia.tracking.observations import Observations, renumber, sum_by
from mmmcia.tracking.tracklets import Edges, Tracklets

_THRESHOLDS = (12, 8, 5, 3, 2, 1, 1, 0, 0, -0.5)  # log odds of a join, by round
_MOTION_FROM, _RETURNS_FROM = 4.0, 1.0  # thresholds under which tracks are long enough for those cues
_LINK_SHARE = 0.6  # of a link's log odds that counts: the cameras' errors are not independent
_MOST = 3.0  # log odds that one moment can give for or against
_CLASH = 4.0  # what two boxes of one image cost a join, for each `error_time`
_OVERSTATEMENT = 3.0  # the cues are not independent, so their sum is divided by this for a probability
_SUREST = 0.99  # both passes can make one mistake


class Clustering(NamedTuple):
    labels: np.ndarray  # (N,) from 0
    confidence: np.ndarray  # (N,) the probability of all the joins that tie a box to the bulk of its track
    # for each join of two lasting parts, the pair of boxes that spoke most for it, and its probability
    joins: Edges


def cluster(
    labels: np.ndarray,
    seen: Observations,
    tracklets: Tracklets,
    placed: Placed,
    appearance: Appearance,
    looks: np.ndarray,
    config: TrackerConfig,
) -> Clustering:
    """Join the pieces that the (N,) ``labels`` number. ``looks`` are the boxes' `Appearance.sums`."""
    evidence = _Evidence(seen, tracklets, placed, appearance, looks, config)
    log_confidence, joins = np.zeros(len(seen)), []
    for threshold in _THRESHOLDS:
        images = _incidence(labels, seen.frame)
        edges, clashes = evidence.between(labels, images, threshold)
        sizes = np.bincount(labels)
        first, second = labels[edges.first], labels[edges.second]
        merged, losses, taken = _contract(images, Edges(first, second, edges.weight), clashes)
        lasting = np.minimum(sizes[first[taken]], sizes[second[taken]]) * seen.tick >= 1
        joins.append(edges.select(taken[lasting]))
        log_confidence += losses[labels]
        labels = merged[labels]
    found = Edges.concatenate(joins)
    return Clustering(
        labels, _SUREST * np.exp(log_confidence), found._replace(weight=expit(found.weight / _OVERSTATEMENT))
    )


class _Evidence:
    """Everything that speaks for or against joining two clusters, as log odds."""

    def __init__(
        self,
        seen: Observations,
        tracklets: Tracklets,
        placed: Placed,
        appearance: Appearance,
        looks: np.ndarray,
        config: TrackerConfig,
    ) -> None:
        self.placed, self.appearance, self.looks, self.config = placed, appearance, looks, config
        self.tick, self.classes, self.open_links = seen.tick, seen.classes, tracklets.open_links
        self.motion = GroundMotion.measure(placed.velocities, tracklets.chains, self.tick)
        self.share = min(1, self.tick / config.error_time)
        self.moment = placed.moments()
        # Every simultaneous pair of boxes costs `_MOST`, which those that stand together win back, and more.
        together = colocated(placed, self.motion.speed)
        together = together._replace(weight=self.share * (np.clip(together.weight, -_MOST, _MOST) + _MOST))
        links = tracklets.links._replace(weight=_LINK_SHARE * tracklets.links.weight)
        self.fixed = Edges.concatenate([together.select(together.weight > 0), links])

    def between(self, labels: np.ndarray, images: csr_matrix, threshold: float) -> tuple[Edges, np.ndarray]:
        """Pairs of clusters over ``threshold``, named by their best boxes, and the images they share."""
        count, moments = labels.max() + 1, _incidence(labels, self.moment)
        clashes, meetings = (images @ images.T).sorted_indices(), (moments @ moments.T).sorted_indices()
        looks = sum_by(labels, self.looks, count)

        def alike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return self.appearance.log_ratio(looks[a], looks[b])

        def contested(links: Edges) -> np.ndarray:
            """Log odds of links between ends and starts, which compete. One inside a cluster has won."""
            a, b = labels[links.first], labels[links.second]
            ratios = np.where(a == b, 8, alike(a, b) - _CLASH * self.share * _lookup(clashes, a, b))
            return match_log_odds(links.first, links.second, links.weight + ratios)

        self.fixed = self.fixed.select(labels[self.fixed.first] != labels[self.fixed.second])
        parts = [
            self.fixed,
            self.open_links._replace(weight=_LINK_SHARE * np.maximum(contested(self.open_links), -2)),
        ]
        if threshold <= _MOTION_FROM:
            links = continuations(self.placed, labels, self.tick, self.motion, self.config.max_gap)
            if threshold <= _RETURNS_FROM and len(self.appearance.variety):
                links = _pooled(
                    links,
                    returns(
                        self.placed,
                        labels,
                        self.classes,
                        looks[:, -1],
                        self.tick,
                        self.motion,
                        self.config.memory,
                        alike,
                        clashes,
                    ),
                )
            parts.append(links._replace(weight=np.maximum(contested(links), -3)))
        edges = Edges.concatenate(parts)
        edges = edges.select(labels[edges.first] != labels[edges.second])
        a, b = labels[edges.first], labels[edges.second]
        keys, which = np.unique(np.minimum(a, b) * count + np.maximum(a, b), return_inverse=True)
        a, b = np.divmod(keys, count)
        clash, met = _lookup(clashes, a, b), _lookup(meetings, a, b)
        weights = np.bincount(which, edges.weight, len(keys)) - self.share * (
            _MOST * (met - clash) + _CLASH * clash
        )
        weights += alike(a, b)
        order = np.flatnonzero((weights > threshold)[which])
        order = order[np.argsort(edges.weight[order], kind="stable")]
        best = np.zeros(len(keys), int)
        best[which[order]] = order  # the last, and so the strongest, stays
        return edges.select(best)._replace(weight=weights).select(weights > threshold), clash[
            weights > threshold
        ]


def _pooled(one: Edges, other: Edges) -> Edges:
    """A link that both explain gets the sum of their likelihood ratios."""
    both = Edges.concatenate([one, other])
    _, first, which = np.unique(
        both.first * (both.second.max(initial=0) + 1) + both.second, return_index=True, return_inverse=True
    )
    return both.select(first)._replace(weight=np.log(np.bincount(which, np.exp(both.weight), len(first))))


def _incidence(labels: np.ndarray, columns: np.ndarray) -> csr_matrix:
    return csr_matrix((np.ones(len(labels), np.int32), (labels, columns)))


def _lookup(matrix: csr_matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.asarray(matrix[rows, columns]).ravel() if len(rows) else np.zeros(0)


def _contract(
    images: csr_matrix, edges: Edges, clashes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join each cluster along its best edge, unless that brings a clash which the edge has not paid for.

    Returns each cluster's new label, the log probability of the joins in which it was on the smaller side,
    and the edges that were taken.
    """
    order = np.argsort(-edges.weight, kind="stable")
    ends = np.column_stack([edges.first[order], edges.second[order]]).ravel()
    best = order[np.unique(np.unique(ends, return_index=True)[1] // 2)]
    parent, taken, smaller = list(range(images.shape[0])), [], []
    held: dict[int, set[int]] = {}

    def root(node: int) -> int:
        while parent[node] != node:
            node = parent[node]
        if node not in held:
            held[node] = set(images.indices[images.indptr[node] : images.indptr[node + 1]].tolist())
        return node

    for edge, first, second, paid in (
        np.column_stack([best, edges.first[best], edges.second[best], clashes[best]]).astype(int).tolist()
    ):
        small, large = sorted((root(first), root(second)), key=lambda node: len(held[node]))
        if small != large and len(held[small] & held[large]) <= paid:
            parent[small] = large
            held[large] |= held.pop(small)
            taken.append(edge)
            smaller.append(small)
    roots, losses = np.array(parent), np.zeros(len(parent))
    losses[smaller] = log_expit(edges.weight[taken] / _OVERSTATEMENT)
    while (roots[roots] != roots).any():
        roots, losses = roots[roots], losses + losses[roots]
    return renumber(roots), losses, np.array(taken, int)
