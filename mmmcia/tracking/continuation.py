"""Evidence from motion on the ground that one track continues another, in whichever cameras."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mmmcia.tracking.colocation import Placed
from mmmcia.tracking.matching import entries, inverse_2d, quadratic_2d, student_density_2d
from mmmcia.tracking.motion import Velocities, bridge, robust_variance
from mmmcia.tracking.observations import Chains, pairs_in_ranges, sum_by
from mmmcia.tracking.tracklets import Edges

_WINDOW = 1.5  # seconds of a track's end that give its velocity
_RETURN = -1.0  # log odds that a new track is one of those that left
_MARGIN = 0.5  # by which it must be more alike than any that is surely another
_FEWEST_LOOKS = 1.0  # for a track to be known again
_OVERLAP = 2.0  # seconds by which a track may outlast the start of its return, on stray boxes
_ARRIVAL = 7.5  # −log of how many objects appear on a square size for each track that truly ends
_UNSEEN = 1.5, 0.7  # what a link loses if no camera sees the object meanwhile, and for each second of that


class GroundMotion(NamedTuple):
    """Variances on each axis, in sizes and seconds."""

    speed: float = 1.0
    acceleration: float = 0.5  # what a second adds to the velocity's variance

    @classmethod
    def measure(cls, moving: np.ndarray, chains: Chains, tick: float) -> "GroundMotion":
        """From the (N, 2) velocities of the tracklets' boxes."""
        boxes, steps = np.arange(0, len(moving), 1 + len(moving) // 5000), max(1, round(1 / tick))
        later = chains.moved(boxes, steps)
        whole = chains.place[later] - chains.place[boxes] == steps
        if whole.sum() < 20:
            return cls()
        now, then = moving[boxes[whole]].ravel(), moving[later[whole]].ravel()
        # The velocities are means over a second or so, which hides about half of their change.
        return cls(
            max(float(robust_variance(now)), 0.2),
            max(2 * float(robust_variance(then - now)) / (steps * tick), 0.2),
        )


def continuations(
    placed: Placed, labels: np.ndarray, tick: float, motion: GroundMotion, max_gap: float
) -> Edges:
    """From the last box of each track to the first of those that start within ``max_gap`` seconds.

    The weights are log-likelihood ratios, which ignore a link's rivals.
    """
    chains = Chains(labels, placed.tick)
    tails, heads = chains.last, chains.first
    end_points, end_covariances, before = _ends(placed, labels, tails, tick, motion)
    start_points, start_covariances, after = _ends(placed, labels, heads, tick, motion)
    order = np.argsort(placed.tick[heads], kind="stable")
    starts, ends = placed.tick[heads[order]], placed.tick[tails]
    reach = np.einsum("naa->n", end_covariances), np.einsum("naa->n", start_covariances)
    parts = []
    for a, j in pairs_in_ranges(
        np.searchsorted(starts, ends, "right"),
        np.searchsorted(starts, ends + max(1, max_gap / tick), "right"),
    ):
        b = order[j]
        elapsed, step = (starts[j] - ends[a]) * tick, start_points[b] - end_points[a]
        near = np.einsum("na,na->n", step, step) < 16 * (
            reach[0][a] + reach[1][b] + motion.speed * elapsed**2
        )
        near = np.flatnonzero(near & (placed.kinds[tails[a]] == placed.kinds[heads[b]]))
        a, b, elapsed, step = a[near], b[near], elapsed[near], step[near]
        mean, variance, ratios = bridge(
            before.select(a), after.select(b), motion.speed, motion.acceleration, elapsed
        )
        x, y = (step - mean).T
        xx, xy, yy = entries(end_covariances[a] + start_covariances[b])
        ratios += (
            np.log(student_density_2d(*quadratic_2d(x, y, xx + variance[:, 0], xy, yy + variance[:, 1])))
            + _ARRIVAL
        )
        ratios -= np.where(elapsed > 1.5 * tick, _UNSEEN[0] + _UNSEEN[1] * elapsed, 0)
        parts.append(Edges(tails[a], heads[b], ratios).select(ratios > -3))
    return Edges.concatenate(parts)


def _ends(
    placed: Placed, labels: np.ndarray, ends: np.ndarray, tick: float, motion: GroundMotion
) -> tuple[np.ndarray, np.ndarray, Velocities]:
    """(K, 2) points, (K, 2, 2) covariances and velocities at the tracks' ``ends``, by a line fit."""
    age = (placed.tick - placed.tick[ends][labels]) * tick
    near = np.flatnonzero(np.abs(age) <= max(_WINDOW, 2 * tick))
    age, owner, count = age[near, None, None], labels[near], len(ends)
    # Errors persist, so that many frames a second say no more than a few.
    weights = inverse_2d(
        placed.covariances[near] + motion.acceleration * np.abs(age) ** 3 / 3 * np.eye(2)
    ) * min(1, tick / 0.2)
    pulls = weights @ placed.points[near, :, None]
    level, cross, slope = (sum_by(owner, weights * age**power, count) for power in range(3))
    covariances = inverse_2d(level)
    centre = covariances @ sum_by(owner, pulls, count)
    lever = covariances @ cross
    spread = inverse_2d(slope - cross @ lever + np.eye(2) / (20 * motion.speed))
    velocity = spread @ (sum_by(owner, pulls * age, count) - cross @ centre)
    variance = np.einsum("naa->na", spread) + motion.acceleration * tick / 3
    held = inverse_2d(slope - cross @ lever + np.eye(2) / motion.speed)
    points = centre - lever @ held @ (sum_by(owner, pulls * age, count) - cross @ centre)
    return (
        points[..., 0],
        covariances + lever @ held @ lever.transpose(0, 2, 1),
        Velocities(velocity[..., 0], variance),
    )


def returns(
    placed: Placed,
    labels: np.ndarray,
    classes: np.ndarray,
    looks: np.ndarray,
    tick: float,
    motion: GroundMotion,
    memory: float,
    alike: Callable[[np.ndarray, np.ndarray], np.ndarray],
    clashes: Any,
) -> Edges:
    """From each track's last box to the first of those that look like it, up to ``memory`` seconds later.

    The weights are prior log odds, to which the caller adds appearance.

    Args:
        looks: (K,) how many independent looks each track has had.
        alike: the log-likelihood ratio of appearance for pairs of tracks.
        clashes: sparse (K, K), how many images show both of two tracks.
    """
    chains = Chains(labels, placed.tick)
    tails, heads = chains.last, chains.first
    # Two that were seen side by side are surely different, so a return must be more alike than any such pair.
    a, b = (clashes * tick > 1).nonzero()
    impostors = np.zeros(len(looks))
    np.maximum.at(impostors, a[a != b], alike(a[a != b], b[a != b]))
    known = np.flatnonzero(looks >= _FEWEST_LOOKS)
    order = known[np.argsort(placed.tick[heads[known]], kind="stable")]
    starts, ends = placed.tick[heads[order]], placed.tick[tails[known]]
    low = np.searchsorted(starts, np.maximum(ends - _OVERLAP / tick, placed.tick[heads[known]]), "right")
    parts, rivals = [], np.zeros(len(looks))
    for i, j in pairs_in_ranges(low, np.searchsorted(starts, ends + memory / tick, "right")):
        a, b = known[i], order[j]
        tail, head = tails[a], heads[b]
        step = placed.points[head] - placed.points[tail]
        noise = np.einsum("naa->n", placed.covariances[head] + placed.covariances[tail])
        reach = 16 * (noise + motion.speed * (np.abs(starts[j] - ends[i]) * tick + 1) ** 2)
        possible = (placed.kinds[tail] != placed.kinds[head]) | (np.einsum("na,na->n", step, step) < reach)
        a, b = (side[possible & (classes[tail] == classes[head])] for side in (a, b))
        rivals += np.bincount(b, minlength=len(looks))
        kept = alike(a, b) > np.maximum(impostors[a], impostors[b]) + _MARGIN
        parts.append(Edges(a[kept], b[kept], np.zeros(kept.sum())))
    a, b, _ = Edges.concatenate(parts)
    return Edges(tails[a], heads[b], _RETURN - np.log(rivals[b]))
