"""Self-calibration: every camera's ground homography, noise and clock, from the boxes' motion."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from mmmcia.tracking.adjustment import bundle_adjusted
from mmmcia.tracking.cameras import Cameras, KnownCamera
from mmmcia.tracking.colocation import colocated, velocities
from mmmcia.tracking.graph import Edges
from mmmcia.tracking.ground import USUAL_NOISE
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.registration import Registration, register
from mmmcia.tracking.trajectories import Trajectories
from mmmcia.utils.groups import Chains, renumber

_SIGNIFICANT = 35.0  # log-likelihood ratio from which a registration may join two cameras
_DECISIVE = 150.0  # and from which it does so at once, with no search for a better one
_BOXES_A_CAMERA = 1200  # in each step of the adjustment
_STEPS = 5  # of the adjustment
_FIRST_NOISE = 1.5, 1.5, 2  # factors on the usual noise, while the cameras are only roughly in line


def calibrate(
    seen: Observations,
    chains: Chains,
    descriptors: np.ndarray,
    known: Mapping[int, KnownCamera],
    max_offset: float,
    steps: int = _STEPS,
    verify: bool = True,
) -> Cameras:
    """Register the cameras in pairs, chain the best pairs into groups, and adjust each group as a whole.

    Args:
        chains: the tracklets.
        descriptors: (N, D) unit vectors for each box's tracklet, which favour some pairs; D may be 0.
        known: cameras that keep their homography. Only their clocks and noise are sought.
        max_offset: seconds by which two clocks may differ; 0 trusts them.
        steps: of bundle adjustment.
        verify: calibrate those known cameras afresh whose homographies the motion contradicts.
    """
    alone = Cameras.alone(seen, known)
    count, trajectories = len(alone.ground), _trajectories(seen, chains, descriptors, alone)
    found, linked, weak = alone, np.arange(count), []
    # A narrow view has more of itself in a wide one than the other way round, so it goes first.
    by_size = sorted(range(count), key=lambda camera: len(trajectories[camera].samples))
    for a, b in list(combinations(by_size, 2))[::-1]:
        both_known = a in known and b in known
        if linked[a] != linked[b] and (verify or max_offset or not both_known):
            pair = register(trajectories[a], trajectories[b], max_offset, both_known)
            if pair.evidence > _DECISIVE:
                found, linked = _joined(found, linked, alone, a, b, pair)
            elif pair.evidence > _SIGNIFICANT:
                weak.append((a, b, pair))
    for a, b, pair in sorted(weak, key=lambda edge: -edge[2].evidence):
        if linked[a] != linked[b]:
            found, linked = _joined(found, linked, alone, a, b, pair)
    if verify and (wrong := _contradicted(seen, chains, descriptors, linked, list(known), max_offset)):
        rest = {camera: own for camera, own in known.items() if camera not in wrong}
        return calibrate(seen, chains, descriptors, rest, max_offset, steps, verify=False)
    found = replace(found, ground=renumber(found.ground))
    if found.ground.max() + 1 == count:
        return found
    return refined(replace(found, noise=found.noise * _FIRST_NOISE), seen, chains, steps, max_offset > 0)


def _contradicted(
    seen: Observations,
    chains: Chains,
    descriptors: np.ndarray,
    linked: np.ndarray,
    known: list[int],
    max_offset: float,
) -> set[int]:
    """The known cameras that agree with no other as they are, and clearly would on another homography."""
    lone = [camera for camera in known if np.count_nonzero(linked[known] == linked[camera]) == 1]
    if not lone or len(known) < 2:
        return set()
    trajectories = _trajectories(seen, chains, descriptors, Cameras.alone(seen, {}))
    return {
        a
        for a in lone
        if any(
            register(trajectories[a], trajectories[b], max_offset).evidence > 2 * _SIGNIFICANT
            for b in known
            if b != a
        )
    }


def refined(
    cameras: Cameras,
    seen: Observations,
    chains: Chains,
    steps: int,
    free_clocks: bool,
    keep_known: bool = True,
) -> Cameras:
    """Match simultaneous boxes and adjust the cameras to them, in turn, on a bounded sample of moments.

    Without ``free_clocks`` the clocks stay as they are, and with ``keep_known`` the given homographies.
    """
    stride = 1 + len(seen) // (len(cameras.ground) * _BOXES_A_CAMERA)
    for _ in range(steps):
        placed, located = cameras.place(seen, chains)
        boxes = np.flatnonzero(placed.tick % stride == 0)
        i, j, odds = colocated(placed.select(boxes), 1.0)
        pairs = Edges(boxes[i], boxes[j], 1 / (1 + np.exp(-odds))).select(odds > -1)
        cameras = bundle_adjusted(
            cameras, seen, placed, located, pairs, free_clocks, cameras.fixed & keep_known
        )
    return cameras


def _trajectories(
    seen: Observations, chains: Chains, descriptors: np.ndarray, cameras: Cameras
) -> list[Trajectories]:
    located = cameras.locate(seen)
    moving, _ = velocities(located.points, seen.time, chains, seen.intervals[seen.camera])
    variances = np.einsum("naa->n", located.covariances(USUAL_NOISE * (1, 1, 0))).astype(np.float32) / 2
    points, moving = ((values @ (1, 1j)).astype(np.complex64) for values in (located.points, moving))
    return [
        Trajectories(
            seen.time[span],
            points[span],
            moving[span],
            variances[span],
            Chains(renumber(chains.labels[span]), seen.time[span]),
            float(interval),
            descriptors[span],
        )
        for span, interval in zip(seen.spans, seen.intervals, strict=True)
    ]


def _joined(
    found: Cameras, linked: np.ndarray, alone: Cameras, a: int, b: int, pair: Registration
) -> tuple[Cameras, np.ndarray]:
    """With the cameras ``linked`` to ``a`` on the clock of ``b``, and both groups on one ground."""
    moved = linked == linked[a]
    found = replace(found, offsets=found.offsets + moved * (found.offsets[b] + pair.lag - found.offsets[a]))
    linked = np.where(moved, linked[b], linked)
    if found.ground[a] == found.ground[b]:
        return found, linked
    to_common = found.homographies @ np.linalg.inv(alone.homographies)
    change = to_common[b] @ pair.matrix @ np.linalg.inv(to_common[a])
    if found.fixed[found.ground == found.ground[a]].any():
        a, b, change = b, a, np.linalg.inv(change)
    moved = found.ground == found.ground[a]
    homographies = np.where(moved[:, None, None], change @ found.homographies, found.homographies)
    ground = np.where(moved, found.ground[b], found.ground)
    return replace(found, ground=ground, homographies=homographies), linked
