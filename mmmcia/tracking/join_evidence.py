"""Everything that speaks for or against joining two clusters of boxes, as log odds."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from mmmcia.tracking.appearance import Appearance
from mmmcia.tracking.colocation import Placed, colocated
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.continuation import ReturnCues, continuations, returns
from mmmcia.tracking.graph import NEGLIGIBLE, Edges, match_log_odds
from mmmcia.tracking.motion import GroundMotion
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.tracklets import LINK_SHARE, Tracklets
from mmmcia.utils.groups import sum_by

_MOTION_FROM, _RETURNS_FROM = 4.0, 1.0  # thresholds under which tracks are long enough for those cues
# Log odds:
_MOMENT_LIMIT = 3.0  # that one moment can give for or against
_CLASH_COST = 4.0  # of two boxes in one image, for each `error_time`
_SETTLED = 8  # added to a link within one cluster, which has beaten its rivals
_WEAKEST_OPEN_LINK = -2


@dataclass(eq=False)
class JoinEvidence:
    """For one run of `cluster`: clusters may only grow from call to call."""

    seen: Observations
    tracklets: Tracklets
    placed: Placed
    appearance: Appearance
    sums: np.ndarray  # (N, d + 1) the boxes' `Appearance.sums`
    config: TrackerConfig

    def __post_init__(self) -> None:
        self._motion = GroundMotion.measure(self.placed.velocities, self.tracklets.chains, self.seen.tick)
        self._share = min(1, self.seen.tick / self.config.error_time)  # of an independent moment, in a tick
        self._moments = self.placed.moments()
        # Every simultaneous pair of boxes costs the limit. Those that stand together win it back, and more.
        together, links = colocated(self.placed, self._motion.speed), self.tracklets.links
        gains = self._share * (np.clip(together.weight, -_MOMENT_LIMIT, _MOMENT_LIMIT) + _MOMENT_LIMIT)
        self._box_edges = Edges.concatenate(
            [
                together._replace(weight=gains).select(gains > 0),
                links._replace(weight=LINK_SHARE * links.weight),
            ]
        )

    def between(self, labels: np.ndarray, images: csr_matrix, threshold: float) -> tuple[Edges, np.ndarray]:
        """The pairs of clusters whose log odds pass ``threshold``, and how many images show both of each.

        A pair is named by the two boxes that speak most for it. ``images`` is the clusters' `incidence`.
        """
        count, moments = labels.max() + 1, incidence(labels, self._moments)
        clashes, meetings = (images @ images.T).sorted_indices(), (moments @ moments.T).sorted_indices()
        sums = sum_by(labels, self.sums, count)
        self._box_edges = _across(self._box_edges, labels)
        edges = _across(
            Edges.concatenate([self._box_edges, *self._links(labels, sums, clashes, threshold)]), labels
        )

        a, b = labels[edges.first], labels[edges.second]
        pairs, pair_of = np.unique(np.minimum(a, b) * count + np.maximum(a, b), return_inverse=True)
        a, b = np.divmod(pairs, count)
        clash, met = _lookup(clashes, a, b), _lookup(meetings, a, b)
        costs = self._share * (_MOMENT_LIMIT * (met - clash) + _CLASH_COST * clash)
        weights = np.bincount(pair_of, edges.weight, len(pairs)) - costs + self._likeness(sums, a, b)
        passing = weights > threshold

        order = np.flatnonzero(passing[pair_of])
        order = order[np.argsort(edges.weight[order], kind="stable")]
        best = np.zeros(len(pairs), int)
        best[pair_of[order]] = order  # the last, and so the strongest, stays
        return edges.select(best)._replace(weight=weights).select(passing), clash[passing]

    def _links(
        self, labels: np.ndarray, sums: np.ndarray, clashes: csr_matrix, threshold: float
    ) -> list[Edges]:
        """From ends to later starts: in one image, on the ground, and after a long absence."""

        def against_rivals(links: Edges) -> np.ndarray:
            a, b = labels[links.first], labels[links.second]
            ratios = self._likeness(sums, a, b) - _CLASH_COST * self._share * _lookup(clashes, a, b)
            return match_log_odds(
                links.first, links.second, links.weight + np.where(a == b, _SETTLED, ratios)
            )

        links, tick = self.tracklets.open_links, self.seen.tick
        in_image = links._replace(weight=LINK_SHARE * np.maximum(against_rivals(links), _WEAKEST_OPEN_LINK))
        if threshold > _MOTION_FROM:
            return [in_image]
        links = continuations(self.placed, labels, tick, self._motion, self.config.max_gap)
        if threshold <= _RETURNS_FROM and len(self.appearance.identity_variance):
            cues = ReturnCues(sums[:, -1], partial(self._likeness, sums), clashes)
            links = _pooled(links, returns(self.placed, labels, tick, self._motion, self.config.memory, cues))
        return [in_image, links._replace(weight=np.maximum(against_rivals(links), NEGLIGIBLE))]

    def _likeness(self, sums: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.appearance.log_ratio(sums[first], sums[second])


def incidence(labels: np.ndarray, columns: np.ndarray) -> csr_matrix:
    """Sparse (clusters, columns): how many of each cluster's boxes have each of the (N,) ``columns``."""
    return csr_matrix((np.ones(len(labels), np.int32), (labels, columns)))


def _across(edges: Edges, labels: np.ndarray) -> Edges:
    return edges.select(labels[edges.first] != labels[edges.second])


def _pooled(one: Edges, other: Edges) -> Edges:
    """A link that both explain gets the sum of their likelihood ratios."""
    both = Edges.concatenate([one, other])
    _, first, which = np.unique(
        both.first * (both.second.max(initial=0) + 1) + both.second, return_index=True, return_inverse=True
    )
    return both.select(first)._replace(weight=np.log(np.bincount(which, np.exp(both.weight), len(first))))


def _lookup(matrix: csr_matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.asarray(matrix[rows, columns]).ravel() if len(rows) else np.zeros(0)
