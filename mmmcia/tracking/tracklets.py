"""Tracklets: runs of one camera's boxes that surely show one object. Doubtful links are left open."""

from dataclasses import dataclass

import numpy as np

from mmmcia.tracking.box_motion import USUAL_MOTION, BoxMotion, coordinates, measure_box_motion
from mmmcia.tracking.densities import student
from mmmcia.tracking.graph import NEGLIGIBLE, Edges, components, match_log_odds
from mmmcia.tracking.motion import Velocities, bridge
from mmmcia.tracking.observations import Observations
from mmmcia.utils.groups import Chains, pairs_in_ranges

LINK_SHARE = 0.6  # of the log odds of a link in the image that count: the cameras' errors are not independent
_THRESHOLDS = (2.0, 3.0, 3.5, 3.5)  # the log odds that a link needs in each round
_VELOCITY_SPAN = 0.4  # seconds over which a tracklet's end is differenced
LONGEST_LINK = 1.5  # seconds after which a camera's last box says nothing about its next
_CONTINUITY = 4.0  # log odds that an object stays in view rather than giving way to a new one
_SKIP_COST, _SKIP_COST_A_SECOND = 2.0, 2.0  # log odds that a link loses for frames without a box
_MEASURING_ROUNDS = 2  # the first ones, after each of which the boxes' motion is measured
_SHAPE_RANGE = 0.25  # in sizes², over which the top and width of unrelated boxes at one place are spread


@dataclass(frozen=True, eq=False)
class Tracklets:
    chains: Chains  # the boxes of each tracklet
    links: Edges  # from each box to the next of its tracklet
    open_links: Edges  # from a tracklet's end to a later one's start; the weight ignores the link's rivals
    motion: BoxMotion  # (C, 4) each


def find_tracklets(seen: Observations, quick: bool = False) -> Tracklets:
    """Link the surest neighbours first; each round then knows more velocities, and the boxes' noise.

    ``quick`` stops once the noise is measured, and leaves no open links.
    """
    values = coordinates(seen.boxes)
    chains = Chains(np.arange(len(seen)), seen.time)
    motion = BoxMotion(*(np.tile(part, (len(seen.spans), 1)) for part in USUAL_MOTION))
    sure: list[Edges] = []
    for threshold in _THRESHOLDS[: _MEASURING_ROUNDS if quick else None]:
        links = _candidate_links(seen, values, chains, motion, 0)
        links = links._replace(weight=match_log_odds(*links))
        sure.append(_uncontested(links.select(links.weight > threshold)))
        joined = Edges.concatenate(sure)
        chains = Chains(components(len(seen), joined.first, joined.second), seen.time)
        if len(sure) <= _MEASURING_ROUNDS:
            motion = measure_box_motion(seen, values, chains)
    open_links = (
        joined.select(np.zeros(0, int))
        if quick
        else _candidate_links(seen, values, chains, motion, LONGEST_LINK)
    )
    return Tracklets(chains, joined, open_links, motion)


def _uncontested(links: Edges) -> Edges:
    """Belief propagation is approximate, and can favour two links of one box; then neither is sure."""
    return links.select(
        (np.bincount(links.first)[links.first] + np.bincount(links.second)[links.second]) == 2
    )


def _candidate_links(
    seen: Observations, values: np.ndarray, chains: Chains, motion: BoxMotion, gap: float
) -> Edges:
    """From tracklets' ends to the starts in the next frame, or within ``gap`` seconds.

    The weights are log-likelihood ratios against a new object, which ignore a link's rivals.
    """
    tails, heads = np.sort(chains.last), np.sort(chains.first)
    # One rising clock, on which the cameras follow each other with pauses that no link can span.
    clock = seen.time + seen.camera * (np.ptp(seen.time) + 2 * seen.intervals.max() + gap + 1)
    reach = np.maximum(1.6 * seen.intervals, gap)[seen.camera[tails]]
    low = np.searchsorted(seen.frame[heads], seen.frame[tails] + 1)
    high = np.searchsorted(clock[heads], clock[tails] + reach, "right")
    before, after = (_end_velocity(seen, values, chains, motion, *end) for end in ((tails, -1), (heads, 1)))
    areas = np.array(  # that each camera's boxes roam
        [np.prod(np.ptp(values[span, ::2], axis=0)) if span.stop > span.start else 0 for span in seen.spans]
    )
    quickest = np.maximum(np.sqrt(motion.speed.max(axis=1)), 1)
    parts = []
    for i, j in pairs_in_ranges(low, high):
        a, b = tails[i], heads[j]
        # Nearly all pairs are far apart, and one cheap test spares them the rest.
        limit = (1 + 4 * (seen.time[b] - seen.time[a])) * seen.size[a] * quickest[seen.camera[a]]
        near = (np.abs(values[a, 0] - values[b, 0]) < limit) & (seen.classes[a] == seen.classes[b])
        i, j, a, b = i[near], j[near], a[near], b[near]
        size, elapsed, camera = (seen.size[a] + seen.size[b]) / 2, seen.time[b] - seen.time[a], seen.camera[a]
        mean, variance, ratios = bridge(
            before.select(i), after.select(j), motion.speed[camera], motion.acceleration[camera], elapsed
        )
        total = 2 * motion.noise[camera] + variance
        ratios += student((((values[b] - values[a]) / size[:, None] - mean) ** 2 / total).sum(axis=1), 4)
        ratios -= np.log(total.prod(axis=1)) / 2
        ratios += _CONTINUITY + np.log(_SHAPE_RANGE * (areas[camera] / size**2 + 10))
        skipped = elapsed - seen.intervals[camera]
        ratios -= np.where(
            skipped > 0.6 * seen.intervals[camera], _SKIP_COST + _SKIP_COST_A_SECOND * skipped, 0
        )
        parts.append(Edges(a, b, ratios).select(ratios > NEGLIGIBLE))
    return Edges.concatenate(parts)


def _end_velocity(
    seen: Observations, values: np.ndarray, chains: Chains, motion: BoxMotion, ends: np.ndarray, inward: int
) -> Velocities:
    """(n, 4) velocities at tracklets' ``ends`` and their variances, which are enormous for a lone box.

    ``inward`` is the direction in time from an end into its tracklet: 1 from a start, −1 from a finish.
    """
    camera = seen.camera[ends]
    inner = chains.moved(ends, inward * np.ceil(_VELOCITY_SPAN / seen.intervals).astype(int)[camera])
    span = np.maximum(np.abs(seen.time[inner] - seen.time[ends]), 1e-6)[:, None]
    velocity = inward * (values[inner] - values[ends]) / (span * seen.size[ends, None])
    return Velocities(velocity, 2 * motion.noise[camera] / span**2 + motion.acceleration[camera] * span / 3)
