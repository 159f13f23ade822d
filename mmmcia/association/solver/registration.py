"""Finding the camera of a new view from objects on a plane, when most appearance matches are wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmmcia.association.solver.grouping import Grouping, evidence, prior_odds
from mmmcia.association.solver.layout import TARGET, Layout, damped, equations

_SHORTLIST = 8  # objects considered for each box
_QUICK = 3  # of those, how many judge a raw hypothesis
_JUDGES = 200  # boxes that do so
_BATCH = 256  # hypotheses judged at once
_REFINED = 10  # hypotheses, at least
# Of the centre in object sizes, from the first step to the last: on a plane, and once heights are known.
_TOLERANCES = {3: np.geomspace(0.6, 0.2, 6), 4: np.geomspace(0.6, 0.1, 8)}
_SIZE_TOLERANCE = 0.25
_FEWEST_BOXES = 4


@dataclass(frozen=True, eq=False)
class Shortlist:
    """For each of n boxes, the C objects that look most like it, best first."""

    points: np.ndarray  # (n, 3) as in Boxes
    room: np.ndarray  # (n,) the view's area over the box's
    states: np.ndarray  # (C, n, d): three coordinates on the plane, and one off it if the layout has that
    odds: np.ndarray  # (C, n) from appearance; zero where there are fewer objects than C
    chances: np.ndarray  # (C, n) of being the match, given the rival boxes too


def shortlist(groupings: Sequence[Grouping], view: int, layout: Layout) -> Shortlist | None:
    """Pool the view's boxes over scenes that share their cameras. None if they cannot fix a camera."""
    parts, width = [], 4 if layout.cameras[:, :, 3].any() else 3
    for grouping in groupings:
        candidates, boxes = grouping.candidates(view), grouping.boxes
        points, located = boxes.points[boxes.spans[view]], candidates.located > 0
        if not (len(points) and located.any()):
            continue
        states = layout.states(candidates.information[located])[0][:, :width]
        odds = prior_odds(candidates.mean_affinity[located])
        chances = odds / np.sqrt((1 + odds.sum(axis=0)) * (1 + odds.sum(axis=1, keepdims=True)))
        ranks = np.arange(_SHORTLIST)[:, None]
        best = np.argsort(-chances, axis=0, kind="stable")[np.minimum(ranks[:, 0], len(odds) - 1)]
        odds, chances = (np.take_along_axis(x, best, 0) * (ranks < len(states)) for x in (odds, chances))
        parts.append((points, boxes.areas[view] / points[:, 2] ** 2, states[best], odds, chances))
    if sum(len(part[0]) for part in parts) < _FEWEST_BOXES or sum(part[-1].sum() for part in parts) < 1:
        return None
    columns = zip(zip(*parts, strict=True), (0, 0, 1, 1, 1), strict=True)
    return Shortlist(*(np.concatenate(column, axis) for column, axis in columns))


def register(matches: Shortlist, draws: int) -> tuple[np.ndarray, float]:
    """The (3, d) camera that best explains the view, and the evidence for it.

    Evidence is net of what d freely chosen matches would give any view; −inf when nothing fits.
    """
    depth, count, width = matches.states.shape
    entries, tolerances = 3 * width, _TOLERANCES[width]
    cameras = _hypotheses(matches, draws)
    if not len(cameras):
        return np.zeros((3, width)), -np.inf
    # One product with these gives the residuals of every match under every hypothesis.
    design = np.einsum("nra,cnb->rcnab", equations(matches.points), matches.states)
    design, odds = design.reshape(3, depth, count, entries), matches.odds * matches.room
    ranks, judges = slice(_QUICK), slice(None, None, -(-count // _JUDGES))
    quick, scores = (design[:, ranks, judges], odds[ranks, judges], tolerances[0]), []
    for start in range(0, len(cameras), _BATCH):
        posterior = _posterior_odds(cameras[start : start + _BATCH], *quick)
        scores.append(evidence(matches.odds[ranks, judges], posterior).sum(axis=1))
    cameras = cameras[np.argsort(-np.concatenate(scores), kind="stable")[: max(_REFINED, draws // 500)]]

    flat = design.reshape(3, -1, entries)
    centre = (flat[:2].transpose(1, 2, 0) @ flat[:2].transpose(1, 0, 2)).reshape(-1, entries**2)
    size = (flat[2, :, :, None] * flat[2, :, None]).reshape(-1, entries**2)
    for tolerance in tolerances:
        posterior = _posterior_odds(cameras, design, odds, tolerance)
        shares = (posterior / (1 + posterior.sum(axis=1, keepdims=True))).reshape(len(cameras), -1)
        normal = shares @ centre * (_SIZE_TOLERANCE / tolerance) ** 2 + shares @ size
        normal = damped(normal.reshape(-1, entries, entries))
        cameras = np.linalg.solve(normal, (shares @ flat[2])[:, :, None])[:, :, 0]
    support = evidence(matches.odds, _posterior_odds(cameras, design, odds, tolerances[-1])).sum(axis=1)
    free = width * np.log(matches.room / (np.pi * tolerances[-1] ** 2)).mean()
    return cameras[support.argmax()].reshape(3, width), float(support.max() - free)


def _hypotheses(matches: Shortlist, draws: int) -> np.ndarray:
    """(h, 3d) cameras from three matches each: with sizes as depths, three fix a homography."""
    total = np.cumsum(matches.chances.ravel())
    picks = np.searchsorted(total, np.random.default_rng(0).random((draws, 3)) * total[-1])
    rays = np.column_stack([matches.points[:, :2], np.ones(len(matches.points))]) / matches.points[:, 2:]
    sources, targets = matches.states[:, :, :3].reshape(-1, 3)[picks], rays[picks % len(rays)]
    # Cameras on one side of a plane see every triangle on it turn the same way.
    usable = (_turn(sources) * _turn(targets)) > 0
    cameras = np.zeros((usable.sum(), 3, matches.states.shape[2]))
    cameras[:, :, :3] = np.linalg.solve(sources[usable], targets[usable]).transpose(0, 2, 1)
    return cameras.reshape(-1, 3 * cameras.shape[2])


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
    dx, dy, ratio = cameras @ design.reshape(3, odds.size, -1).transpose(0, 2, 1)
    falloff = 1 + (dx**2 + dy**2) / (5 * tolerance**2) + (ratio - TARGET[2]) ** 2 / (5 * _SIZE_TOLERANCE**2)
    falloff *= falloff
    return (odds.ravel() / (np.pi * tolerance**2) / falloff**2).reshape(-1, *odds.shape)
