"""A recording followed forwards and backwards. Where both passes agree, a piece of track is settled."""

import numpy as np

from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.follower import Follower, Habits, Sightings
from mmmcia.tracking.observations import Observations, starts_of
from mmmcia.tracking.tracklets import components

_LONGEST_PAUSE = 0.3  # seconds without a box, after which both passes may well have guessed


def follow(
    sightings: Sightings,
    ticks: np.ndarray,
    seen: Observations,
    habits: Habits,
    config: TrackerConfig,
    direction: int,
) -> np.ndarray:
    """(N,) labels from one pass, forwards for a ``direction`` of 1 and backwards for −1."""
    # At a variable rate, a camera can have several frames in one tick. They get a step each.
    crowded = seen.frame - np.maximum.accumulate(seen.frame * (starts_of(ticks) | starts_of(seen.camera)))
    times = direction * (ticks + crowded / (crowded.max() + 1)) * seen.tick
    order = np.argsort(times, kind="stable")
    own_times = direction * (sightings.time - np.median(sightings.time - ticks * seen.tick))
    ordered = sightings._replace(time=own_times, belief=np.full(len(seen), np.inf)).select(order)
    starts = np.flatnonzero(starts_of(times[order])).tolist()
    follower, ids, merges = Follower(habits, config), np.empty(len(seen), int), [(0, 0)]
    for start, stop in zip(starts, [*starts[1:], len(seen)], strict=True):
        owner, _ = follower.step(ordered.select(slice(start, stop)), times[order[start]])
        ids[order[start:stop]] = np.append(follower.tracks.ids, -1)[owner]
        merges += [pair for pair in follower.merges if min(pair) >= 0]
    labels = components(follower.issued + 1, *np.array(merges).T)
    return np.where(ids < 0, len(labels) + np.arange(len(seen)), labels[ids])


def agreed(forward: np.ndarray, backward: np.ndarray, ticks: np.ndarray, tick: float) -> np.ndarray:
    """(N,) labels of the pieces."""
    both = forward * (backward.max() + 1) + backward
    order = np.lexsort((ticks, both))
    pieces = np.empty(len(ticks), int)
    pauses = np.diff(ticks[order], prepend=0) > max(1, _LONGEST_PAUSE / tick)
    pieces[order] = np.cumsum(starts_of(both[order]) | pauses) - 1
    return pieces
