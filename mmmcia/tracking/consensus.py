"""A recording followed forwards and backwards. Where both passes agree, a piece of track is settled."""

from dataclasses import replace

import numpy as np

from mmmcia.tracking.appearance import Appearance
from mmmcia.tracking.colocation import Placed
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.follower import Follower, Statistics
from mmmcia.tracking.graph import components
from mmmcia.tracking.measurements import Measurements
from mmmcia.tracking.motion import GroundMotion
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.screening import ScoreScale
from mmmcia.tracking.tracklets import Tracklets
from mmmcia.utils.groups import starts_of

_LONGEST_PAUSE = 0.3  # seconds without a box, after which both passes may well have guessed


def settled_pieces(
    seen: Observations,
    tracklets: Tracklets,
    placed: Placed,
    time: np.ndarray,
    appearance: Appearance,
    scale: ScoreScale,
    config: TrackerConfig,
) -> np.ndarray:
    """(N,) labels from 0, shared by the boxes that both passes put in one track without a pause.

    ``time`` is the boxes' (N,) on the common clock.
    """
    # The embeddings are projected once here, and not at every step.
    width, projected = len(appearance.identity_variance), appearance.project(seen.embeddings, seen.camera)
    as_projected = Appearance(np.zeros((len(seen.spans), width)), np.eye(width), appearance.identity_variance)
    statistics = Statistics(
        tracklets.motion, GroundMotion.measure(placed.velocities, tracklets.chains, seen.tick), as_projected
    )
    measurements = Measurements.of(
        replace(seen, embeddings=projected),
        time,
        placed.kinds,
        placed.points,
        placed.covariances,
        scale,
        seen.intervals[seen.camera],
    )
    forward, backward = (
        _follow(measurements, placed.tick, seen, statistics, config, sign) for sign in (1, -1)
    )
    return _agreed(forward, backward, placed.tick, seen.tick)


def _follow(
    measurements: Measurements,
    ticks: np.ndarray,
    seen: Observations,
    statistics: Statistics,
    config: TrackerConfig,
    direction: int,
) -> np.ndarray:
    """(N,) labels from one pass, forwards for a ``direction`` of 1 and backwards for −1."""
    # At a variable rate, a camera can have several frames in one tick. They get a step each.
    turn = seen.frame - np.maximum.accumulate(seen.frame * (starts_of(ticks) | starts_of(seen.camera)))
    times = direction * (ticks + turn / (turn.max() + 1)) * seen.tick
    order = np.argsort(times, kind="stable")
    own_times = direction * (measurements.time - np.median(measurements.time - ticks * seen.tick))
    # Every track is confirmed at once: those too short to believe are dropped after the joining.
    ordered = measurements._replace(time=own_times, strong_time=np.full(len(seen), np.inf)).select(order)
    starts = np.flatnonzero(starts_of(times[order])).tolist()
    follower, ids, merges = Follower(statistics, config), np.empty(len(seen), int), [(0, 0)]
    for start, stop in zip(starts, [*starts[1:], len(seen)], strict=True):
        owner, _ = follower.step(ordered.select(slice(start, stop)), times[order[start]])
        ids[order[start:stop]] = np.append(follower.tracks.ids, -1)[owner]
        merges += [pair for pair in follower.merges if min(pair) >= 0]
    labels = components(follower.issued + 1, *np.array(merges).T)
    return np.where(ids < 0, len(labels) + np.arange(len(seen)), labels[ids])


def _agreed(forward: np.ndarray, backward: np.ndarray, ticks: np.ndarray, tick: float) -> np.ndarray:
    """(N,) labels of the pieces."""
    both = forward * (backward.max() + 1) + backward
    order = np.lexsort((ticks, both))
    pieces = np.empty(len(ticks), int)
    pauses = np.diff(ticks[order], prepend=0) > max(1, _LONGEST_PAUSE / tick)
    pieces[order] = np.cumsum(starts_of(both[order]) | pauses) - 1
    return pieces
