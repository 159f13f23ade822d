"""Two cameras' grounds and clocks brought into line, from how their objects move.

It is RANSAC over space and time. A stretch of one tracklet, laid over a stretch of another at some lag, fixes
an affine map between the two rectified grounds. The best maps are grown by iterated closest points, and
judged by how much better than chance they predict the other camera's positions and velocities.

Points are complex numbers, so that the map is z → αz + βz̄ + τ, and a rigid one has |α| = 1 and β = 0.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mmmcia.tracking.observations import Chains, renumber, starts_of
from mmmcia.utils.blocks import blocks

_TICK = 0.2  # seconds; the finest step of the search in time
_STRETCH = np.array(
    [-3.0, -2, -1, 0, 1, 2, 3]
)  # seconds around a moment, at which two tracklets are compared
_POSITION, _VELOCITY = 0.4**2, 0.35**2  # variance of a true match on each axis, in sizes and seconds
_RIGIDITY = 0.25**2  # prior variance of β and of α's length
# Hypotheses kept, samples that judge them, and the map's error for each size from where it was first fitted.
_ROUNDS = ((240, 48, 0.2), (48, 96, 0.15), (16, 128, 0.08), (6, 256, 0.04), (4, 384, 0.0), (3, 384, 0.0))
_ANCHORS, _VERIFIED = 48, 512  # samples that propose maps, and that judge the last ones
_IDENTITY = np.array([1, 0, 0], np.complex64)
_DETECTED = 0.8  # chance that a camera finds an object in its view


class Registration(NamedTuple):
    matrix: np.ndarray  # (3, 3) from the first camera's ground to the second's
    lag: float  # seconds to add to the first camera's clock to read the second's
    evidence: float  # log-likelihood ratio against unrelated cameras


@dataclass(frozen=True, eq=False)
class Motion:
    """One camera's n boxes on its own ground, in the order of time."""

    time: np.ndarray  # (n,)
    points: np.ndarray  # (n,) complex
    velocities: np.ndarray  # (n,) complex
    variances: np.ndarray  # (n,) of the points, on each axis
    chains: Chains  # the tracklets
    interval: float  # between frames
    looks: np.ndarray  # (n, D) unit vectors for the tracklets' appearance; D may be 0

    def stretches(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(…, 7) points of each box's tracklet at the times of `_STRETCH`, and whether it lasts so long."""
        steps = np.round(_STRETCH / self.interval).astype(int)
        moved = self.chains.moved(boxes[..., None], steps)
        return self.points[moved], self.chains.place[moved] - self.chains.place[boxes][..., None] == steps

    @cached_property
    def samples(self) -> np.ndarray:
        """Boxes about a second apart on their tracklets, in a random order that favours those on the move."""
        second = np.floor(self.time[self.chains.order])
        boxes = self.chains.order[starts_of(second) | starts_of(self.chains.labels[self.chains.order])]
        boxes = boxes[self.chains.moved(boxes, 1) != boxes]
        weights = (np.minimum(np.abs(self.velocities[boxes]), 1) + 0.05) / (_POSITION + self.variances[boxes])
        return boxes[np.argsort(np.random.default_rng(0).exponential(size=len(boxes)) / weights)]

    @cached_property
    def tick(self) -> float:
        return self.interval * max(1, round(_TICK / self.interval))

    @cached_property
    def _frames(self) -> tuple[np.ndarray, np.ndarray]:
        """The (T,) ticks that have a frame, and `grid`."""
        exact = (self.time - self.time[0]) / self.tick
        ticks = np.round(exact).astype(int)
        order = np.lexsort((self.time, np.abs(exact - ticks), ticks))
        nearest = order[starts_of(ticks[order])]
        kept = np.flatnonzero(np.isin(self.time, self.time[nearest]))
        column = np.arange(len(kept)) - np.searchsorted(ticks[kept], ticks[kept])
        grid = np.full((len(nearest) + 1, column.max() + 1), -1)
        grid[renumber(ticks[kept]), column] = kept
        return ticks[nearest], grid

    @property
    def grid(self) -> np.ndarray:
        """(T + 1, K) the boxes of one frame a tick, padded with −1. The last row is empty."""
        return self._frames[1]

    def at(self, times: np.ndarray) -> np.ndarray:
        """(…, K) the boxes at each of the times, padded with −1."""
        ticks, present = np.round((times - self.time[0]) / self.tick).astype(int), self._frames[0]
        rows = present.searchsorted(ticks, "right") - 1
        return self.grid[np.where(present[rows] == ticks, rows, -1)]

    def covers(self, points: np.ndarray) -> np.ndarray:
        """From 0 to 1, whether this camera ever sees objects at the (…,) points."""
        visited = self.points[self.samples[:200]]
        tree = KDTree(np.column_stack([visited.real, visited.imag]))
        distances = tree.query(np.stack([points.real, points.imag], axis=-1))[0]
        return np.exp(-(distances**2) / (8 * _POSITION))

    @cached_property
    def rarity(self) -> np.ndarray:
        """(n + 1,) one over how densely a frame's boxes lie at each box's place and velocity; last, a 0.

        A parked car is there at every lag, so that matching it proves next to nothing.
        """
        boxes = self.grid[self.grid >= 0]
        others = np.random.default_rng(0).choice(boxes, (96, 1))
        points, velocities, noise = self.points[boxes], self.velocities[boxes], self.variances[boxes]
        density = np.concatenate(
            [
                _kernel(
                    points[part] - self.points[others],
                    velocities[part] - self.velocities[others],
                    noise[part] + self.variances[others],
                    _POSITION,
                ).sum(axis=0)
                for part in blocks(len(boxes), 512)
            ]
        )
        density += 0.3 * _kernel(0 * points, 0 * points, noise, _POSITION)
        crowd = len(boxes) / np.count_nonzero(self.grid[:, 0] >= 0)
        rarity = np.zeros(len(self.time) + 1, np.float32)
        rarity[boxes] = 1 / (crowd * density / len(others))
        return rarity


class _Hypotheses(NamedTuple):
    maps: np.ndarray  # (H, 3) complex α, β, τ
    lags: np.ndarray  # (H,)
    anchors: np.ndarray  # (H,) complex: where on the first ground each map was first fitted

    def select(self, index: np.ndarray) -> "_Hypotheses":
        return _Hypotheses(*(part[index] for part in self))


def register(first: Motion, second: Motion, max_lag: float, shared_ground: bool = False) -> Registration:
    """The best map and lag. With ``shared_ground`` the map is known to be the identity."""
    if min(len(first.samples), len(second.samples)) < 3:
        return Registration(np.eye(3), 0.0, 0.0)
    step = second.tick * max(1, round(2 * _TICK / second.tick))
    lags = step * np.arange(-np.ceil(max_lag / step), np.ceil(max_lag / step) + 1)
    if shared_ground:
        found = _Hypotheses(np.tile(_IDENTITY, (len(lags), 1)), lags, np.zeros(len(lags), np.complex64))
    else:
        found = _propose(first, second, lags)
    for kept, count, error in _ROUNDS:
        samples = first.samples[:count]
        error *= not shared_ground
        found, evidence = _improve(first, second, found, samples, error, shared_ground, max_lag > 0)
        found = found.select(_ranking(evidence, found.lags, step)[:kept])
    evidence = _verify(first, second, found)
    best = _ranking(evidence, found.lags, step)[0]
    alpha, beta, shift = found.maps[best].tolist()
    x, y = alpha + beta, 1j * (alpha - beta)
    matrix = np.array([[x.real, y.real, shift.real], [x.imag, y.imag, shift.imag], [0, 0, 1]])
    return Registration(matrix, float(found.lags[best]), float(evidence[best]))


def _ranking(evidence: np.ndarray, lags: np.ndarray, step: float) -> np.ndarray:
    """Best first.

    Clocks that agree are the likeliest case, and straight paths fit other lags nearly as well.
    """
    return np.argsort(
        -(evidence * np.where(evidence > 0, 1.1, 1) ** (np.abs(lags) < step) + 3 * (np.abs(lags) < step)),
        kind="stable",
    )


def _propose(first: Motion, second: Motion, lags: np.ndarray) -> _Hypotheses:
    """Maps from the pairs of stretches whose shapes agree best."""
    paths, present = first.stretches(first.samples[:400])
    paths = (paths - first.points[first.samples[:400], None]) * present
    # The samples' order is random, so this prefers long paths without taking all from one tracklet.
    chosen = np.argsort(-np.minimum(np.abs(paths).sum(axis=1), 10), kind="stable")[:_ANCHORS]
    anchors, paths, present = first.samples[chosen], paths[chosen], present[chosen]
    partners = second.at(first.time[anchors, None] + lags)
    anchor, lag, _ = np.nonzero(partners >= 0)
    partners = partners[partners >= 0]
    others, both = second.stretches(partners)
    both &= present[anchor]
    own, others = paths[anchor] * both, (others - second.points[partners, None]) * both

    # others ≈ α·own + β·conj(own), by least squares with a pull towards the nearest rotation
    noise = (0.1 + first.variances[anchors[anchor]] + second.variances[partners]) / 2
    energy, theirs = _squared(own).sum(axis=1), _squared(others).sum(axis=1)
    direct, mirrored, skew = (
        (own.conj() * others).sum(axis=1),
        (own * others).sum(axis=1),
        (own * own).sum(axis=1),
    )
    pull = noise / _RIGIDITY
    direct = direct + pull * np.exp(1j * np.angle(direct))
    total = energy + pull
    alpha = (total * direct - skew.conj() * mirrored) / (total**2 - _squared(skew))
    beta = (mirrored - skew * alpha) / total
    residual = np.maximum(theirs + pull - (alpha.conj() * direct + beta.conj() * mirrored).real, 0)
    points = both.sum(axis=1) - 1
    fit = np.sqrt(points) * np.log(
        (np.minimum(energy, theirs) + points * noise + 1e-6) / (residual + points * noise + 1e-6)
    )
    fit += 2 * np.einsum("nd,nd->n", first.looks[anchors[anchor]], second.looks[partners])

    # Each anchor gives its best partners, over all lags and with the clocks as they are.
    kept = [_best_of_each(anchor, fit, 12), _best_of_each(anchor, np.where(lags[lag] == 0, fit, -np.inf), 4)]
    best = np.unique(np.concatenate(kept))
    start, alpha, beta = first.points[anchors[anchor[best]]], alpha[best], beta[best]
    shift = second.points[partners[best]] - alpha * start - beta * start.conj()
    maps = np.column_stack([alpha, beta, shift]).astype(np.complex64)
    if not len(best):  # the cameras never see anything at about the same time
        return _Hypotheses(_IDENTITY[None], np.zeros(1), np.zeros(1, np.complex64))
    return _Hypotheses(maps, lags[lag[best]], start)


def _best_of_each(groups: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    order = np.lexsort((-scores, groups))
    order = order[np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) < count]
    return order[scores[order] > -np.inf]


class _Matches(NamedTuple):
    """H hypotheses, S samples of the first camera, and the K boxes that the second has then."""

    mapped: np.ndarray  # (H, S) the samples on the second ground
    moving: np.ndarray  # (H, S) their velocities there
    offsets: np.ndarray  # (H, S, K) from there to the boxes
    spreads: np.ndarray  # (H, S, K) variance of a true match's offset
    ratios: np.ndarray  # (H, S, K) likelihood of a match against chance


def _match(
    first: Motion, second: Motion, found: _Hypotheses, samples: np.ndarray, error: float, width: float = 1.0
) -> _Matches:
    points, velocities = first.points[samples], first.velocities[samples]
    alpha, beta, shift = found.maps.T[:, :, None]
    mapped, moving = (
        alpha * points + beta * points.conj() + shift,
        alpha * velocities + beta * velocities.conj(),
    )
    times = first.time[samples] + found.lags[:, None]
    boxes = second.at(times)
    late = (second.time[boxes[..., 0]] - times).astype(np.float32)
    offsets = second.points[boxes] - (mapped + moving * late)[..., None]
    noise = first.variances[samples, None] + second.variances[boxes]
    slack = error**2 * _squared(points - found.anchors[:, None])[..., None]
    ratios = (
        _kernel(offsets, second.velocities[boxes] - moving[..., None], noise, slack, width)
        * second.rarity[boxes]
    )
    return _Matches(mapped, moving, offsets, _POSITION + noise + slack, ratios)


def _verify(first: Motion, second: Motion, found: _Hypotheses) -> np.ndarray:
    """(H,) evidence, from both sides.

    Where the other camera sees objects at all, it should have seen this one.
    """
    alpha, beta, shift = found.maps.T
    back = np.column_stack([alpha.conj(), -beta, beta * shift.conj() - alpha.conj() * shift])
    back /= np.maximum(_squared(alpha) - _squared(beta), 1e-6)[:, None]
    sides = []
    for one, other, maps in (
        (first, second, found),
        (second, first, _Hypotheses(back, -found.lags, found.anchors)),
    ):
        samples = one.samples[:_VERIFIED]
        matches = _match(one, other, maps, samples, 0.0, 0.5)
        times = one.time[samples] + maps.lags[:, None]
        alike = np.exp(np.einsum("hskd,sd->hsk", other.looks[other.at(times)], one.looks[samples]))
        due = _DETECTED * other.covers(matches.mapped) * (times >= other.time[0]) * (times <= other.time[-1])
        sides.append(np.log(1 - due + _DETECTED * (matches.ratios * alike).sum(axis=2)).sum(axis=1))
    return np.where(_plausible(found.maps), np.minimum(*sides), -np.inf)


def _plausible(maps: np.ndarray) -> np.ndarray:
    """(H,) A map that squeezes the ground lands near some box wherever it starts."""
    scale, squeeze = np.abs(maps[:, 0]) + 1e-6, np.abs(maps[:, 1])
    return (np.abs(np.log(scale)) < 0.9) & (squeeze < 0.7 * scale)


def _improve(
    first: Motion,
    second: Motion,
    found: _Hypotheses,
    samples: np.ndarray,
    error: float,
    fixed_map: bool,
    free_lag: bool,
) -> tuple[_Hypotheses, np.ndarray]:
    """One step of iterated closest points, and the (H,) evidence from before it."""
    points = first.points[samples]
    _, moving, offsets, spreads, ratios = _match(first, second, found, samples, error)
    totals = ratios.sum(axis=2)
    evidence = np.maximum(*(np.log(1 - overlap + overlap * totals).sum(axis=1) for overlap in (0.15, 0.6)))
    evidence[~_plausible(found.maps)] = -np.inf

    nearest = ratios.argmax(axis=2)[..., None]
    ratio, offset, spread = (np.take_along_axis(v, nearest, 2)[..., 0] for v in (ratios, offsets, spreads))
    weights = ratio / (2 + totals) / spread
    maps, lags = found.maps, found.lags
    if not fixed_map:
        rows = np.column_stack([points, points.conj(), np.ones(len(points))])
        prior = np.diag([1 / _RIGIDITY, 1 / _RIGIDITY, 1e-3])
        normal = (weights @ (rows.conj()[:, :, None] * rows[:, None]).reshape(-1, 9)).reshape(
            -1, 3, 3
        ) + prior
        change = np.linalg.solve(normal, ((weights * offset) @ rows.conj())[..., None])[..., 0]
        maps, offset = (maps + change).astype(np.complex64), offset - change @ rows.T
    if free_lag:
        lags = lags - (weights * (moving.conj() * offset).real).sum(axis=1) / (
            (weights * _squared(moving)).sum(axis=1) + 4
        )
    return _Hypotheses(maps, lags, found.anchors), evidence


def _kernel(
    offsets: np.ndarray, velocities: np.ndarray, noise: np.ndarray, slack: Any = 0.0, width: float = 1.0
) -> np.ndarray:
    """Proportional to the density of a true match's differences in position and velocity.

    ``noise`` is the two boxes' variance, ``slack`` the map's, and ``width`` scales what is left to chance.
    """
    position, velocity = width * (_POSITION + noise) + slack, width * (_VELOCITY + noise)
    squares = _squared(offsets) / position + _squared(velocities) / velocity
    return np.exp(-np.minimum(squares, 80) / 2) / (position * velocity)


def _squared(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2
