"""Ids that outlast tracks: appearance gives a returning object its old id, and undoes a swap."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmmcia.tracking.appearance import Appearance
from mmmcia.tracking.colocation import KINDS_A_GROUND
from mmmcia.tracking.continuation import RETURN_OVERLAP
from mmmcia.tracking.graph import FORBIDDEN, NEGLIGIBLE
from mmmcia.tracking.live import LiveTracks

_REMEMBERED = 256  # the most ids that have left
_SWAP_THRESHOLD = 5.0  # log odds that appearance must show before two established tracks swap their ids
_SAMPLES_TO_SWAP = 6.0  # independent samples of appearance, from which an id can be swapped
_SAMPLES_TO_COMPARE = 1.5  # and from which it is compared at all


@dataclass
class _Identity:
    feature_sums: np.ndarray  # like one track's `LiveTracks.feature_sums`, over the id's life
    kind: int  # its class
    first: float  # when it was first and last alive
    last: float
    impostor: float = 0.0  # the likeness of the most alike object that was beside it, and so surely another


class Identities:
    """The appearance of each id that is alive, or that left within ``memory`` seconds."""

    def __init__(self, memory: float) -> None:
        self.memory = memory
        self._known: dict[int, _Identity] = {}

    def revise(self, tracks: LiveTracks, appearance: Appearance, now: float, share: float) -> None:
        """Add a ``share`` of the tracks' recent embeddings to their ids, and change those that look wrong."""
        named = np.flatnonzero(tracks.ids >= 0)
        for track in named.tolist():
            feature_sums, kind = tracks.feature_sums[track], tracks.kinds[track] % KINDS_A_GROUND
            own = self._known.setdefault(tracks.ids[track], _Identity(feature_sums[:0], kind, now, now))
            own.feature_sums = _added(own.feature_sums, share * feature_sums)
            own.last = max(own.last, tracks.times[track].max())
        alive = set(tracks.ids[named].tolist())
        left = [
            name for name, own in self._known.items() if name not in alive and now - own.last <= self.memory
        ]
        left = sorted(left, key=lambda name: self._known[name].last)[-_REMEMBERED:]
        self._known = {name: self._known[name] for name in (*left, *alive)}
        if len(named) and len(appearance.identity_variance):
            self._undo_swaps(tracks, named, appearance)
            self._reidentify(tracks, named, left, appearance)

    def _undo_swaps(self, tracks: LiveTracks, named: np.ndarray, appearance: Appearance) -> None:
        """Deal the ids out again among the ``named`` tracks by recent appearance, and note the impostors."""
        here = [self._known[name] for name in tracks.ids[named].tolist()]
        stored, recent = _pooled(here, appearance), appearance.pooled(tracks.feature_sums[named])
        scores, itself = appearance.log_ratio(recent[:, None], stored), np.eye(len(named), dtype=bool)
        free = (stored[:, -1] >= _SAMPLES_TO_SWAP) & (recent[:, -1] >= _SAMPLES_TO_COMPARE)
        kinds = tracks.kinds[named]
        allowed = free[:, None] & free & (kinds[:, None] == kinds)
        scores = np.where(
            itself, np.maximum(scores, NEGLIGIBLE) + _SWAP_THRESHOLD, np.where(allowed, scores, FORBIDDEN)
        )
        tracks.ids[named] = tracks.ids[named[linear_sum_assignment(scores, maximize=True)[1]]]

        visible = tracks.times[named] == tracks.times[named].max(axis=0)
        beside = (visible @ visible.T) & ~itself & (stored[:, -1] >= _SAMPLES_TO_COMPARE)
        likeness = np.where(beside, appearance.log_ratio(stored[:, None], stored), 0).max(axis=1)
        for own, value, accompanied in zip(here, likeness.tolist(), beside.any(axis=1), strict=True):
            own.impostor = value if accompanied else own.impostor

    def _reidentify(
        self, tracks: LiveTracks, named: np.ndarray, left: list[int], appearance: Appearance
    ) -> None:
        """Give the ``named`` tracks those ids of ``left`` that they resemble more than any impostor did."""
        if not left:
            return
        here, gone = ([self._known[name] for name in names] for names in (tracks.ids[named].tolist(), left))
        (kind, first, _, impostor), (their_kind, _, last, their_impostor) = (
            np.array([(own.kind, own.first, own.last, own.impostor) for own in side]).T
            for side in (here, gone)
        )
        ours, theirs = _pooled(here, appearance), _pooled(gone, appearance)
        possible = (kind[:, None] == their_kind) & (first[:, None] > last - RETURN_OVERLAP)
        possible &= (ours[:, -1:] >= _SAMPLES_TO_COMPARE) & (theirs[:, -1] >= _SAMPLES_TO_COMPARE)
        gains = appearance.log_ratio(ours[:, None], theirs) - np.maximum(impostor[:, None], their_impostor)
        gains = np.maximum(gains - np.log(np.maximum(possible.sum(axis=1, keepdims=True), 1)), 0) * possible
        for row, column in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
            if gains[row, column]:
                new = self._known.pop(tracks.ids[named[row]])
                gone[column].feature_sums = _added(gone[column].feature_sums, new.feature_sums)
                gone[column].last = new.last
                tracks.ids[named[row]] = left[column]


def _pooled(identities: list[_Identity], appearance: Appearance) -> np.ndarray:
    return np.array([appearance.pooled(own.feature_sums, slice(len(own.feature_sums))) for own in identities])


def _added(feature_sums: np.ndarray, more: np.ndarray) -> np.ndarray:
    """The sum of (C, D + 1) feature sums, where ``more`` may know further cameras."""
    total = more.copy()
    total[: len(feature_sums)] += feature_sums
    return total
