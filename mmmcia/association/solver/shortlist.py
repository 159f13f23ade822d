"""The likely matches from which the cameras of new views are found."""

from dataclasses import dataclass

import numpy as np

from mmmcia.association.solver.candidates import Candidates
from mmmcia.association.solver.cues import allowed
from mmmcia.association.solver.evidence import prior_odds
from mmmcia.association.solver.problem import Problem

_FEWEST_BOXES = 4  # that fix a camera
_LISTED_SHARE = 0.9  # of the matches' probability, that a shortlist should hold


@dataclass(frozen=True, eq=False)
class Shortlist:
    """For each of n boxes in each of W views, the C objects that it most likely shows, best first."""

    views: np.ndarray  # (W,)
    points: np.ndarray  # (W, n, 3) as in Boxes
    sparsity: np.ndarray  # (W, n) as in Boxes
    novelty: np.ndarray  # (W, n) as in Boxes; zero for the padding of a view with fewer boxes
    states: np.ndarray  # (W, C, n, d): three coordinates on the plane, and one off it if the set-up has that
    odds: np.ndarray  # (W, C, n) from appearance; zero where there are fewer objects than C
    chances: np.ndarray  # (W, C, n) of being the match, given the rival boxes too

    def __getitem__(self, views: np.ndarray) -> "Shortlist":
        return Shortlist(**{name: values[views] for name, values in vars(self).items()})


def shortlist(problem: Problem, candidates: Candidates, random: np.random.Generator) -> Shortlist | None:
    """The most telling boxes, over all scenes, of the views whose ``candidates`` can fix a camera."""
    boxes, config = problem.boxes, problem.boxes.config
    if not candidates.located.all():
        candidates = candidates[candidates.located.nonzero()[0]]
    if not len(candidates):
        return None
    odds = prior_odds(candidates) * allowed(candidates)
    images, starts, counts = candidates.by_image
    rivals = np.add.reduceat(odds, starts, axis=1).repeat(counts, axis=1)
    chances = odds / np.sqrt((1 + rivals) * (1 + odds.sum(axis=0)))

    # One row for each box: the places of its pairs in those arrays, the likeliest first.
    table, ranks = boxes.table.take(images, axis=1), np.arange(counts.max())
    image, row = (table.T >= 0).nonzero()
    own, last = table[row, image], counts[image, None] - 1
    pairs = (row * len(candidates) + starts[image])[:, None] + np.minimum(ranks, last)
    order = np.where(ranks <= last, -chances.take(pairs), 1).argsort(axis=1, kind="stable")
    pairs, real = pairs[:, :1] + np.minimum(order, last), order <= last
    chances = chances.take(pairs) * real
    # The less appearance says, the more objects a box must be compared with, and the fewer boxes can be.
    listed, (fewest, most) = chances.sum(axis=0).cumsum(), config.shortlist
    depth = min(max(int(listed.searchsorted(_LISTED_SHARE * listed[-1])) + 1, fewest), most, len(ranks))

    view, novelty = boxes.view[own], boxes.novelty[own]
    sizes, totals = np.bincount(view), np.bincount(view, chances[:, :depth].sum(axis=1))
    if not len(views := ((np.bincount(view, novelty) >= _FEWEST_BOXES) & (totals >= 1)).nonzero()[0]):
        return None
    # A sample without replacement, by exponential keys over weights that favour clear, new boxes.
    keys = random.exponential(size=len(own)) / (chances[:, 0] * novelty + 1e-12)
    places = np.arange(min(sizes[views].max(), config.registered_matches // depth))
    kept = np.lexsort([keys, view])[(sizes.cumsum() - sizes)[views, None] + places % sizes[views, None]]
    own, (pairs, real, chances) = own[kept], (x[kept, :depth].swapaxes(1, 2) for x in (pairs, real, chances))
    states = candidates.states[: 3 if problem.setup.planar else 4].T.take(pairs % len(candidates), axis=0)
    novelty = novelty[kept] * (places < sizes[views, None])
    return Shortlist(
        views, problem.points[own], boxes.sparsity[own], novelty, states, odds.take(pairs) * real, chances
    )
