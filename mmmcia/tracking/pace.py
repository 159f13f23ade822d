"""The tracker's priors suit a walk. For quicker objects, such as cars, it slows its clock down to match."""

from dataclasses import replace

import numpy as np

from mmmcia.tracking.ground import foot_points
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.tracklets import find_tracklets
from mmmcia.utils.groups import renumber

_WALKING_SPEED = 1.0  # sizes a second in the image, to which quicker objects are slowed
_SLOWED_FROM = 1.7  # sizes a second
_LARGEST_PACE = 50.0
_AT_REST = 0.15  # sizes; parked cars must not hide how the others move
_SAMPLES = 2500  # boxes, read in five stretches
_LOOSE_INTERVAL = 0.3  # seconds; if frames are taken to be so far apart, even quick objects get tracklets


def pace_of(seen: Observations) -> float:
    """By what to multiply the times, at least 1. It also makes up for a frame rate that was too high."""
    stretches = np.linspace(0, len(seen), 6)[:-1, None].astype(int) + np.arange(_SAMPLES // 5)
    seen = seen.select(np.unique(stretches[stretches < len(seen)]))
    seen = replace(seen, camera=renumber(seen.camera))
    loose = replace(seen, time=(seen.time - seen.time.min()) * max(_LOOSE_INTERVAL / seen.tick, 1))
    chains, boxes = find_tracklets(loose, quick=True).chains, np.arange(len(seen))
    # Over several frames, a detector's jitter no longer passes for speed.
    steps = np.maximum(np.round(0.3 / seen.intervals), 3).astype(int)[seen.camera]
    later, whole = chains.reached(boxes, steps)
    boxes, later = boxes[whole], later[whole]
    distances = np.linalg.norm(foot_points(seen.boxes[later] - seen.boxes[boxes]), axis=1) / seen.size[boxes]
    speeds = (distances / (seen.time[later] - seen.time[boxes]))[distances > _AT_REST]
    speed = float(np.quantile(speeds, 0.75)) if len(speeds) >= max(15, 0.02 * len(seen)) else 0.0
    return min(speed / _WALKING_SPEED, _LARGEST_PACE) if speed > _SLOWED_FROM else 1.0
