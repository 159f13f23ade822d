"""Ids that outlast tracks: appearance gives a returning object its old id, and undoes a swap."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmmcia.tracking.appearance import Appearance
from mmmcia.tracking.colocation import KINDS_A_GROUND
from mmmcia.tracking.live import LiveTracks

_MOST = 256  # ids that are remembered
_LOYALTY = 5.0  # log odds that appearance must show before an established track changes its id
_RETURN = 1.0  # likewise for a young track, besides the log of how many have left
_FEWEST_LOOKS = 0.7  # with fewer recent ones, a track keeps its id
_YOUNG = 6.0  # looks, up to which an id is too new to be defended by its own appearance


class Identities:
    def __init__(self, memory: float) -> None:
        self.memory = memory
        self._looks: dict[int, np.ndarray] = {}  # like `LiveTracks.looks`, over the id's life
        self._last: dict[int, tuple[float, int]] = {}  # when each was last seen, and its class

    def revise(self, tracks: LiveTracks, appearance: Appearance, now: float, share: float) -> None:
        """Assign the remembered ids to the tracks afresh, which then add a ``share`` of their looks."""
        named = np.flatnonzero(tracks.ids >= 0)
        cameras = tracks.looks.shape[1]
        for track in named.tolist():
            own = self._looks.get(tracks.ids[track], tracks.looks[track, :0])
            self._looks[tracks.ids[track]] = np.vstack(
                [own, np.zeros((cameras - len(own), own.shape[1]), np.float32)]
            )
            self._last[tracks.ids[track]] = now, tracks.kinds[track] % KINDS_A_GROUND
        latest = sorted(self._last, key=self._last.__getitem__)[-max(_MOST, len(named)) :]
        ids = np.array([own for own in latest if now - self._last[own][0] <= self.memory], int)
        self._looks = {own: self._looks[own] for own in ids.tolist()}
        self._last = {own: self._last[own] for own in ids.tolist()}
        if len(named) and len(appearance.variety):
            stored = np.array(
                [appearance.pooled(looks, np.arange(len(looks))) for looks in self._looks.values()]
            )
            scores = appearance.log_ratio(appearance.pooled(tracks.looks[named])[:, None], stored)
            own, young = tracks.ids[named, None] == ids, stored[:, -1] < _YOUNG
            left = ~own.any(axis=0)
            # Objects in view beside a track are surely others, so an id that left must be more alike than
            # theirs.
            impostor = np.where(own | left | young, 0, scores).max(axis=1, keepdims=True, initial=0)
            scores = np.where(
                own,
                np.where(young, _RETURN + np.log1p(left.sum()) + impostor, np.maximum(scores, -3) + _LOYALTY),
                scores,
            )
            scores[:, young] = np.where(own, scores, 0)[:, young]
            scores[
                tracks.kinds[named, None] % KINDS_A_GROUND
                != np.array([kind for _, kind in self._last.values()])
            ] = -1e3
            scores[(tracks.looks[named, :, -1].sum(axis=1) < _FEWEST_LOOKS)[:, None] & ~own] = -1e3
            tracks.ids[named] = ids[linear_sum_assignment(scores, maximize=True)[1]]
        for track in named.tolist():
            looks = self._looks[tracks.ids[track]]
            looks += share * tracks.looks[track, : len(looks)]
