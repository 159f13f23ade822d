"""Plain trackers: ByteTrack in each camera, its tracks merged on the ground, and linked foot points."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations, count
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmmcia.structures import View

Views = Mapping[str, Mapping[int, View]]  # by camera and frame
Ids = dict[tuple[str, int], np.ndarray]  # for each camera and frame; −1 for none


class Box(NamedTuple):
    camera: str
    track: int
    point: np.ndarray


def bytetrack(views: Views, frame_rate: float) -> Ids:
    """The ``trackers`` package with its defaults. No two cameras share an id."""
    import supervision
    from trackers import ByteTrackTracker

    ids = {}
    for number, (camera, own) in enumerate(views.items()):
        tracker = ByteTrackTracker(frame_rate=frame_rate / np.median(np.diff(list(own))))
        for frame, view in own.items():
            scores = np.ones(len(view)) if view.scores is None else view.scores
            found = tracker.update(
                supervision.Detections(view.boxes, confidence=scores, class_id=np.arange(len(view)))
            )
            ids[camera, frame] = np.full(len(view), -1)
            if len(found):
                ids[camera, frame][found.class_id] = np.where(
                    found.tracker_id < 0, -1, found.tracker_id * len(views) + number
                )
    return ids


def merged(views: Views, ids: Ids, homographies: Mapping[str, np.ndarray], gate: float) -> Ids:
    """Greedily, by ``gate`` minus the distance summed over shared frames; never two boxes of one image."""
    moments, images = defaultdict(list), defaultdict(set)
    for (camera, frame), own in ids.items():
        points = _on_the_ground(views[camera][frame].boxes[own >= 0], homographies[camera])
        for track, point in zip(own[own >= 0].tolist(), points, strict=True):
            moments[frame].append(Box(camera, track, point))
            images[track].add((camera, frame))
    gains: dict[tuple[int, int], float] = defaultdict(float)
    for boxes in moments.values():
        for one, other in combinations(boxes, 2):
            if one.camera != other.camera:
                gains[one.track, other.track] += max(gate - abs(one.point - other.point), -gate)
    root = {track: track for track in images}
    for pair in sorted((pair for pair in gains if gains[pair] > 0), key=gains.__getitem__, reverse=True):
        a, b = (root[track] for track in pair)
        if a != b and not images[a] & images[b]:
            images[a] |= images.pop(b)
            root = {track: a if own == b else own for track, own in root.items()}
    return {key: np.array([root.get(track, -1) for track in own.tolist()], int) for key, own in ids.items()}


def foot_points(
    views: Views, homographies: Mapping[str, np.ndarray], gate: float, min_score: float, frame_rate: float
) -> Ids:
    """Each frame's boxes are grouped on the ground, camera by camera.

    Groups continue the nearest recent track.
    """
    ids, names = {}, count()
    tracks: dict[int, tuple[int, complex]] = {}
    for frame in sorted({frame for own in views.values() for frame in own}):
        groups: list[list[tuple[str, int, complex]]] = []
        for camera, view in ((camera, own[frame]) for camera, own in views.items() if frame in own):
            ids[camera, frame], points = (
                np.full(len(view), -1),
                _on_the_ground(view.boxes, homographies[camera]),
            )
            strong = np.arange(len(view)) if view.scores is None else np.flatnonzero(view.scores >= min_score)
            joined = _nearest(points[strong], _centres(groups), gate)
            for place, box in enumerate(strong):
                groups += [[]] * (place not in joined)
                groups[joined.get(place, -1)].append((camera, box, points[box]))
        tracks = {track: last for track, last in tracks.items() if frame - last[0] <= 2 * frame_rate}
        known, centres = list(tracks), _centres(groups)
        joined = _nearest(centres, np.array([point for _, point in tracks.values()]), 1.5 * gate)
        for place, group in enumerate(groups):
            track = known[joined[place]] if place in joined else next(names)
            tracks[track] = frame, centres[place]
            for camera, box, _ in group:
                ids[camera, frame][box] = track
    return ids


def _centres(groups: list[list[tuple[str, int, complex]]]) -> np.ndarray:
    return np.array([np.mean([point for _, _, point in group]) for group in groups])


def _nearest(points: np.ndarray, others: np.ndarray, gate: float) -> dict[int, int]:
    distances = np.minimum(np.abs(points[:, None] - others), gate)
    return {a: b for a, b in zip(*linear_sum_assignment(distances), strict=True) if distances[a, b] < gate}


def _on_the_ground(boxes: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """(n,) complex."""
    x, y, scale = homography @ np.array([(boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 3], np.ones(len(boxes))])
    return (x + 1j * y) / scale
