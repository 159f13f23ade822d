"""One moment's boxes in, their ids out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mmmcia.tracking.box_motion import corners
from mmmcia.tracking.cameras import KnownCamera
from mmmcia.tracking.colocation import KINDS_A_GROUND
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.follower import APPEARANCE_FADE_TIME, Follower
from mmmcia.tracking.live import NEVER, LiveTracks
from mmmcia.tracking.measurements import Measurements
from mmmcia.tracking.observations import Observations, on_border
from mmmcia.tracking.online.estimator import Estimator
from mmmcia.tracking.online.identities import Identities
from mmmcia.tracking.screening import screen

_REVISION_INTERVAL = 0.5  # seconds between revisions of the ids
_LONGEST_FRAME = 0.25  # seconds that one box can stand for


class Assigned(NamedTuple):
    """For a moment's n boxes."""

    tracks: np.ndarray  # (n,) −1 for a rejected box
    confidence: np.ndarray  # (n,) that the box continues its track rather than another; NaN if rejected
    points: np.ndarray  # (n, 2) on the map of the box's camera; NaN if rejected


class OnlineTracker:
    """Cameras are numbered in the order of their first box; ``known`` may grow as they appear."""

    def __init__(self, known: Mapping[int, KnownCamera], config: TrackerConfig) -> None:
        self.config = config
        self.estimator = Estimator(known, config)
        self._identities = Identities(config.memory)
        self._follower: Follower | None = None
        self._extents = np.zeros((0, 2))  # each camera's last column and row, as far as they are known
        self._times = np.zeros(0)  # of each camera's last boxes
        self._clock: tuple[float, float] | None = None  # the last moment's time, as given and as paced
        self._revised = NEVER

    def update(self, moment: Observations) -> Assigned:
        """The boxes must be sorted by camera, and share a time that is later than the last.

        The tracker keeps ``moment``, and puts its own clock's time in it.
        """
        if not len(moment):
            return Assigned(np.zeros(0, int), np.zeros(0), np.zeros((0, 2)))
        estimator, time = self.estimator, float(moment.time[0])
        now = 0.0 if self._clock is None else self._clock[1] + (time - self._clock[0]) * estimator.pace
        self._clock = time, now
        moment.time[:] = now
        seen, used = screen(moment, estimator.scores)
        moved = estimator.add(seen)
        follower = self._follower = self._follower or Follower(estimator.statistics, self.config)
        follower.statistics, cameras, tracks = estimator.statistics, estimator.cameras, follower.tracks
        if more := estimator.count - len(self._times):
            tracks.widen(estimator.count)
            self._extents = np.vstack([self._extents, np.ones((more, 2))])
            self._times = np.append(self._times, [now - 0.04] * more)
        np.maximum.at(
            self._extents, seen.camera, np.where(np.isnan(seen.limits), seen.boxes[:, 2:], seen.limits)
        )
        if moved and len(tracks):
            self._relocate(tracks)
        seconds = np.minimum(now - self._times, _LONGEST_FRAME)[seen.camera]
        self._times[seen.camera] = now

        located = cameras.locate(seen, on_border(seen.boxes, self._extents[seen.camera]))
        covariances = located.covariances(cameras.noise[seen.camera])
        owner, confidence = follower.step(
            Measurements.of(
                seen, seen.time, cameras.kinds(seen), located.points, covariances, estimator.scores, seconds
            ),
            now,
        )
        if seen.embeddings.shape[1] and now - self._revised >= _REVISION_INTERVAL:
            self._identities.memory = self.config.memory * estimator.pace
            self._identities.revise(
                tracks,
                estimator.statistics.appearance,
                now,
                min(1, (now - self._revised) / APPEARANCE_FADE_TIME),
            )
            self._revised = now

        ids, values = np.full(len(moment), -1), np.full((len(moment), 3), np.nan)
        if len(tracks):
            ids[used] = np.where(owner < 0, -1, tracks.ids[owner])
            values[used, 0] = confidence
            values[used, 1:] = tracks.state[owner, :2] * cameras.units[seen.camera, None]
            values[ids < 0] = np.nan
        return Assigned(ids, values[:, 0], values[:, 1:])

    def _relocate(self, tracks: LiveTracks) -> None:
        """The cameras have changed, so each track's place and velocity are read again from its last box."""
        cameras, camera = self.estimator.cameras, tracks.times.argmax(axis=1)
        values, velocities, _ = tracks.boxes[np.arange(len(tracks)), camera].transpose(1, 0, 2)
        size = np.sqrt((values[:, 3:] + 1) * (values[:, 2:3] - values[:, 1:2] + 1))
        blank, places, ahead = np.zeros(len(tracks)), [], 0.01
        for boxes in (corners(values), corners(values + ahead * size * velocities)):
            seen = Observations(
                camera,
                blank,
                boxes,
                blank,
                tracks.kinds % KINDS_A_GROUND,
                boxes[:, :0],
                self._extents[camera],
                blank,
            )
            places.append(cameras.locate(seen, on_border(corners(values), seen.limits)))
        tracks.kinds = cameras.kinds(seen)
        tracks.state = np.hstack([places[0].points, (places[1].points - places[0].points) / ahead])
        tracks.covariance[:] = np.diag([0, 0, 0.5, 0.5]) * self.estimator.statistics.ground_motion.speed
        tracks.covariance[:, :2, :2] = places[0].covariances(cameras.noise[camera])
