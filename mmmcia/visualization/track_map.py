"""Tracks seen from above: each one's path, and the part of the ground that a picture shows."""

from typing import NamedTuple

import numpy as np

from mmmcia.structures.tracks import Tracks

_SMOOTHING = 0.25  # seconds


class TrackPath(NamedTuple):
    """One track's moments on one map."""

    track_id: int
    map: int
    times: np.ndarray  # (n,) rising
    points: np.ndarray  # (n, 2) from 0 to 1 across the map's square, with y downwards


def track_paths(tracks: Tracks) -> list[TrackPath]:
    """Each map is fitted into a unit square, so that a few stray points do not shrink the rest."""
    records = tracks.records[(tracks.records["track_id"] >= 0) & ~tracks.records["added"]]
    maps = np.array([tracks.maps.get(camera, 0) for camera in tracks.cameras])[records["camera"]]
    paths = []
    for number in np.unique(maps).tolist():
        own = records[maps == number]
        own = own[np.lexsort((own["time"], own["track_id"]))]
        low, lower, upper, high = np.quantile(own["position"], (0.002, 0.1, 0.9, 0.998), axis=0)
        margin = 0.6 * (upper - lower).max()
        low, high = np.maximum(low, lower - margin), np.minimum(high, upper + margin)
        points = 0.5 + (own["position"] - (low + high) / 2) * (1, -1) / (1.1 * (high - low).max() or 1)
        ids, starts = np.unique(own["track_id"], return_index=True)
        for track, times, part in zip(
            ids.tolist(), np.split(own["time"], starts[1:]), np.split(points, starts[1:]), strict=True
        ):
            moments = np.unique(times.round(2))
            first = np.searchsorted(times, moments - _SMOOTHING)
            last = np.searchsorted(times, moments + _SMOOTHING)
            sums = np.vstack([np.zeros(2), part.cumsum(axis=0)])
            paths.append(
                TrackPath(
                    track, number, moments, ((sums[last] - sums[first]) / (last - first)[:, None]).clip(0, 1)
                )
            )
    return paths
