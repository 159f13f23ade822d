"""Evidence from motion on the ground that one track continues another, in whichever cameras."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from mmmcia.tracking.colocation import KINDS_A_GROUND, Placed
from mmmcia.tracking.densities import entries, inverse_2d, quadratic_2d, student_density_2d
from mmmcia.tracking.graph import NEGLIGIBLE, Edges
from mmmcia.tracking.motion import GroundMotion, Velocities, bridge
from mmmcia.utils.groups import Chains, pairs_in_ranges, sum_by

_FIT_TIME = 1.5  # seconds of a track's end that give its velocity
_GATE = 16  # squared deviations beyond which no object can have moved
_RETURN_PRIOR = -1.0  # log odds that a new track is one of those that left
_IMPOSTOR_MARGIN = 0.5  # log ratio by which it must be more alike than any that is surely another
_FEWEST_SAMPLES = 1.0  # independent ones of its appearance, for a track to be known again
RETURN_OVERLAP = 2.0  # seconds by which a track may outlast the start of its return, on stray boxes
_ARRIVAL_COST = 7.5  # −log of how many objects appear on a square size for each track that truly ends
_UNSEEN_COST, _UNSEEN_COST_A_SECOND = 1.5, 0.7  # what a link loses if no camera sees the object meanwhile


def continuations(
    placed: Placed, labels: np.ndarray, tick: float, motion: GroundMotion, max_gap: float
) -> Edges:
    """From the last box of each track to the first of those that start within ``max_gap`` seconds.

    The weights are log-likelihood ratios, which ignore a link's rivals.
    """
    chains = Chains(labels, placed.tick)
    tails, heads = chains.last, chains.first
    end_points, end_covariances, before = _fit_ends(placed, labels, tails, tick, motion)
    start_points, start_covariances, after = _fit_ends(placed, labels, heads, tick, motion)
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
        near = np.einsum("na,na->n", step, step) < _GATE * (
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
            + _ARRIVAL_COST
        )
        ratios -= np.where(elapsed > 1.5 * tick, _UNSEEN_COST + _UNSEEN_COST_A_SECOND * elapsed, 0)
        parts.append(Edges(tails[a], heads[b], ratios).select(ratios > NEGLIGIBLE))
    return Edges.concatenate(parts)


def _fit_ends(
    placed: Placed, labels: np.ndarray, ends: np.ndarray, tick: float, motion: GroundMotion
) -> tuple[np.ndarray, np.ndarray, Velocities]:
    """(K, 2) points, (K, 2, 2) covariances and velocities at the tracks' ``ends``, by a line fit."""
    age = (placed.tick - placed.tick[ends][labels]) * tick
    near = np.flatnonzero(np.abs(age) <= max(_FIT_TIME, 2 * tick))
    age, owner, count = age[near, None, None], labels[near], len(ends)
    # Errors persist, so that many frames a second say no more than a few.
    weights = inverse_2d(
        placed.covariances[near] + motion.acceleration * np.abs(age) ** 3 / 3 * np.eye(2)
    ) * min(1, tick / 0.2)
    weighted = weights @ placed.points[near, :, None]
    # The normal equations of point + velocity·age, with the point eliminated by its Schur complement.
    level, cross, slope = (sum_by(owner, weights * age**power, count) for power in range(3))
    covariances = inverse_2d(level)
    centre = covariances @ sum_by(owner, weighted, count)
    lever = covariances @ cross
    precision, trend = slope - cross @ lever, sum_by(owner, weighted * age, count) - cross @ centre
    # `bridge` adds the velocity's prior itself, so that has a vague one here. The point has the real one.
    vague = inverse_2d(precision + np.eye(2) / (20 * motion.speed))
    informed = inverse_2d(precision + np.eye(2) / motion.speed)
    variance = np.einsum("naa->na", vague) + motion.acceleration * tick / 3
    return (
        (centre - lever @ informed @ trend)[..., 0],
        covariances + lever @ informed @ lever.transpose(0, 2, 1),
        Velocities((vague @ trend)[..., 0], variance),
    )


class ReturnCues(NamedTuple):
    """What appearance says of K tracks."""

    sample_sizes: np.ndarray  # (K,) how many independent samples each has
    likeness: Callable[[np.ndarray, np.ndarray], np.ndarray]  # the log-likelihood ratios of pairs of them
    clashes: csr_matrix  # (K, K) how many images show both of two


def returns(
    placed: Placed, labels: np.ndarray, tick: float, motion: GroundMotion, memory: float, cues: ReturnCues
) -> Edges:
    """From each track's last box to the first of those that look like it, up to ``memory`` seconds later.

    The weights are prior log odds, to which the caller adds appearance.
    """
    (sample_sizes, likeness, clashes), classes = cues, placed.kinds % KINDS_A_GROUND
    chains = Chains(labels, placed.tick)
    tails, heads = chains.last, chains.first
    # Two that were seen side by side are surely different, so a return must be more alike than any such pair.
    a, b = (clashes * tick > 1).nonzero()
    impostors = np.zeros(len(sample_sizes))
    np.maximum.at(impostors, a[a != b], likeness(a[a != b], b[a != b]))
    known = np.flatnonzero(sample_sizes >= _FEWEST_SAMPLES)
    order = known[np.argsort(placed.tick[heads[known]], kind="stable")]
    starts, ends = placed.tick[heads[order]], placed.tick[tails[known]]
    low = np.searchsorted(
        starts, np.maximum(ends - RETURN_OVERLAP / tick, placed.tick[heads[known]]), "right"
    )
    parts, rivals = [], np.zeros(len(sample_sizes))
    for i, j in pairs_in_ranges(low, np.searchsorted(starts, ends + memory / tick, "right")):
        a, b = known[i], order[j]
        tail, head = tails[a], heads[b]
        step = placed.points[head] - placed.points[tail]
        noise = np.einsum("naa->n", placed.covariances[head] + placed.covariances[tail])
        reach = _GATE * (noise + motion.speed * (np.abs(starts[j] - ends[i]) * tick + 1) ** 2)
        possible = (placed.kinds[tail] != placed.kinds[head]) | (np.einsum("na,na->n", step, step) < reach)
        a, b = (side[possible & (classes[tail] == classes[head])] for side in (a, b))
        rivals += np.bincount(b, minlength=len(sample_sizes))
        kept = likeness(a, b) > np.maximum(impostors[a], impostors[b]) + _IMPOSTOR_MARGIN
        parts.append(Edges(a[kept], b[kept], np.zeros(kept.sum())))
    a, b, _ = Edges.concatenate(parts)
    return Edges(tails[a], heads[b], _RETURN_PRIOR - np.log(rivals[b]))
