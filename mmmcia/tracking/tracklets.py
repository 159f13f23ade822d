"""Tracklets: runs of one camera's boxes that surely show one object. Doubtful links are left open."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from mmmcia.tracking.matching import match_log_odds, student
from mmmcia.tracking.motion import Velocities, bridge, robust_variance
from mmmcia.tracking.observations import Chains, Observations, pairs_in_ranges

_SURE = (2.0, 3.0, 3.5, 3.5)  # the log odds that a link needs in each round
_VELOCITY_SPAN = 0.4  # seconds over which a tracklet's end is differenced
_LONGEST_GAP = 1.5  # seconds
_CONTINUITY = 4.0  # log odds that an object stays in view rather than giving way to a new one
_MISSED = 2.0, 2.0  # what a link loses for skipping frames at all, and for each second of them
_SHAPE_RANGE = 0.25  # in sizes², over which the top and width of unrelated boxes at one place are spread
_TO_COORDINATES = np.array([[0.5, 0, 0, -1], [0, 1, 0, 0], [0.5, 0, 0, 1], [0, 0, 1, 0]])


class Edges(NamedTuple):
    """Pairs of boxes, with the log odds that the two show one object."""

    first: np.ndarray
    second: np.ndarray
    weight: np.ndarray

    def select(self, index: np.ndarray) -> "Edges":
        return Edges(self.first[index], self.second[index], self.weight[index])

    @classmethod
    def concatenate(cls, parts: list["Edges"]) -> "Edges":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class BoxMotion(NamedTuple):
    """Variances of a box's four `coordinates`, in sizes and seconds; (…, 4) each."""

    noise: np.ndarray
    speed: np.ndarray
    acceleration: np.ndarray  # what a second adds to the velocity's variance


USUAL_MOTION = BoxMotion(
    np.array([0.04, 0.04, 0.06, 0.08]) ** 2,
    np.array([0.8, 0.25, 0.35, 0.2]) ** 2,
    np.array([0.5, 0.2, 0.3, 0.2]) ** 2,
)


@dataclass(frozen=True, eq=False)
class Tracklets:
    chains: Chains
    links: Edges  # from each box to the next of its tracklet
    open_links: Edges  # from a tracklet's end to a later one's start; the weight ignores the link's rivals
    motion: BoxMotion  # (C, 4) each


def coordinates(boxes: np.ndarray) -> np.ndarray:
    """(n, 4) the centre's x, the top, the bottom and the width, whose errors are nearly independent."""
    return boxes @ _TO_COORDINATES


def corners(values: np.ndarray) -> np.ndarray:
    """The inverse of `coordinates`."""
    return values @ np.linalg.inv(_TO_COORDINATES)


def find_tracklets(seen: Observations, quick: bool = False) -> Tracklets:
    """Link the surest neighbours first; each round then knows more velocities, and the boxes' noise.

    ``quick`` stops once the noise is measured, and leaves no open links.
    """
    values = coordinates(seen.boxes)
    chains = Chains(np.arange(len(seen)), seen.time)
    motion = BoxMotion(*(np.tile(part, (len(seen.spans), 1)) for part in USUAL_MOTION))
    sure: list[Edges] = []
    for threshold in _SURE[: 2 if quick else None]:
        links = _candidate_links(seen, values, chains, motion, 0)
        links = links._replace(weight=match_log_odds(*links))
        sure.append(_one_each(links.select(links.weight > threshold)))
        joined = Edges.concatenate(sure)
        chains = Chains(components(len(seen), joined.first, joined.second), seen.time)
        if len(sure) <= 2:
            motion = _measure_motion(seen, values, chains)
    doubtful = (
        joined.select(np.zeros(0, int))
        if quick
        else _candidate_links(seen, values, chains, motion, _LONGEST_GAP)
    )
    return Tracklets(chains, joined, doubtful, motion)


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(count,) labels from 0, shared by the items that the pairs connect."""
    graph = coo_matrix((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def _one_each(links: Edges) -> Edges:
    """Belief propagation is approximate, and can favour two links of one box; then neither is sure."""
    return links.select(
        (np.bincount(links.first)[links.first] + np.bincount(links.second)[links.second]) == 2
    )


def _candidate_links(
    seen: Observations, values: np.ndarray, chains: Chains, motion: BoxMotion, gap: float
) -> Edges:
    """From tracklets' ends to the starts in the next frame, or within ``gap`` seconds."""
    tails, heads = np.sort(chains.last), np.sort(chains.first)
    clock = seen.time + seen.camera * (np.ptp(seen.time) + 2 * seen.intervals.max() + gap + 1)
    reach = np.maximum(1.6 * seen.intervals, gap)[seen.camera[tails]]
    low = np.searchsorted(seen.frame[heads], seen.frame[tails] + 1)
    high = np.searchsorted(clock[heads], clock[tails] + reach, "right")
    before, after = (_end_velocity(seen, values, chains, motion, *end) for end in ((tails, -1), (heads, 1)))
    areas = np.array(
        [np.prod(np.ptp(values[span, ::2], axis=0)) if span.stop > span.start else 0 for span in seen.spans]
    )
    parts = []
    for i, j in pairs_in_ranges(low, high):
        a, b = tails[i], heads[j]
        # Nearly all pairs are far apart, and one cheap test spares them the rest.
        limit = (
            (1 + 4 * (seen.time[b] - seen.time[a]))
            * seen.size[a]
            * np.maximum(np.sqrt(motion.speed.max(axis=1)), 1)[seen.camera[a]]
        )
        near = (np.abs(values[a, 0] - values[b, 0]) < limit) & (seen.classes[a] == seen.classes[b])
        i, j, a, b = i[near], j[near], a[near], b[near]
        size, elapsed, camera = (seen.size[a] + seen.size[b]) / 2, seen.time[b] - seen.time[a], seen.camera[a]
        mean, variance, ratios = bridge(
            before.select(i), after.select(j), motion.speed[camera], motion.acceleration[camera], elapsed
        )
        spread = 2 * motion.noise[camera] + variance
        ratios += student((((values[b] - values[a]) / size[:, None] - mean) ** 2 / spread).sum(axis=1), 4)
        ratios -= np.log(spread.prod(axis=1)) / 2
        ratios += _CONTINUITY + np.log(_SHAPE_RANGE * (areas[camera] / size**2 + 10))
        skipped = elapsed - seen.intervals[camera]
        ratios -= np.where(skipped > 0.6 * seen.intervals[camera], _MISSED[0] + _MISSED[1] * skipped, 0)
        parts.append(Edges(a, b, ratios).select(ratios > -3))
    return Edges.concatenate(parts)


def _end_velocity(
    seen: Observations, values: np.ndarray, chains: Chains, motion: BoxMotion, ends: np.ndarray, inward: int
) -> Velocities:
    """(n, 4) velocities at tracklets' ``ends`` and their variances, which are enormous for a lone box."""
    camera = seen.camera[ends]
    inner = chains.moved(ends, inward * np.ceil(_VELOCITY_SPAN / seen.intervals).astype(int)[camera])
    span = np.maximum(np.abs(seen.time[inner] - seen.time[ends]), 1e-6)[:, None]
    velocity = inward * (values[inner] - values[ends]) / (span * seen.size[ends, None])
    return Velocities(velocity, 2 * motion.noise[camera] / span**2 + motion.acceleration[camera] * span / 3)


def _measure_motion(seen: Observations, values: np.ndarray, chains: Chains) -> BoxMotion:
    """(C, 4) variances. Second differences over a time t have the variance 6·noise + ⅔·acceleration·t³."""
    measured = []
    for span, interval in zip(seen.spans, seen.intervals, strict=True):
        boxes = np.arange(span.start, span.stop, 1 + (span.stop - span.start) // 2000)
        far = max(2, round(0.6 / interval))
        steps, bends = [], []
        for stride in (1, far):
            early, late = chains.moved(boxes, -stride), chains.moved(boxes, stride)
            whole = chains.place[late] - chains.place[early] == 2 * stride
            early, middle, late = values[early[whole]], values[boxes[whole]], values[late[whole]]
            size = seen.size[boxes[whole], None]
            steps.append((late - early) / (2 * stride * interval * size))
            bends.append((late - 2 * middle + early) / size)
        if len(bends[1]) < 20:
            measured.append(USUAL_MOTION)
            continue
        near_bend, far_bend = map(robust_variance, bends)
        acceleration = np.maximum(far_bend - near_bend, 0) * 1.5 / ((far**3 - 1) * interval**3)
        noise = (near_bend - acceleration * interval**3 / 1.5) / 6
        estimates = noise, robust_variance(steps[1]), acceleration
        measured.append(
            BoxMotion(
                *(np.maximum(own, usual / 10) for own, usual in zip(estimates, USUAL_MOTION, strict=True))
            )
        )
    return BoxMotion(*map(np.array, zip(*measured, strict=True)))
