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
from mmmcia.tracking.colocation import log_ratio_of_places
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.continuation import GroundMotion
from mmmcia.tracking.live import LONGEST_LINK, NEVER, LiveTracks
from mmmcia.tracking.matching import TAILS, entries
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.screening import ScoreScale, clearness
from mmmcia.tracking.tracklets import BoxMotion, coordinates

_SWEEPS = 3  # assignments of one moment, at most; in each, a camera hears what the others last chose
# Log odds:
_CONTINUITY = 1.0  # that a box shows a known object and no new one
_LINK, _LINK_SHARE, _STRONGEST_LINK = 1.3, 0.6, 8.0  # offset, trusted share and limit of a link in the image
_UNSEEN = 1.0  # lost for each second without a box
_WEAK = 2.0  # lost by a weak detection
_UNCONFIRMED = 1.0  # lost by a track without an id
_MERGE = 5.0  # from which two tracks in different cameras are one
LOOK_TIME = 2.0  # seconds over which a track's recent looks fade
_MERGE_INTERVAL = 0.3  # seconds
_SIGNS = np.array([1, -1, 1])[:, None, None]
_SYMMETRIC = np.array([[0, 1], [1, 2]])
_ONES = np.ones(4)


class Sightings(NamedTuple):
    """n boxes, sorted by camera, with all that `Follower` reads of them."""

    camera: np.ndarray  # (n,)
    time: np.ndarray  # (n,) on the common clock
    values: np.ndarray  # (n, 4) `coordinates`
    size: np.ndarray  # (n,)
    kinds: np.ndarray  # (n,) int; equal for boxes of one class on one ground
    places: np.ndarray  # (n, 5) the covariance's xx, xy and yy, then the point's −x and −y
    information: np.ndarray  # (n, 5) the `_inverse` of those
    strong: np.ndarray  # (n,) whether the box may start a track
    belief: np.ndarray  # (n,) what it adds to a track's
    looks: np.ndarray  # (n, D + 1) what it adds to a track's

    @classmethod
    def of(
        cls,
        seen: Observations,
        time: np.ndarray,
        kinds: np.ndarray,
        points: np.ndarray,
        covariances: np.ndarray,
        scale: ScoreScale,
        seconds: np.ndarray,
    ) -> "Sightings":
        """Each box stands for so many ``seconds``."""
        places = np.array([*entries(covariances), *-points.T])
        looks = np.ones((len(seen), seen.embeddings.shape[1] + 1), np.float32)
        if seen.embeddings.shape[1]:
            looks[:, :-1] = np.where(np.isnan(seen.embeddings), 0, seen.embeddings)
            looks *= (clearness(seen, scale) * seconds)[:, None]
        strong, belief = seen.scores >= scale.start, scale.belief(seen.scores) * seconds
        return cls(
            seen.camera,
            time,
            coordinates(seen.boxes),
            seen.size,
            kinds,
            places.T,
            _inverse(places[..., None])[..., 0].T,
            strong,
            belief,
            looks,
        )

    def select(self, index: np.ndarray | slice) -> "Sightings":
        return Sightings(*[part[index] for part in self])


class Habits(NamedTuple):
    """What has been measured of a recording."""

    box_motion: BoxMotion  # (C, 4) each
    ground_motion: GroundMotion
    appearance: Appearance


class Follower:
    """``habits`` may be replaced between steps."""

    def __init__(self, habits: Habits, config: TrackerConfig) -> None:
        self.habits, self.config, self.issued = habits, config, 0
        self.tracks = self._born(np.zeros(0, int), np.zeros((0, 2)))
        self.merges: list[tuple[int, int]] = []  # the ids that the last step found to be one
        self.now = self._merged = NEVER

    def step(self, seen: Sightings, now: float) -> tuple[np.ndarray, np.ndarray]:
        """(n,) each box's place in ``tracks`` or −1, and the probability of that choice.

        One frame a camera.
        """
        tracks, elapsed, self.now = self.tracks, now - self.now, now
        # A track lasts through one frame interval however long, and an unconfirmed one through little more.
        unseen = np.maximum(now - elapsed - tracks.times.max(axis=1), 0)
        alive = unseen + elapsed <= np.where(tracks.ids < 0, elapsed + 0.3, self.config.max_gap)
        if not alive.all() or elapsed > self.config.max_gap:
            alive &= elapsed <= self.config.max_gap
            tracks.keep(alive)
            unseen = unseen[alive]
        owner, confidence = np.full(len(seen.camera), -1), np.ones(len(seen.camera))
        if len(tracks):
            tracks.predict(elapsed, self.habits.ground_motion.acceleration, self.config.velocity_time)
            owner, confidence = self._assign(seen, unseen, min(elapsed / self.config.error_time, 1))

        taken, found = seen, owner
        if owner.min() < 0:
            if len(lone := ((owner < 0) & seen.strong).nonzero()[0]):
                owner[lone] = self._start(seen.select(lone))
            taken, found = seen.select(owner >= 0), owner[owner >= 0]
        members = (np.arange(len(tracks))[:, None] == found).astype(float)
        summed = members @ taken.information
        tracks.correct(summed[:, _SYMMETRIC], summed[:, 3:, None])
        tracks.follow((found, taken.camera), taken.values, taken.size, taken.time, self.habits.box_motion)
        if taken.looks.shape[1] > 1:
            tracks.looks *= np.float32(np.exp(-elapsed / LOOK_TIME))
            tracks.looks[found, taken.camera] += taken.looks
        self.merges = []
        if now - self._merged >= _MERGE_INTERVAL:
            owner = self._merge(owner, seen.camera, min((now - self._merged) / self.config.error_time, 1))
            self._merged = now
        # Boxes get no id while their track waits, so here half of `min_duration` is enough.
        if tracks.ids.min(initial=0) < 0:
            tracks.belief += np.bincount(owner + 1, seen.belief, len(tracks) + 1)[1:]
            new = ((tracks.ids < 0) & (tracks.belief >= self.config.min_duration / 2 - 1e-6)).nonzero()[0]
            tracks.ids[new] = self.issued + np.arange(len(new))
            self.issued += len(new)
        return owner, confidence

    def _assign(self, seen: Sightings, unseen: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """``share`` is how much of an independent observation one moment is."""
        tracks, camera, appearance = self.tracks, seen.camera, self.habits.appearance
        boxes, cameras = np.arange(len(camera)), tracks.times.shape[1]
        links = self._links(seen)  # (n, K), as all scores are
        rest = np.where(
            seen.kinds[:, None] == tracks.kinds,
            _CONTINUITY - _UNSEEN * unseen - _UNCONFIRMED * (tracks.ids < 0),
            -1e3,
        )
        rest -= _WEAK * ~seen.strong[:, None]
        if len(appearance.variety):
            looks = appearance.pooled(seen.looks[:, None], camera[:, None])
            rest += appearance.log_ratio(looks[:, None], appearance.pooled(tracks.looks))

        prior = _inverse(np.array([*entries(tracks.covariance), *-tracks.state.T[:2]])[:, None])
        ends = np.searchsorted(camera, np.arange(cameras + 1)).tolist()
        owner = np.where(links.max(axis=1) > 2, links.argmax(axis=1), -1)
        for _ in range(_SWEEPS):
            heard = np.zeros((5, cameras, len(tracks) + 1))
            heard[:, camera, owner] = seen.information.T
            others = prior + (heard.sum(axis=1, keepdims=True) - heard)[..., :-1]
            xx, xy, yy, x, y = _inverse(others, 1)[:, camera] + seen.places.T[..., None]
            unlinked = log_ratio_of_places(x, y, xx, xy, yy) + rest
            scores, before, owner = np.maximum(unlinked + links, 0), owner, np.full(len(camera), -1)
            for start, stop in pairwise(ends):
                rows, columns = linear_sum_assignment(scores[start:stop], maximize=True)
                owner[start:stop][rows] = columns
            won = scores[boxes, owner]
            owner[won <= 0] = -1
            if (owner == before).all():
                break

        chosen = unlinked[boxes, owner]
        unlinked[boxes, owner] = scores[boxes, owner] = 0
        pull = np.minimum(np.maximum(unlinked.max(axis=1) - chosen, -3), 3) * share
        taken = owner >= 0
        strain = tracks.strain[owner, camera] * (links[boxes, owner] > 0) + pull
        tracks.strain[owner[taken], camera[taken]] = np.maximum(strain[taken], 0)
        return owner, np.where(taken, expit(won - scores.max(axis=1)), 1)

    def _links(self, seen: Sightings) -> np.ndarray:
        """(n, K) evidence that each box continues each track's last box in its own image."""
        tracks, motion, camera = self.tracks, self.habits.box_motion, seen.camera
        times = np.full(tracks.times.shape[1], self.now)
        times[camera] = seen.time
        elapsed = np.minimum(times - tracks.times, 10)[..., None]
        spread = 2 * motion.noise + (tracks.boxes[:, :, 2] + motion.acceleration * (elapsed / 3)) * (
            elapsed * elapsed
        )
        steps = (seen.values - tracks.boxes[:, camera, 0]) / seen.size[:, None] - (
            tracks.boxes[:, :, 1] * elapsed
        )[:, camera]
        elapsed = elapsed[..., 0]
        peak = _LINK_SHARE * (_LINK - np.log(spread) @ _ONES / 2 - 2 * elapsed)
        fit = peak[:, camera] - _LINK_SHARE * (TAILS + 4) / 2 * np.log1p(
            (steps * steps / spread[:, camera]) @ (_ONES / TAILS)
        )
        most = np.maximum(_STRONGEST_LINK - tracks.strain, 0)[:, camera]
        return (np.minimum(np.maximum(fit, -1), most) * (elapsed <= LONGEST_LINK)[:, camera]).T

    def _born(self, kinds: np.ndarray, points: np.ndarray) -> LiveTracks:
        return LiveTracks.born(
            kinds,
            points,
            self.habits.ground_motion.speed,
            len(self.habits.box_motion.noise),
            self.habits.appearance.centres.shape[1],
        )

    def _start(self, seen: Sightings) -> np.ndarray:
        """(n,) new tracks for boxes that continue none.

        Those that stand together in different cameras share one.
        """
        first = group = np.arange(len(seen.camera))
        if seen.camera[0] != seen.camera[-1]:
            scores = _standing_together(seen.places.T)
            scores[(seen.camera[:, None] == seen.camera) | (seen.kinds[:, None] != seen.kinds)] = -1e3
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
        apart, both = (
            (visible[:-1] @ visible[:-1].T) | (tracks.kinds[:, None] != tracks.kinds),
            shown[:, None] & shown,
        )
        tracks.together[apart] = -_MERGE
        if not (both := both & ~apart).any():
            return owner
        xx, xy, yy = entries(tracks.covariance)
        gain = (
            np.minimum(_standing_together(np.array([xx + 0.01, xy, yy + 0.01, *tracks.state.T[:2]])), 3)
            * share
            * both
        )
        tracks.together = np.maximum(tracks.together + gain, np.minimum(tracks.together, 0))
        while tracks.together.max() > _MERGE:
            older, younger = sorted(divmod(int(tracks.together.argmax()), len(tracks)))
            self.merges.append((tracks.ids[older], tracks.ids[younger]))
            tracks.absorb(older, younger)
            tracks.together[older] = tracks.together[:, older] = np.minimum(
                tracks.together[older], tracks.together[younger]
            )
            tracks.keep(np.arange(len(tracks)) != younger)
            owner = np.where(owner == younger, older, owner - (owner > younger))
        return owner


def _inverse(values: np.ndarray, sign: int = -1) -> np.ndarray:
    """(5, a, b): a symmetric matrix's xx, xy, yy and a vector, to its inverse and ± that times the vector.

    This turns a mean and covariance into information form, and back.
    """
    result = np.empty(values.shape)
    result[:3] = values[2::-1] * _SIGNS / (values[0] * values[2] - values[1] * values[1])
    result[3:] = sign * (result[:2] * values[3] + result[1:3] * values[4])
    return result


def _standing_together(places: np.ndarray) -> np.ndarray:
    """(n, n) log-likelihood ratios for (5, n) ``places`` as in `Sightings`."""
    return log_ratio_of_places(
        *(places[3:, :, None] - places[3:, None]), *(places[:3, :, None] + places[:3, None])
    )
