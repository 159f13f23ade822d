"""Finding the camera of a new view from objects on a plane, when most appearance matches are wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmmcia.association.solver.grouping import Grouping, evidence, prior_odds
from mmmcia.association.solver.layout import TARGET, Layout, damped, equations

_SHORTLIST = 8  # objects considered for each box
_QUICK = 3  # of those, how many judge a raw hypothesis
_JUDGES = 200  # boxes that do so
_REFINED = 10  # hypotheses
_TOLERANCES = (0.6, 0.5, 0.4, 0.3, 0.25, 0.2)  # of the centre in object sizes, from first to last step
_SIZE_TOLERANCE = 0.25
_FEWEST_BOXES = 4


@dataclass(frozen=True, eq=False)
class Shortlist:
    """For each of n boxes, the C objects that look most like it, best first."""

    points: np.ndarray  # (n, 3) as in Boxes
    room: np.ndarray  # (n,) the view's area over the box's
    states: np.ndarray  # (C, n, 3) on the plane
    odds: np.ndarray  # (C, n) from appearance; zero where there are fewer objects than C
    chances: np.ndarray  # (C, n) of being the match, given the rival boxes too


def shortlist(groupings: Sequence[Grouping], view: int, layout: Layout) -> Shortlist | None:
    """Pool the view's boxes over scenes that share their cameras. None if they cannot fix a camera."""
    parts = []
    for grouping in groupings:
        candidates, boxes = grouping.candidates(view), grouping.boxes
        points, located = boxes.points[boxes.spans[view]], candidates.located > 0
        if not (len(points) and located.any()):
            continue
        states = layout.states(candidates.information[located])[0][:, :3]
        odds = prior_odds(candidates.mean_affinity[located])
        chances = odds / np.sqrt((1 + odds.sum(axis=0)) * (1 + odds.sum(axis=1, keepdims=True)))
        ranks = np.arange(_SHORTLIST)[:, None]
        best = np.argsort(-chances, axis=0, kind="stable")[np.minimum(ranks[:, 0], len(odds) - 1)]
        odds, chances = (np.take_along_axis(x, best, 0) * (ranks < len(states)) for x in (odds, chances))
        parts.append((points, boxes.areas[view] / points[:, 2] ** 2, states[best], odds, chances))
    if sum(len(part[0]) for part in parts) < _FEWEST_BOXES:
        return None
    columns = zip(zip(*parts, strict=True), (0, 0, 1, 1, 1), strict=True)
    return Shortlist(*(np.concatenate(column, axis) for column, axis in columns))


def register(matches: Shortlist, draws: int) -> tuple[np.ndarray, float]:
    """The (3, 3) plane-to-image camera that best explains the view, and the evidence for it.

    Evidence is net of what three freely chosen matches would give any view; −inf when nothing fits.
    """
    depth, count = matches.odds.shape
    # One product with these gives the residuals of every match under every hypothesis.
    design = np.einsum("nra,cnb->rcnab", equations(matches.points), matches.states).reshape(
        3, depth, count, 9
    )
    cameras = _hypotheses(matches, draws)
    if not len(cameras):
        return np.zeros((3, 3)), -np.inf
    judges = np.s_[:_QUICK, :: -(-count // _JUDGES)]
    odds = matches.odds * matches.room
    quick = _posterior_odds(cameras, design[:, judges[0], judges[1]], odds[judges], _TOLERANCES[0])
    cameras = cameras[np.argsort(-evidence(matches.odds[judges], quick), kind="stable")[:_REFINED]]

    flat = design.reshape(3, -1, 9)
    centre = np.einsum("rma,rmb->mab", flat[:2], flat[:2]).reshape(-1, 81)
    size = (flat[2, :, :, None] * flat[2, :, None]).reshape(-1, 81)
    for tolerance in _TOLERANCES:
        posterior = _posterior_odds(cameras, design, odds, tolerance)
        shares = (posterior / (1 + posterior.sum(axis=1, keepdims=True))).reshape(len(cameras), -1)
        normal = shares @ centre * (_SIZE_TOLERANCE / tolerance) ** 2 + shares @ size
        cameras = np.linalg.solve(damped(normal.reshape(-1, 9, 9)), (shares @ flat[2])[:, :, None])[:, :, 0]
    support = evidence(matches.odds, _posterior_odds(cameras, design, odds, _TOLERANCES[-1]))
    free = 3 * np.log(matches.room / (np.pi * _TOLERANCES[-1] ** 2)).mean()
    return cameras[support.argmax()].reshape(3, 3), float(support.max() - free)


def _hypotheses(matches: Shortlist, draws: int) -> np.ndarray:
    """(h, 9) cameras from three matches each: with sizes as depths, three fix a homography."""
    total = np.cumsum(matches.chances.ravel())
    picks = np.searchsorted(total, np.random.default_rng(0).random((draws, 3)) * total[-1])
    rays = np.column_stack([matches.points[:, :2], np.ones(len(matches.points))]) / matches.points[:, 2:]
    sources, targets = matches.states.reshape(-1, 3)[picks], rays[picks % len(rays)]
    # Cameras on one side of a plane see every triangle on it turn the same way.
    usable = (_turn(sources) * _turn(targets)) > 0
    return np.linalg.solve(sources[usable], targets[usable]).transpose(0, 2, 1).reshape(-1, 9)


def _turn(triples: np.ndarray) -> np.ndarray:
    """The sign of (h, 3, 3) determinants; zero where rounding decides it."""
    terms = triples[:, 0] * triples[:, 1, [1, 2, 0]] * triples[:, 2, [2, 0, 1]]
    others = triples[:, 0] * triples[:, 1, [2, 0, 1]] * triples[:, 2, [1, 2, 0]]
    determinants = (terms - others).sum(axis=1)
    return np.sign(determinants) * (
        np.abs(determinants) > 1e-9 * (np.abs(terms) + np.abs(others)).sum(axis=1)
    )


def _posterior_odds(
    cameras: np.ndarray, design: np.ndarray, odds: np.ndarray, tolerance: float
) -> np.ndarray:
    """(h, C, n) ``odds`` times a Student density of five degrees, relative to a box placed at random."""
    dx, dy, ratio = cameras @ design.reshape(3, -1, 9).transpose(0, 2, 1)
    falloff = 1 + (dx**2 + dy**2) / (5 * tolerance**2) + (ratio - TARGET[2]) ** 2 / (5 * _SIZE_TOLERANCE**2)
    falloff *= falloff
    return (odds.ravel() / (np.pi * tolerance**2) / falloff**2).reshape(-1, *odds.shape)
