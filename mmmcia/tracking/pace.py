"""The tracker's priors suit a walk. For quicker objects, such as cars, it slows its clock down to match."""

from dataclasses import replace

import numpy as np

from mmmcia.tracking.ground import foot_points
from mmmcia.tracking.observations import Observations, renumber
from mmmcia.tracking.tracklets import find_tracklets

_WALK, _BRISK = 1.0, 1.7  # sizes a second in the image: what objects are slowed to, and from where on
_QUICKEST = 50.0
_AT_REST = 0.15  # sizes; parked cars must not hide how the others move
_BOXES = 2500  # that are read
_LOOSE_INTERVAL = 0.3  # seconds; if frames are taken to be so far apart, even quick objects get tracklets


def pace_of(seen: Observations) -> float:
    """The factor for the times, from 1. It also makes up for a frame rate that was given too high."""
    stretches = np.linspace(0, len(seen), 6)[:-1, None].astype(int) + np.arange(_BOXES // 5)
    seen = seen.select(np.unique(stretches[stretches < len(seen)]))
    seen = replace(seen, camera=renumber(seen.camera))
    loose = replace(seen, time=(seen.time - seen.time.min()) * max(_LOOSE_INTERVAL / seen.tick, 1))
    chains, boxes = find_tracklets(loose, quick=True).chains, np.arange(len(seen))
    # Over several frames, a detector's jitter no longer passes for speed.
    steps = np.maximum(np.round(0.3 / seen.intervals), 3).astype(int)[seen.camera]
    later = chains.moved(boxes, steps)
    whole = chains.place[later] - chains.place[boxes] == steps
    boxes, later = boxes[whole], later[whole]
    distances = np.linalg.norm(foot_points(seen.boxes[later] - seen.boxes[boxes]), axis=1) / seen.size[boxes]
    speeds = (distances / (seen.time[later] - seen.time[boxes]))[distances > _AT_REST]
    speed = float(np.quantile(speeds, 0.75)) if len(speeds) >= max(15, 0.02 * len(seen)) else 0.0
    return min(speed / _WALK, _QUICKEST) if speed > _BRISK else 1.0
