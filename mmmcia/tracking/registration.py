"""Two cameras' grounds and clocks brought into line, from how their objects move.

It is RANSAC over space and time. A stretch of one tracklet, laid over a stretch of another at some lag, fixes
an affine map between the two rectified grounds. The best maps are grown by iterated closest points, and
judged by how much better than chance they predict the other camera's positions and velocities.

Points are complex numbers, so that the map is z → αz + βz̄ + τ, and a rigid one has |α| = 1 and β = 0.
"""

from typing import NamedTuple

import numpy as np

from mmmcia.tracking.trajectories import FINEST_TICK, POSITION_VARIANCE, Trajectories, match_kernel, squared

_SHEAR_VARIANCE = 0.25**2  # prior variance of β and of α's length
# Hypotheses kept, samples that judge them, and the map's error for each size from where it was first fitted.
_ROUNDS = ((240, 48, 0.2), (48, 96, 0.15), (16, 128, 0.08), (6, 256, 0.04), (4, 384, 0.0), (3, 384, 0.0))
_ANCHORS, _VERIFIED = 48, 512  # samples that propose maps, and that judge the last ones
_IDENTITY = np.array([1, 0, 0], np.complex64)
_RECALL = 0.8  # chance that a camera finds an object in its view


class Registration(NamedTuple):
    matrix: np.ndarray  # (3, 3) from the first camera's ground to the second's
    lag: float  # seconds to add to the first camera's clock to read the second's
    evidence: float  # log-likelihood ratio against unrelated cameras


class _Hypotheses(NamedTuple):
    maps: np.ndarray  # (H, 3) complex α, β, τ
    lags: np.ndarray  # (H,)
    anchors: np.ndarray  # (H,) complex: where on the first ground each map was first fitted

    def select(self, index: np.ndarray) -> "_Hypotheses":
        return _Hypotheses(*(part[index] for part in self))


def register(
    first: Trajectories, second: Trajectories, max_lag: float, shared_ground: bool = False
) -> Registration:
    """The best map, and a lag of about ``max_lag`` seconds at most. Too little motion gives no evidence.

    With ``shared_ground`` the map is known to be the identity.
    """
    if min(len(first.samples), len(second.samples)) < 3:
        return Registration(np.eye(3), 0.0, 0.0)
    step = second.tick * max(1, round(2 * FINEST_TICK / second.tick))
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
    """Best first. Clocks that agree get a bonus: they are likeliest, and straight paths fit any lag well."""
    agreeing = np.abs(lags) < step
    return np.argsort(-(evidence * np.where(evidence > 0, 1.1, 1) ** agreeing + 3 * agreeing), kind="stable")


def _propose(first: Trajectories, second: Trajectories, lags: np.ndarray) -> _Hypotheses:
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
    energy, theirs = squared(own).sum(axis=1), squared(others).sum(axis=1)
    direct = (own.conj() * others).sum(axis=1)
    mirrored = (own * others).sum(axis=1)
    skew = (own * own).sum(axis=1)
    prior = noise / _SHEAR_VARIANCE
    direct = direct + prior * np.exp(1j * np.angle(direct))
    total = energy + prior
    alpha = (total * direct - skew.conj() * mirrored) / (total**2 - squared(skew))
    beta = (mirrored - skew * alpha) / total
    residual = np.maximum(theirs + prior - (alpha.conj() * direct + beta.conj() * mirrored).real, 0)
    points = both.sum(axis=1) - 1
    fit = np.sqrt(points) * np.log(
        (np.minimum(energy, theirs) + points * noise + 1e-6) / (residual + points * noise + 1e-6)
    )
    fit += 2 * np.einsum("nd,nd->n", first.descriptors[anchors[anchor]], second.descriptors[partners])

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
    """Indices of each group's ``count`` highest finite scores."""
    order = np.lexsort((-scores, groups))
    order = order[np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) < count]
    return order[scores[order] > -np.inf]


class _Matches(NamedTuple):
    """H hypotheses, S samples of the first camera, and the K boxes that the second has then."""

    mapped: np.ndarray  # (H, S) the samples on the second ground
    moving: np.ndarray  # (H, S) their velocities there
    offsets: np.ndarray  # (H, S, K) from there to the boxes
    variances: np.ndarray  # (H, S, K) variance of a true match's offset
    ratios: np.ndarray  # (H, S, K) likelihood of a match against chance


def _match(
    first: Trajectories,
    second: Trajectories,
    found: _Hypotheses,
    samples: np.ndarray,
    error: float,
    width: float = 1.0,
) -> _Matches:
    points, velocities = first.points[samples], first.velocities[samples]
    alpha, beta, shift = found.maps.T[:, :, None]
    mapped = alpha * points + beta * points.conj() + shift
    moving = alpha * velocities + beta * velocities.conj()
    times = first.time[samples] + found.lags[:, None]
    boxes = second.at(times)
    late = (second.time[boxes[..., 0]] - times).astype(np.float32)
    offsets = second.points[boxes] - (mapped + moving * late)[..., None]
    noise = first.variances[samples, None] + second.variances[boxes]
    slack = error**2 * squared(points - found.anchors[:, None])[..., None]
    ratios = (
        match_kernel(offsets, second.velocities[boxes] - moving[..., None], noise, slack, width)
        * second.rarity[boxes]
    )
    return _Matches(mapped, moving, offsets, POSITION_VARIANCE + noise + slack, ratios)


def _verify(first: Trajectories, second: Trajectories, found: _Hypotheses) -> np.ndarray:
    """(H,) evidence, from both sides.

    Where the other camera sees objects at all, it should have seen this one.
    """
    alpha, beta, shift = found.maps.T
    back = np.column_stack([alpha.conj(), -beta, beta * shift.conj() - alpha.conj() * shift])
    back /= np.maximum(squared(alpha) - squared(beta), 1e-6)[:, None]
    sides = []
    for one, other, maps in (
        (first, second, found),
        (second, first, _Hypotheses(back, -found.lags, found.anchors)),
    ):
        samples = one.samples[:_VERIFIED]
        matches = _match(one, other, maps, samples, 0.0, 0.5)
        times = one.time[samples] + maps.lags[:, None]
        alike = np.exp(
            np.einsum("hskd,sd->hsk", other.descriptors[other.at(times)], one.descriptors[samples])
        )
        expected = (
            _RECALL * other.coverage(matches.mapped) * (times >= other.time[0]) * (times <= other.time[-1])
        )
        sides.append(np.log(1 - expected + _RECALL * (matches.ratios * alike).sum(axis=2)).sum(axis=1))
    return np.where(_plausible(found.maps), np.minimum(*sides), -np.inf)


def _plausible(maps: np.ndarray) -> np.ndarray:
    """(H,) whether each map is near enough to rigid. One that squeezes the ground always lands near a box."""
    scale, squeeze = np.abs(maps[:, 0]) + 1e-6, np.abs(maps[:, 1])
    return (np.abs(np.log(scale)) < 0.9) & (squeeze < 0.7 * scale)


def _improve(
    first: Trajectories,
    second: Trajectories,
    found: _Hypotheses,
    samples: np.ndarray,
    error: float,
    fixed_map: bool,
    free_lag: bool,
) -> tuple[_Hypotheses, np.ndarray]:
    """One step of iterated closest points on the first camera's ``samples``, and the (H,) evidence before it.

    ``error`` is how far a map is taken to be off, for each size from its anchor.
    """
    points = first.points[samples]
    _, moving, offsets, variances, ratios = _match(first, second, found, samples, error)
    totals = ratios.sum(axis=2)
    evidence = np.maximum(*(np.log(1 - overlap + overlap * totals).sum(axis=1) for overlap in (0.15, 0.6)))
    evidence[~_plausible(found.maps)] = -np.inf

    nearest = ratios.argmax(axis=2)[..., None]
    ratio, offset, variance = (
        np.take_along_axis(v, nearest, 2)[..., 0] for v in (ratios, offsets, variances)
    )
    weights = ratio / (2 + totals) / variance
    maps, lags = found.maps, found.lags
    if not fixed_map:
        rows = np.column_stack([points, points.conj(), np.ones(len(points))])
        prior = np.diag([1 / _SHEAR_VARIANCE, 1 / _SHEAR_VARIANCE, 1e-3])
        products = (rows.conj()[:, :, None] * rows[:, None]).reshape(-1, 9)
        normal = (weights @ products).reshape(-1, 3, 3) + prior
        change = np.linalg.solve(normal, ((weights * offset) @ rows.conj())[..., None])[..., 0]
        maps, offset = (maps + change).astype(np.complex64), offset - change @ rows.T
    if free_lag:
        lags = lags - (weights * (moving.conj() * offset).real).sum(axis=1) / (
            (weights * squared(moving)).sum(axis=1) + 4
        )
    return _Hypotheses(maps, lags, found.anchors), evidence
