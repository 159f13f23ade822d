"""What the online tracker learns from its latest boxes: cameras, noise, motion, scores and appearance."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mmmcia.tracking.appearance import Appearance, directions
from mmmcia.tracking.calibration import calibrate, refined
from mmmcia.tracking.cameras import Cameras, KnownCamera
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.continuation import GroundMotion
from mmmcia.tracking.follower import Habits
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.pace import pace_of
from mmmcia.tracking.screening import ScoreScale, clearness
from mmmcia.tracking.tracklets import find_tracklets

_BOXES_A_CAMERA = 1500  # the latest, which each lesson reads
_VERIFY_AFTER = 20.0  # seconds
_PACED_LESSONS = 2  # the first ones, which measure the pace
_SPACING = 0.08  # seconds; moments that follow more closely add little, and are not kept
_FIRST_WAIT = 2.0  # seconds between the first lessons
_CALM, _HURRIED = (3.0, 120.0), (1.3, 30.0)  # the factor by which that grows, and its limit


class Experience:
    """Cameras are numbered in the order of their first box. Their clocks are taken to agree."""

    cameras: Cameras
    habits: Habits

    def __init__(self, known: Mapping[int, KnownCamera], config: TrackerConfig) -> None:
        self.known, self.config = known, config
        self.scores = ScoreScale.measure(np.zeros(0), config.start_score)
        self.count = 0  # of cameras
        self._moments: deque[Observations] = deque()  # since the last lesson
        self.pace = 1.0  # the factor that the caller should apply to the time between moments
        self._verified, self._lessons = False, 0
        self._wrong: set[int] = set()  # known cameras that the motion has contradicted
        self._kept: Observations | None = None
        self._due, self._wait, self._last = -np.inf, _FIRST_WAIT, -np.inf

    def add(self, moment: Observations) -> bool:
        """Remember a moment's boxes, and learn if it is time. Returns whether the ground has moved."""
        now, new_camera = moment.time[0], moment.camera[-1] >= self.count
        if new_camera or now - self._last >= _SPACING - 1e-6:
            self._moments.append(moment)
            self._last = now
        if now < self._due and not new_camera:
            return False
        # Cameras that have yet to meet, and new faces, call for more lessons.
        hurried = new_camera or self.cameras.ground.any() or moment.embeddings.shape[1]
        growth, longest = _HURRIED if hurried else _CALM
        self._wait = _FIRST_WAIT if new_camera else min(self._wait * growth, longest)
        self._due = now + self._wait
        return self._learn(new_camera)

    def _learn(self, new_camera: bool) -> bool:
        seen = Observations.concatenate([*([self._kept] if self._kept else []), *self._moments])
        order = np.argsort(seen.camera, kind="stable")
        ends = np.cumsum(np.bincount(seen.camera))[seen.camera[order]]
        self._kept = seen = seen.select(order[ends - np.arange(len(order)) <= _BOXES_A_CAMERA])
        self._moments.clear()
        self.count = len(seen.spans)
        if self._lessons < _PACED_LESSONS and (pace := pace_of(seen)) > 1:
            self.pace, now = self.pace * pace, seen.time.max()
            self._kept = seen = replace(seen, time=now + (seen.time - now) * pace)
        self._lessons += not new_camera and len(seen) > 50
        self.scores = ScoreScale.measure(seen.scores, self.config.start_score)
        tracklets = find_tracklets(seen, quick=True)
        chains = tracklets.chains
        clear = clearness(seen, self.scores)
        appearance = Appearance.fit(seen.embeddings, seen.camera, chains.labels, clear)

        # A rig is checked once, when there is enough motion to contradict it.
        verify = not self._verified and np.ptp(seen.time) >= _VERIFY_AFTER
        moved = new_camera or verify or self._wait <= 3 * _FIRST_WAIT or bool(self.cameras.ground.any())
        if moved:
            looks = directions(appearance.sums(seen.embeddings, seen.camera, clear), chains)
            known = {
                camera: own
                for camera, own in self.known.items()
                if camera < self.count and camera not in self._wrong
            }
            self.cameras = calibrate(seen, chains, looks, known, 0.0, 2, verify)
            self._verified |= verify
            self._wrong |= known.keys() - self.cameras.known.keys()
        else:
            self.cameras = refined(self.cameras, seen, chains, 1, False)
        moving = self.cameras.place(seen, chains)[0].velocities
        self.habits = Habits(tracklets.motion, GroundMotion.measure(moving, chains, seen.tick), appearance)
        return moved
