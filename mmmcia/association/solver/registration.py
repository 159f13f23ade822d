"""Finding the cameras of new views from objects on a plane, when most likely matches are wrong.

This is RANSAC (Fischler and Bolles, 1981) with samples guided by appearance, hypotheses scored by their
likelihood as in MLESAC (Torr and Zisserman, 2000), and the best refined by annealed soft assignment.
W views are registered at once, each with h hypotheses. A hypothesis is a 3×d camera, flattened.
"""

import numpy as np

from mmmcia.association.solver.config import SolverConfig, Triple
from mmmcia.association.solver.setup import damped
from mmmcia.association.solver.shortlist import Shortlist
from mmmcia.utils.blocks import blocks

_RESIDUALS_AT_ONCE = 2**14
_JUDGING_SHARE = 0.7  # of the matches' probability, on which raw hypotheses are scored
_DEGREES = 5  # of freedom of the residuals' Student distribution
# The entries of a flattened 3×3 matrix whose products give its cofactors: a·b − c·d.
_NEXT, _AFTER = np.array([1, 2, 0]), np.array([2, 0, 1])
_COFACTORS = np.array(
    [
        (3 * i[:, None] + j).ravel()
        for i, j in ((_NEXT, _NEXT), (_AFTER, _AFTER), (_NEXT, _AFTER), (_AFTER, _NEXT))
    ]
)


def register(
    matches: Shortlist,
    draws: int,
    config: SolverConfig,
    tolerance: Triple,
    random: np.random.Generator,
    hints: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The (W, 3, d) cameras that best explain the views, and the (W,) log evidence for them.

    A short search comes first, and settles the views that it explains beyond doubt. Evidence is net of what
    d freely chosen matches would give any view, and −inf when nothing fits.

    Args:
        draws: RANSAC samples for a view in the full search.
        tolerance: as `SolverConfig.loose_tolerances`.
        hints: (h, 3, 4) cameras that a view's may be near, but for a shift of the image.
    """
    quick = int(config.quick_share * draws), config.quick_refined, config.quick_steps
    cameras, evidence = _search(matches, *quick, config, tolerance, random, hints)
    enough = np.maximum(config.clear_evidence, config.quick_evidence * matches.novelty.sum(axis=1))
    if len(unsure := (evidence < enough).nonzero()[0]):
        full = draws, max(config.refined, draws // 250), config.refining_steps
        other, theirs = _search(matches[unsure], *full, config, tolerance, random, hints)
        better = theirs > evidence[unsure]
        cameras[unsure[better]], evidence[unsure[better]] = other[better], theirs[better]
    return cameras, evidence


def _search(
    matches: Shortlist,
    draws: int,
    refined: int,
    steps: int,
    config: SolverConfig,
    tolerance: Triple,
    random: np.random.Generator,
    hints: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """`register` by one search, whose ``refined`` best hypotheses take so many ``steps``."""
    (views, depth, count, width), (first, last, size_tolerance) = matches.states.shape, tolerance
    if width == 4:  # parallax no longer counts as noise
        last, steps = last / 2, steps + 2
    cameras, usable = _hypotheses(matches, draws, random)
    if hints is not None and len(hints):
        more = _shifted(hints[:, :, :width], matches, draws // 4, random)
        cameras, usable = np.concatenate([cameras, more[0]], axis=1), np.hstack([usable, more[1]])
    if not usable.any():
        return np.zeros((views, 3, width)), np.full(views, -np.inf)
    design, odds, each = _design(matches), matches.odds * matches.sparsity[:, None], np.arange(views)[:, None]

    # Raw hypotheses are scored on the likeliest matches of some boxes.
    shares = matches.chances.sum(axis=(0, 2)).cumsum()
    ranks = max(int(shares.searchsorted(_JUDGING_SHARE * shares[-1])) + 1, 3)
    judges = slice(config.judging_matches // min(ranks, depth))
    rough, few, their_odds, novelty = (
        values.astype(np.float32)
        for values in (
            cameras,
            design[..., :ranks, judges],
            odds[:, :ranks, judges],
            matches.novelty[:, judges, None],
        )
    )
    scores = [
        np.log1p(_posterior_odds(rough[:, span], few, their_odds, first, size_tolerance).sum(axis=2))
        @ novelty
        for span in blocks(usable.shape[1], max(_RESIDUALS_AT_ONCE // their_odds.size, 1))
    ]
    best = np.where(usable, -np.hstack(scores)[:, :, 0], np.inf).argsort(axis=1, kind="stable")[:, :refined]
    cameras, usable, moments = cameras[each, best], usable[each, best], _moments(matches)

    for step in range(steps):
        centre_tolerance = first * (last / first) ** (step / (steps - 1))
        posterior = _posterior_odds(cameras, design, odds, centre_tolerance, size_tolerance)
        posterior *= matches.novelty[:, None, None] / (1 + posterior.sum(axis=2, keepdims=True))
        sums = posterior.reshape(views, -1, depth * count) @ moments
        cameras = _least_squares(sums, width, (centre_tolerance / size_tolerance) ** 2)
    posterior = _posterior_odds(cameras, design, odds, last, size_tolerance)
    gains = np.log1p(posterior.sum(axis=2)) - np.log1p(matches.odds.sum(axis=1, keepdims=True))
    evidence = np.where(usable, (gains @ matches.novelty[:, :, None])[:, :, 0], -np.inf)
    free = width * np.log(matches.sparsity / (np.pi * last**2)).sum(axis=1) / count
    return cameras[each[:, 0], evidence.argmax(axis=1)].reshape(views, 3, width), evidence.max(axis=1) - free


def _hypotheses(matches: Shortlist, draws: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(W, h, 3d) cameras from three matches each, and (W, h) whether each can be used.

    With sizes as depths, three matches fix a homography.
    """
    views, depth, count, width = matches.states.shape
    both = np.empty((2, 3, views, depth, count))  # each match's state on the plane, and what it is seen as
    both[0], (x, y, size) = matches.states.transpose(3, 0, 1, 2)[:3], matches.points.transpose(2, 0, 1)
    both[1] = (np.array([x, y, np.ones_like(x)]) / size)[:, :, None]
    picks = _drawn(matches, 3 * draws, random).reshape(views, 3, draws).swapaxes(0, 1)
    triples = both.reshape(2, 3, -1).take(picks, axis=2).reshape(2, 9, views, draws)  # a match in each column
    a, b, c, d = triples.take(_COFACTORS, axis=1).swapaxes(0, 1)
    plus, minus = a * b, c * d
    cofactors = plus - minus
    determinants = (triples[:, :3] * cofactors[:, :3]).sum(axis=1)
    rounding = 1e-9 * np.abs(triples[:, :3] * plus[:, :3]).sum(axis=1)
    # Cameras on one side of a plane see every triangle on it turn the same way.
    usable = (determinants[0] * determinants[1] > 0) & (np.abs(determinants) > rounding).all(axis=0)
    inverses = (cofactors[0] / np.where(usable, determinants[0], np.inf)).reshape(3, 3, views, draws)
    cameras = np.zeros((views, draws, 3, width))
    cameras[..., :3] = np.einsum("amwh,bmwh->abwh", triples[1].reshape(inverses.shape), inverses).transpose(
        2, 3, 0, 1
    )
    kept = np.arange(views)[:, None], (~usable).argsort(axis=1, kind="stable")[:, : usable.sum(axis=1).max()]
    return cameras.reshape(views, draws, -1)[kept], usable[kept]


def _shifted(
    hints: np.ndarray, matches: Shortlist, draws: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `_hypotheses`: the hints, and copies shifted so that one match each fits, as after a small turn."""
    views, _, count, width = matches.states.shape
    picks, turns = _drawn(matches, draws, random), np.arange(-len(hints), draws)
    cameras = np.tile(hints[turns % len(hints)], (views, 1, 1, 1))
    shifted = cameras[:, len(hints) :]
    seen = np.einsum("whab,whb->wha", shifted, matches.states.reshape(-1, width)[picks])
    centres = matches.points[np.arange(views)[:, None], picks % count, :2]
    shifted[:, :, :2] += (centres - seen[..., :2] / np.maximum(seen[..., 2:], 1e-6))[..., None] * shifted[
        :, :, 2:
    ]
    usable = np.hstack([np.ones((views, len(hints)), bool), seen[..., 2] > 1e-6])
    return cameras.reshape(views, len(turns), -1), usable


def _drawn(matches: Shortlist, draws: int, random: np.random.Generator) -> np.ndarray:
    """(W, draws) flat indices of each view's matches, drawn by their chances."""
    shares = (matches.chances * matches.novelty[:, None]).reshape(len(matches.views), -1)
    counts = random.multinomial(draws, shares / shares.sum(axis=1, keepdims=True))
    return random.permuted(np.arange(counts.size).repeat(counts.ravel()).reshape(-1, draws), axis=1)


def _design(matches: Shortlist) -> np.ndarray:
    """(W, 3, 3d, C, n) A ⊗ Y of every match: its product with a hypothesis is A·P·Y."""
    views, depth, count, width = matches.states.shape
    design, states = np.zeros((views, 3, 3, width, depth, count)), matches.states.transpose(0, 3, 1, 2)
    design[:, 0, 0] = design[:, 1, 1] = states
    design[:, :, 2] = (matches.points * (-1, -1, 1)).swapaxes(1, 2)[:, :, None, None] * states[:, None]
    return design.reshape(views, 3, 3 * width, depth, count)


def _posterior_odds(
    cameras: np.ndarray, design: np.ndarray, odds: np.ndarray, tolerance: float, size_tolerance: float
) -> np.ndarray:
    """(W, h, C, n) ``odds`` times the Student density of each match, relative to a box placed at random."""
    dx, dy, ratio = (cameras[:, None] @ design.reshape(*design.shape[:3], -1)).swapaxes(0, 1)
    ratio -= 1
    base = dx * dx + dy * dy
    base += ratio * ratio * (tolerance / size_tolerance) ** 2
    base += _DEGREES * tolerance**2
    falloff = np.divide(_DEGREES * tolerance**2, base, out=base)
    falloff *= falloff  # to the power (degrees + 3) / 2
    falloff *= falloff
    return falloff.reshape(*cameras.shape[:2], *odds.shape[1:]) * (odds / (np.pi * tolerance**2))[:, None]


def _moments(matches: Shortlist) -> np.ndarray:
    """(W, C·n, 5d² + d) what each match adds to the sums of `_least_squares`."""
    views, depth, count, _ = matches.states.shape
    states, (x, y, size) = matches.states.transpose(0, 3, 1, 2), matches.points.transpose(2, 0, 1)
    factors = np.array([np.ones_like(x), -x, -y, x * x + y * y, size * size]).swapaxes(0, 1)
    squares = (states[:, :, None] * states[:, None]).reshape(views, 1, -1, depth, count)
    products = (factors[:, :, None, None] * squares).reshape(views, -1, depth, count)
    stacked = np.concatenate([products, states * size[:, None, None]], axis=1)
    return stacked.reshape(views, -1, depth * count).swapaxes(1, 2)


def _least_squares(sums: np.ndarray, width: int, size_weight: float) -> np.ndarray:
    """(W, h, 3d) cameras from weighted sums of `_moments`: the normal matrix is the sum of AᵀA ⊗ Y·Yᵀ."""
    terms = sums[..., :-width].reshape(-1, 5, width, width)
    terms[:, 3] += size_weight * terms[:, 4]
    terms[:, 4] = 0
    normal = (
        terms.take([[0, 4, 1], [4, 0, 2], [1, 2, 3]], axis=1).swapaxes(2, 3).reshape(-1, 3 * width, 3 * width)
    )
    targets = np.zeros((len(normal), 3 * width, 1))
    targets[:, 2 * width :, 0] = size_weight * sums[..., -width:].reshape(-1, width)
    return np.linalg.solve(damped(normal), targets).reshape(*sums.shape[:2], -1)
