"""Finding the camera of a new view from objects on a plane, when most likely matches are wrong.

This is RANSAC (Fischler and Bolles, 1981) with samples guided by appearance, hypotheses scored by their
likelihood as in MLESAC (Torr and Zisserman, 2000), and the best refined by annealed soft assignment.
"""

from dataclasses import dataclass

import numpy as np

from mmmcia.association.solver.candidates import Problem, candidates_for
from mmmcia.association.solver.config import SolverConfig, Triple
from mmmcia.association.solver.cues import allowed
from mmmcia.association.solver.evidence import prior_odds
from mmmcia.association.solver.setup import TARGET, apply, damped, equations
from mmmcia.utils.blocks import blocks

_FEWEST_BOXES = 4
_HELD = 0.9  # share of the chances that a shortlist holds
_RESIDUALS_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Shortlist:
    """For each of n boxes, the C objects that it most likely shows, best first."""

    points: np.ndarray  # (n, 3) as in Boxes
    room: np.ndarray  # (n,) as in Boxes
    novelty: np.ndarray  # (n,) as in Boxes
    states: np.ndarray  # (C, n, d): three coordinates on the plane, and one off it if the set-up has that
    odds: np.ndarray  # (C, n) from appearance; zero where there are fewer objects than C
    chances: np.ndarray  # (C, n) of being the match, given the rival boxes too


def shortlist(problem: Problem, labels: np.ndarray, view: int) -> Shortlist | None:
    """The view's most telling boxes over all scenes. None if they cannot fix a camera."""
    boxes, config, width = problem.boxes, problem.boxes.config, 3 if problem.setup.planar else 4
    images = np.zeros(boxes.counts.shape, bool)
    images[view] = True
    candidates = candidates_for(problem, labels, images, without_camera=True)
    candidates = candidates[candidates.located > 0]
    if not len(candidates):
        return None
    filled, starts, counts = np.unique(candidates.image, return_index=True, return_counts=True)
    odds = prior_odds(candidates) * allowed(problem, candidates)
    rivals = np.repeat(np.add.reduceat(odds, starts), counts, axis=0)
    chances = odds / np.sqrt((1 + rivals) * (1 + odds.sum(axis=1, keepdims=True)))

    image, column = np.nonzero(boxes.table[filled] >= 0)
    ranks = np.arange(counts.max())[:, None]
    rows, real = starts[image] + np.minimum(ranks, counts[image] - 1), ranks < counts[image]
    ordered = chances[rows, column] * real
    best = np.argsort(-ordered, axis=0, kind="stable")
    # The less appearance says, the more objects a box must be compared with, and the fewer boxes can be.
    held = np.take_along_axis(ordered, best, 0).sum(axis=1).cumsum()
    best = best[: np.clip(held.searchsorted(_HELD * held[-1]) + 1, *config.shortlist)]
    rows, real = np.take_along_axis(rows, best, 0), np.take_along_axis(real, best, 0)
    own, odds, chances = (
        boxes.table[filled[image], column],
        odds[rows, column] * real,
        chances[rows, column] * real,
    )
    if boxes.novelty[own].sum() < _FEWEST_BOXES or chances.sum() < 1:
        return None
    # A weighted sample without replacement (Efraimidis and Spirakis, 2006), favouring clear, new boxes.
    keys = np.random.default_rng(0).exponential(size=len(own)) / (chances[0] * boxes.novelty[own] + 1e-12)
    kept = np.argsort(keys)[: config.registered_matches // len(best)]
    own, states = own[kept], candidates.states[rows[:, kept], :width]
    return Shortlist(
        problem.points[own], boxes.room[own], boxes.novelty[own], states, odds[:, kept], chances[:, kept]
    )


def register(
    matches: Shortlist,
    draws: int,
    config: SolverConfig,
    tolerance: Triple,
    seed: int = 0,
    hints: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """The (3, d) camera that best explains the view, and the log evidence for it.

    ``hints`` (h, 3, 4) are cameras that it may be near, but for a shift of the image.
    Evidence is net of what d freely chosen matches would give any view; −inf when nothing fits.
    """
    depth, count, width = matches.states.shape
    entries, (first, last, size_tolerance) = 3 * width, tolerance
    tolerances = np.geomspace(first, last, 6) if width == 3 else np.geomspace(first, last / 2, 8)
    cameras = _hypotheses(matches, draws, seed)
    if hints is not None and len(hints):
        cameras = np.vstack([cameras, _shifted(hints[:, :, :width], matches, draws // 4, seed)])
    if not len(cameras):
        return np.zeros((3, width)), -np.inf
    # One product with these gives the residuals of every match under every hypothesis.
    design = np.einsum("nra,cnb->rcnab", equations(matches.points), matches.states)
    design, odds = design.reshape(3, depth, count, entries), matches.odds * matches.room

    # Raw hypotheses are judged on the likeliest matches of some boxes, as many as hold most of the chances.
    shares = matches.chances.sum(axis=1).cumsum() / matches.chances.sum()
    ranks = max(int(shares.searchsorted(0.7)) + 1, 3)
    judges = slice(config.judging_matches // min(ranks, depth))
    quick = design[:, :ranks, judges].astype(np.float32), odds[:ranks, judges].astype(np.float32)
    scores = [
        np.log1p(_posterior_odds(part, *quick, first, size_tolerance).sum(axis=1)) @ matches.novelty[judges]
        for span in blocks(len(cameras), _RESIDUALS_AT_ONCE // quick[1].size)
        for part in [cameras[span].astype(np.float32)]
    ]
    cameras = cameras[np.argsort(-np.concatenate(scores), kind="stable")[: max(config.refined, draws // 250)]]

    flat = design.reshape(3, -1, entries)
    centre = (flat[:2].transpose(1, 2, 0) @ flat[:2].transpose(1, 0, 2)).reshape(-1, entries**2)
    size = (flat[2, :, :, None] * flat[2, :, None]).reshape(-1, entries**2)
    for step in tolerances:
        posterior = _posterior_odds(cameras, design, odds, step, size_tolerance)
        weights = posterior * (matches.novelty / (1 + posterior.sum(axis=1, keepdims=True)))
        weights = weights.reshape(len(cameras), -1)
        normal = weights @ centre * (size_tolerance / step) ** 2 + weights @ size
        normal = damped(normal.reshape(-1, entries, entries))
        cameras = np.linalg.solve(normal, (weights @ flat[2])[:, :, None])[:, :, 0]
    posterior = _posterior_odds(cameras, design, odds, tolerances[-1], size_tolerance)
    evidence = (np.log1p(posterior.sum(axis=1)) - np.log1p(matches.odds.sum(axis=0))) @ matches.novelty
    free = width * np.log(matches.room / (np.pi * tolerances[-1] ** 2)).mean()
    return cameras[evidence.argmax()].reshape(3, width), float(evidence.max() - free)


def _hypotheses(matches: Shortlist, draws: int, seed: int) -> np.ndarray:
    """(h, 3d) cameras from three matches each: with sizes as depths, three fix a homography."""
    picks = _drawn(matches, (draws, 3), seed)
    rays = np.column_stack([matches.points[:, :2], np.ones(len(matches.points))]) / matches.points[:, 2:]
    sources, targets = matches.states[:, :, :3].reshape(-1, 3)[picks], rays[picks % len(rays)]
    # Cameras on one side of a plane see every triangle on it turn the same way.
    usable = (_turn(sources) * _turn(targets)) > 0
    cameras = np.zeros((usable.sum(), 3, matches.states.shape[2]))
    cameras[:, :, :3] = np.linalg.solve(sources[usable], targets[usable]).transpose(0, 2, 1)
    return cameras.reshape(-1, 3 * cameras.shape[2])


def _shifted(hints: np.ndarray, matches: Shortlist, draws: int, seed: int) -> np.ndarray:
    """(h, 3d) the hints, and copies shifted so that one match each fits: a small turn shifts the image."""
    picks = _drawn(matches, (draws,), seed)
    cameras, states = hints[np.arange(draws) % len(hints)], matches.states.reshape(-1, hints.shape[2])[picks]
    seen = apply(cameras, states)
    shifts = matches.points[picks % len(matches.points), :2] - seen[:, :2] / np.maximum(seen[:, 2:], 1e-6)
    cameras[:, :2] += shifts[:, :, None] * cameras[:, 2:]
    return np.vstack([hints, cameras[seen[:, 2] > 1e-6]]).reshape(-1, hints[0].size)


def _drawn(matches: Shortlist, shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Flat indices of matches, drawn by their chances."""
    total = np.cumsum((matches.chances * matches.novelty).ravel())
    return np.searchsorted(total, np.random.default_rng(seed).random(shape) * total[-1])


def _turn(triples: np.ndarray) -> np.ndarray:
    """The sign of (h, 3, 3) determinants; zero where rounding decides it."""
    terms = triples[:, 0] * triples[:, 1, [1, 2, 0]] * triples[:, 2, [2, 0, 1]]
    others = triples[:, 0] * triples[:, 1, [2, 0, 1]] * triples[:, 2, [1, 2, 0]]
    determinants = (terms - others).sum(axis=1)
    return np.sign(determinants) * (
        np.abs(determinants) > 1e-9 * (np.abs(terms) + np.abs(others)).sum(axis=1)
    )


def _posterior_odds(
    cameras: np.ndarray, design: np.ndarray, odds: np.ndarray, tolerance: float, size_tolerance: float
) -> np.ndarray:
    """(h, C, n) ``odds`` times a Student density of five degrees, relative to a box placed at random."""
    tolerance = float(tolerance)
    dx, dy, ratio = cameras @ design.reshape(3, odds.size, -1).transpose(0, 2, 1)
    ratio -= float(TARGET[2])
    falloff = 1 + (dx * dx + dy * dy) / (5 * tolerance**2) + ratio * ratio / (5 * size_tolerance**2)
    falloff = 1 / falloff
    falloff *= falloff
    return (odds.ravel() / (np.pi * tolerance**2) * falloff * falloff).reshape(-1, *odds.shape)
