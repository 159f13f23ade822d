"""Boxes for the frames in which a detector missed a tracked object."""

from typing import NamedTuple

import numpy as np

from mmmcia.tracking.observations import Observations
from mmmcia.utils.groups import pairs_in_ranges, renumber, starts_of

_SAME_BOX = 0.5  # overlap from which a rejected detection is the missing box


class Added(NamedTuple):
    """M boxes, each between two given boxes of its track and camera."""

    before: np.ndarray  # (M,) the given box before it
    after: np.ndarray  # (M,)
    share: np.ndarray  # (M,) of the time from one to the other
    frame: np.ndarray  # (M,) its place among that camera's frames
    boxes: np.ndarray  # (M, 4)
    spare: np.ndarray  # (M,) a rejected box of that frame that can stand for it, or −1


def fill_gaps(
    seen: Observations, tracks: np.ndarray, frame_times: list[np.ndarray], max_fill: float
) -> Added:
    """Interpolate over gaps of at most ``max_fill`` seconds, at each camera's sorted ``frame_times``.

    An object that goes and comes back at one side of the image has left the view, and gets no boxes.
    """
    kept = np.flatnonzero(tracks >= 0)
    order = kept[np.lexsort((seen.time[kept], tracks[kept], seen.camera[kept]))]
    a, b = order[:-1], order[1:]
    gap = (
        (tracks[a] == tracks[b])
        & (seen.camera[a] == seen.camera[b])
        & (seen.time[b] - seen.time[a] <= max_fill + 1e-6)
    )
    margins = np.abs(seen.boxes[:, ::2] - seen.extents[seen.camera, :1] * (0, 1))
    known = np.isfinite(seen.limits[:, :1]) | (True, False) | _is_border(seen)[seen.camera, None]
    at_side = (margins < seen.sides[:, :1] / 2) & known
    gap &= ~(at_side[a] & at_side[b]).any(axis=1)
    parts = []
    for camera, times in enumerate(frame_times):
        first, last = (end[gap & (seen.camera[a] == camera)] for end in (a, b))
        ranges = (
            np.searchsorted(times, seen.time[first] + 1e-6),
            np.searchsorted(times, seen.time[last] - 1e-6),
        )
        parts += [(first[i], last[i], frame, times[frame]) for i, frame in pairs_in_ranges(*ranges)]
    before, after, frame, time = map(np.concatenate, zip(*parts, strict=True))
    share = (time - seen.time[before]) / (seen.time[after] - seen.time[before])
    boxes = seen.boxes[before] + share[:, None] * (seen.boxes[after] - seen.boxes[before])

    # The boxes on either side of an occlusion are slivers, so the track's usual shape gives the least width.
    own = renumber(tracks * len(frame_times) + seen.camera)
    aspects = np.bincount(own, seen.sides[:, 0]) / np.bincount(own, seen.sides[:, 1])
    width, height = (boxes[:, 2:] - boxes[:, :2] + 1).T
    boxes += np.maximum(aspects[own[before]] * height - width, 0)[:, None] * (-0.5, 0, 0.5, 0)
    return Added(
        before, after, share, frame, boxes, _spares(seen, np.flatnonzero(tracks < 0), before, time, boxes)
    )


def _is_border(seen: Observations) -> np.ndarray:
    """(C,) whether the boxes' farthest reach to the right is the image's edge: several end just there."""
    return np.array([len(np.unique(seen.boxes[span, 0][seen.clipped[span, 2]])) > 3 for span in seen.spans])


def _spares(
    seen: Observations, rejected: np.ndarray, before: np.ndarray, time: np.ndarray, boxes: np.ndarray
) -> np.ndarray:
    period = np.ptp(seen.time) + 1
    clock, wanted = seen.time[rejected] + period * seen.camera[rejected], time + period * seen.camera[before]
    ranges = np.searchsorted(clock, wanted - 1e-6), np.searchsorted(clock, wanted + 1e-6)
    i, j = map(np.concatenate, zip(*pairs_in_ranges(*ranges), strict=True))
    j = rejected[j]
    own, other = boxes[i], seen.boxes[j]
    shared = np.maximum(
        np.minimum(own[:, 2:], other[:, 2:]) - np.maximum(own[:, :2], other[:, :2]) + 1, 0
    ).prod(axis=1)
    overlap = shared / ((own[:, 2:] - own[:, :2] + 1).prod(axis=1) + seen.size[j] ** 2 - shared)
    pairs = np.flatnonzero((overlap >= _SAME_BOX) & (seen.classes[j] == seen.classes[before[i]]))
    for side in (i, j):  # each keeps its best
        pairs = pairs[np.lexsort((-overlap[pairs], side[pairs]))]
        pairs = pairs[starts_of(side[pairs])]
    spare = np.full(len(boxes), -1)
    spare[i[pairs]] = j[pairs]
    return spare
