"""Following objects from moment to moment: each camera's boxes are assigned to the live tracks.

A track is expected where its own motion and the other cameras put it, so those carry it through an occlusion.
A box that continues a track's last one in the image is favoured, until the other cameras have contradicted it
long enough.

The arrays are small, so the time goes into the number of NumPy calls, and the code keeps that low.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from mmmcia.tracking.appearance import Appearance
from mmmcia.tracking.box_motion import BoxMotion
from mmmcia.tracking.colocation import log_ratio_of_places
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.densities import DEGREES_OF_FREEDOM, entries
from mmmcia.tracking.graph import FORBIDDEN
from mmmcia.tracking.live import NEVER, LiveTracks
from mmmcia.tracking.measurements import Measurements, swap_form
from mmmcia.tracking.motion import GroundMotion
from mmmcia.tracking.tracklets import LINK_SHARE, LONGEST_LINK

_SWEEPS = 3  # assignments of one moment, at most; in each, a camera hears what the others last chose
# Log odds:
_CONTINUITY = 1.0  # that a box shows a known object and no new one
_LINK_OFFSET, _STRONGEST_LINK = 1.3, 8.0  # added to a link in the image, and the most that it can give
_UNSEEN_COST = 1.0  # for each second without a box
_WEAK_COST = 2.0  # of a weak detection
_UNCONFIRMED_COST = 1.0  # of a track without an id
_MERGE_THRESHOLD = 5.0  # from which two tracks in different cameras are one
_MOMENT_LIMIT = 3  # the most that one moment adds to a contradiction or a merge
# Seconds:
APPEARANCE_FADE_TIME = 2.0  # over which a track's recent embeddings fade
_MERGE_INTERVAL = 0.3  # between searches for tracks to merge
_UNCONFIRMED_GAP = 0.3  # that a track without an id survives unseen
_SYMMETRIC = np.array([[0, 1], [1, 2]])  # xx, xy and yy as a matrix
_ONES = np.ones(4)  # a product with it is quicker than a sum over so short an axis


class Statistics(NamedTuple):
    """What has been measured of a recording."""

    box_motion: BoxMotion  # (C, 4) each
    ground_motion: GroundMotion
    appearance: Appearance


class Follower:
    """Tracks that take one moment's boxes at a time. ``statistics`` may be replaced between steps.

    Attributes:
        tracks: those that are alive.
        issued: how many ids have been given out.
        merges: the pairs of ids that the last step found to be one; −1 is a track without an id.
    """

    def __init__(self, statistics: Statistics, config: TrackerConfig) -> None:
        self.statistics, self.config, self.issued = statistics, config, 0
        self.tracks = self._born(np.zeros(0, int), np.zeros((0, 2)))
        self.merges: list[tuple[int, int]] = []
        self.now = self._merged = NEVER

    def step(self, seen: Measurements, now: float) -> tuple[np.ndarray, np.ndarray]:
        """Take in at least one box, from at most one frame of each camera, at a later time than the last.

        Returns each box's (n,) place in ``tracks``, or −1, and the (n,) probability of that choice.
        """
        tracks, elapsed, self.now = self.tracks, now - self.now, now
        # A track lasts through one frame interval however long, and an unconfirmed one through little more.
        unseen = np.maximum(now - elapsed - tracks.times.max(axis=1), 0)
        alive = unseen + elapsed <= np.where(tracks.ids < 0, elapsed + _UNCONFIRMED_GAP, self.config.max_gap)
        if not alive.all() or elapsed > self.config.max_gap:
            alive &= elapsed <= self.config.max_gap
            tracks.keep(alive)
            unseen = unseen[alive]
        owner, confidence = np.full(len(seen.camera), -1), np.ones(len(seen.camera))
        if len(tracks):
            tracks.predict(elapsed, self.statistics.ground_motion.acceleration, self.config.velocity_time)
            owner, confidence = self._assign(seen, unseen, min(elapsed / self.config.error_time, 1))

        taken, found = seen, owner
        if owner.min() < 0:
            if len(lone := ((owner < 0) & seen.strong).nonzero()[0]):
                owner[lone] = self._start(seen.select(lone))
            taken, found = seen.select(owner >= 0), owner[owner >= 0]
        members = (np.arange(len(tracks))[:, None] == found).astype(float)
        summed = members @ taken.information
        tracks.correct(summed[:, _SYMMETRIC], summed[:, 3:, None])
        tracks.follow((found, taken.camera), taken.values, taken.size, taken.time, self.statistics.box_motion)
        if taken.feature_sums.shape[1] > 1:
            tracks.feature_sums *= np.float32(np.exp(-elapsed / APPEARANCE_FADE_TIME))
            tracks.feature_sums[found, taken.camera] += taken.feature_sums
        self.merges = []
        if now - self._merged >= _MERGE_INTERVAL:
            owner = self._merge(owner, seen.camera, min((now - self._merged) / self.config.error_time, 1))
            self._merged = now
        # Boxes get no id while their track waits, so here half of `min_duration` is enough.
        if tracks.ids.min(initial=0) < 0:
            tracks.strong_time += np.bincount(owner + 1, seen.strong_time, len(tracks) + 1)[1:]
            new = ((tracks.ids < 0) & (tracks.strong_time >= self.config.min_duration / 2 - 1e-6)).nonzero()[
                0
            ]
            tracks.ids[new] = self.issued + np.arange(len(new))
            self.issued += len(new)
        return owner, confidence

    def _assign(self, seen: Measurements, unseen: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Assign each camera's boxes against the estimate from the others, until no choice changes.

        Args:
            unseen: (K,) seconds for which each track has had no box.
            share: how much of an independent observation one moment is.
        """
        tracks, camera, appearance = self.tracks, seen.camera, self.statistics.appearance
        boxes, cameras = np.arange(len(camera)), tracks.times.shape[1]
        links = self._links(seen)  # (n, K), as all scores are
        other_cues = np.where(
            seen.kinds[:, None] == tracks.kinds,
            _CONTINUITY - _UNSEEN_COST * unseen - _UNCONFIRMED_COST * (tracks.ids < 0),
            FORBIDDEN,
        )
        other_cues -= _WEAK_COST * ~seen.strong[:, None]
        if len(appearance.identity_variance):
            feature_sums = appearance.pooled(seen.feature_sums[:, None], camera[:, None])
            other_cues += appearance.log_ratio(feature_sums[:, None], appearance.pooled(tracks.feature_sums))

        prior = swap_form(np.array([*entries(tracks.covariance), *-tracks.state.T[:2]])[:, None])
        ends = np.searchsorted(camera, np.arange(cameras + 1)).tolist()
        owner = np.where(links.max(axis=1) > 2, links.argmax(axis=1), -1)
        for _ in range(_SWEEPS):
            by_camera = np.zeros((5, cameras, len(tracks) + 1))
            by_camera[:, camera, owner] = seen.information.T
            # A box is compared with where its track would be without that box's own camera.
            others = prior + (by_camera.sum(axis=1, keepdims=True) - by_camera)[..., :-1]
            xx, xy, yy, x, y = swap_form(others, 1)[:, camera] + seen.places.T[..., None]
            unlinked = log_ratio_of_places(x, y, xx, xy, yy) + other_cues
            scores, before, owner = np.maximum(unlinked + links, 0), owner, np.full(len(camera), -1)
            for start, stop in pairwise(ends):
                rows, columns = linear_sum_assignment(scores[start:stop], maximize=True)
                owner[start:stop][rows] = columns
            won = scores[boxes, owner]
            owner[won <= 0] = -1
            if (owner == before).all():
                break

        # Where the ground prefers another track, the link in the image weakens, which undoes a swap.
        chosen = unlinked[boxes, owner]
        unlinked[boxes, owner] = scores[boxes, owner] = 0
        rival_lead = (
            np.minimum(np.maximum(unlinked.max(axis=1) - chosen, -_MOMENT_LIMIT), _MOMENT_LIMIT) * share
        )
        taken = owner >= 0
        contradiction = tracks.contradiction[owner, camera] * (links[boxes, owner] > 0) + rival_lead
        tracks.contradiction[owner[taken], camera[taken]] = np.maximum(contradiction[taken], 0)
        return owner, np.where(taken, expit(won - scores.max(axis=1)), 1)

    def _links(self, seen: Measurements) -> np.ndarray:
        """(n, K) evidence that each box continues each track's last box in its own image."""
        tracks, motion, camera = self.tracks, self.statistics.box_motion, seen.camera
        times = np.full(tracks.times.shape[1], self.now)
        times[camera] = seen.time
        elapsed = np.minimum(times - tracks.times, 10)[..., None]
        last, velocity, variance = tracks.boxes.transpose(2, 0, 1, 3)  # (K, C, 4) each
        total_variance = 2 * motion.noise + (variance + motion.acceleration * (elapsed / 3)) * (
            elapsed * elapsed
        )
        residuals = (seen.values - last[:, camera]) / seen.size[:, None] - (velocity * elapsed)[:, camera]
        elapsed = elapsed[..., 0]
        peak = LINK_SHARE * (_LINK_OFFSET - np.log(total_variance) @ _ONES / 2 - 2 * elapsed)
        fit = peak[:, camera] - LINK_SHARE * (DEGREES_OF_FREEDOM + 4) / 2 * np.log1p(
            (residuals * residuals / total_variance[:, camera]) @ (_ONES / DEGREES_OF_FREEDOM)
        )
        limit = np.maximum(_STRONGEST_LINK - tracks.contradiction, 0)[:, camera]
        return (np.minimum(np.maximum(fit, -1), limit) * (elapsed <= LONGEST_LINK)[:, camera]).T

    def _born(self, kinds: np.ndarray, points: np.ndarray) -> LiveTracks:
        return LiveTracks.born(
            kinds,
            points,
            self.statistics.ground_motion.speed,
            len(self.statistics.box_motion.noise),
            self.statistics.appearance.centres.shape[1],
        )

    def _start(self, seen: Measurements) -> np.ndarray:
        """(n,) places of new tracks. Boxes that stand together in different cameras share one."""
        first = group = np.arange(len(seen.camera))
        if seen.camera[0] != seen.camera[-1]:
            scores = _standing_together(seen.places.T)
            scores[(seen.camera[:, None] == seen.camera) | (seen.kinds[:, None] != seen.kinds)] = FORBIDDEN
            a, b = np.nonzero((scores > 1) & (group[:, None] < group))
            for pair in np.argsort(-scores[a, b]):
                one, other = group == group[a[pair]], group == group[b[pair]]
                if not one[b[pair]] and scores[one][:, other].mean() > 1:
                    group[other] = group[a[pair]]
            _, first, group = np.unique(group, return_index=True, return_inverse=True)
        self.tracks.extend(self._born(seen.kinds[first], -seen.places[first, 3:]))
        return len(self.tracks) - len(first) + group

    def _merge(self, owner: np.ndarray, camera: np.ndarray, share: float) -> np.ndarray:
        """Join tracks that keep standing together in different cameras. Returns the boxes' new owners."""
        tracks = self.tracks
        visible = np.zeros((len(tracks) + 1, tracks.times.shape[1]), bool)
        visible[owner, camera] = True
        shown = visible[:-1].max(axis=1)
        apart = (visible[:-1] @ visible[:-1].T) | (tracks.kinds[:, None] != tracks.kinds)
        both = shown[:, None] & shown
        tracks.merge_odds[apart] = -_MERGE_THRESHOLD
        if not (both := both & ~apart).any():
            return owner
        xx, xy, yy = entries(tracks.covariance)
        places = np.array([xx + 0.01, xy, yy + 0.01, *tracks.state.T[:2]])
        gain = np.minimum(_standing_together(places), _MOMENT_LIMIT) * share * both
        tracks.merge_odds = np.maximum(tracks.merge_odds + gain, np.minimum(tracks.merge_odds, 0))
        while tracks.merge_odds.max() > _MERGE_THRESHOLD:
            older, younger = sorted(divmod(int(tracks.merge_odds.argmax()), len(tracks)))
            self.merges.append((tracks.ids[older], tracks.ids[younger]))
            tracks.absorb(older, younger)
            tracks.merge_odds[older] = tracks.merge_odds[:, older] = np.minimum(
                tracks.merge_odds[older], tracks.merge_odds[younger]
            )
            tracks.keep(np.arange(len(tracks)) != younger)
            owner = np.where(owner == younger, older, owner - (owner > younger))
        return owner


def _standing_together(places: np.ndarray) -> np.ndarray:
    """(n, n) log-likelihood ratios for (5, n) ``places`` as in `Measurements`."""
    return log_ratio_of_places(
        *(places[3:, :, None] - places[3:, None]), *(places[:3, :, None] + places[:3, None])
    )
