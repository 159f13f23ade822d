"""How a camera's boxes jitter and move in its image."""

from typing import NamedTuple

import numpy as np

from mmmcia.tracking.motion import robust_variance
from mmmcia.tracking.observations import Observations
from mmmcia.utils.groups import Chains

_TO_COORDINATES = np.array([[0.5, 0, 0, -1], [0, 1, 0, 0], [0.5, 0, 0, 1], [0, 0, 1, 0]])
_SAMPLES, _FEWEST_SAMPLES = 2000, 20  # boxes of one camera
_LONG_STRIDE = 0.6  # seconds, over which acceleration outweighs noise


class BoxMotion(NamedTuple):
    """Variances of a box's four `coordinates`, in sizes and seconds; (…, 4) each."""

    noise: np.ndarray  # of one detection
    speed: np.ndarray  # of a velocity, before any is measured
    acceleration: np.ndarray  # what a second adds to the velocity's variance


USUAL_MOTION = BoxMotion(
    np.array([0.04, 0.04, 0.06, 0.08]) ** 2,
    np.array([0.8, 0.25, 0.35, 0.2]) ** 2,
    np.array([0.5, 0.2, 0.3, 0.2]) ** 2,
)


def coordinates(boxes: np.ndarray) -> np.ndarray:
    """(n, 4) the centre's x, the top, the bottom and the width, whose errors are nearly independent."""
    return boxes @ _TO_COORDINATES


def corners(values: np.ndarray) -> np.ndarray:
    """The inverse of `coordinates`."""
    return values @ np.linalg.inv(_TO_COORDINATES)


def measure_box_motion(seen: Observations, values: np.ndarray, chains: Chains) -> BoxMotion:
    """(C, 4) variances from the (N, 4) `coordinates` along the tracklets; the usual ones where few are long.

    Second differences over a time t have the variance 6·noise + ⅔·acceleration·t³, so two strides give both.
    """
    measured = []
    for span, interval in zip(seen.spans, seen.intervals, strict=True):
        boxes = np.arange(span.start, span.stop, 1 + (span.stop - span.start) // _SAMPLES)
        far = max(2, round(_LONG_STRIDE / interval))
        velocities, second_differences = [], []
        for stride in (1, far):
            (early, has_early), (late, has_late) = (chains.reached(boxes, own) for own in (-stride, stride))
            whole = has_early & has_late
            early, middle, late = values[early[whole]], values[boxes[whole]], values[late[whole]]
            size = seen.size[boxes[whole], None]
            velocities.append((late - early) / (2 * stride * interval * size))
            second_differences.append((late - 2 * middle + early) / size)
        if len(velocities[1]) < _FEWEST_SAMPLES:
            measured.append(USUAL_MOTION)
            continue
        over_one, over_far = map(robust_variance, second_differences)
        acceleration = np.maximum(over_far - over_one, 0) * 1.5 / ((far**3 - 1) * interval**3)
        noise = (over_one - acceleration * interval**3 / 1.5) / 6
        estimates = noise, robust_variance(velocities[1]), acceleration
        measured.append(BoxMotion(*np.maximum(estimates, np.array(USUAL_MOTION) / 10)))
    return BoxMotion(*map(np.array, zip(*measured, strict=True)))
