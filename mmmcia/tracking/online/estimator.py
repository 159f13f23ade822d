"""What the online tracker learns from its latest boxes: cameras, noise, motion, scores and appearance."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mmmcia.tracking.appearance import Appearance, tracklet_descriptors
from mmmcia.tracking.calibration import calibrate, refined
from mmmcia.tracking.cameras import Cameras, KnownCamera
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.follower import Statistics
from mmmcia.tracking.motion import GroundMotion
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.pace import pace_of
from mmmcia.tracking.screening import ScoreScale, clearness
from mmmcia.tracking.tracklets import find_tracklets

_BOXES_A_CAMERA = 1500  # the latest, which each fit reads
_VERIFY_AFTER = 20.0  # seconds of boxes, after which a rig is checked against the motion
_PACED_FITS = 2  # the first ones, which measure the pace
_SPACING = 0.08  # seconds; moments that follow more closely add little, and are not kept
_FIRST_WAIT = 2.0  # seconds between the first fits
# The factor by which that wait grows, and its limit in seconds.
_SETTLED_BACKOFF, _UNSETTLED_BACKOFF = (3.0, 120.0), (1.3, 30.0)


class Estimator:
    """Fits all of that again and again, at growing intervals. The first `add` sets the attributes below.

    Cameras are numbered in the order of their first box. Their clocks are taken to agree.
    """

    cameras: Cameras
    statistics: Statistics

    def __init__(self, known: Mapping[int, KnownCamera], config: TrackerConfig) -> None:
        self.known, self.config = known, config
        self.scores = ScoreScale.measure(np.zeros(0), config.start_score)
        self.count = 0  # of cameras
        self._moments: deque[Observations] = deque()  # since the last fit
        self.pace = 1.0  # the factor that the caller should apply to the time between moments
        self._verified, self._fits = False, 0
        self._wrong: set[int] = set()  # known cameras that the motion has contradicted
        self._kept: Observations | None = None
        self._due, self._wait, self._last = -np.inf, _FIRST_WAIT, -np.inf

    def add(self, moment: Observations) -> bool:
        """Remember a moment's boxes, and fit again if that is due. Returns whether the ground has moved."""
        now, new_camera = moment.time[0], moment.camera[-1] >= self.count
        if new_camera or now - self._last >= _SPACING - 1e-6:
            self._moments.append(moment)
            self._last = now
        if now < self._due and not new_camera:
            return False
        # Cameras that have yet to meet, and appearance, call for more fits.
        unsettled = new_camera or self.cameras.ground.any() or moment.embeddings.shape[1]
        growth, longest = _UNSETTLED_BACKOFF if unsettled else _SETTLED_BACKOFF
        self._wait = _FIRST_WAIT if new_camera else min(self._wait * growth, longest)
        self._due = now + self._wait
        return self._fit(new_camera)

    def _fit(self, new_camera: bool) -> bool:
        seen = Observations.concatenate([*([self._kept] if self._kept else []), *self._moments])
        order = np.argsort(seen.camera, kind="stable")
        ends = np.cumsum(np.bincount(seen.camera))[seen.camera[order]]
        self._kept = seen = seen.select(order[ends - np.arange(len(order)) <= _BOXES_A_CAMERA])
        self._moments.clear()
        self.count = len(seen.spans)
        if self._fits < _PACED_FITS and (pace := pace_of(seen)) > 1:
            self.pace, now = self.pace * pace, seen.time.max()
            self._kept = seen = replace(seen, time=now + (seen.time - now) * pace)
        self._fits += not new_camera and len(seen) > 50
        self.scores = ScoreScale.measure(seen.scores, self.config.start_score)
        tracklets = find_tracklets(seen, quick=True)
        chains = tracklets.chains
        clear = clearness(seen, self.scores)
        appearance = Appearance.fit(seen.embeddings, seen.camera, chains.labels, clear)

        # A rig is checked once, when there is enough motion to contradict it.
        verify = not self._verified and np.ptp(seen.time) >= _VERIFY_AFTER
        moved = new_camera or verify or self._wait <= 3 * _FIRST_WAIT or bool(self.cameras.ground.any())
        if moved:
            descriptors = tracklet_descriptors(appearance.sums(seen.embeddings, seen.camera, clear), chains)
            known = {
                camera: own
                for camera, own in self.known.items()
                if camera < self.count and camera not in self._wrong
            }
            self.cameras = calibrate(seen, chains, descriptors, known, max_offset=0.0, steps=2, verify=verify)
            self._verified |= verify
            self._wrong |= known.keys() - self.cameras.known.keys()
        else:
            self.cameras = refined(self.cameras, seen, chains, steps=1, free_clocks=False)
        moving = self.cameras.place(seen, chains)[0].velocities
        self.statistics = Statistics(
            tracklets.motion, GroundMotion.measure(moving, chains, seen.tick), appearance
        )
        return moved
