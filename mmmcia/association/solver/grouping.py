"""Boxes grouped into objects, improved by assigning one view at a time to the objects of the others."""

from copy import copy

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmmcia.association.solver.boxes import Boxes
from mmmcia.association.solver.cues import Candidates, appearance_cues, geometry_cues, likelihood_ratios
from mmmcia.association.solver.layout import (
    TARGET,
    Layout,
    apply,
    equations,
    information,
    robust_precisions,
    runs,
)
from mmmcia.association.solver.weights import SolverWeights

_BLAME = 0.4  # a box left without its look-alike may be another copy, so it counts only in part
_SLACK = 0.8  # what a box can lose to appearance that tells nothing


class Grouping:
    """The state of a solve. An object never has two boxes in one view."""

    def __init__(self, boxes: Boxes, affinity: np.ndarray, weights: SolverWeights) -> None:
        self.boxes, self.affinity = boxes, affinity
        self.appearance_weights = np.array(list(weights.appearance.values()))
        if not affinity.any():  # with nothing to go by, boxes stay apart
            self.appearance_weights = np.eye(len(weights.appearance))[0]
        self.geometry_weights = np.array(list(weights.geometry.values()))
        self.equations = equations(boxes.points)
        self.labels = np.full(len(boxes), -1)  # −1 until the box's view is placed
        self.unused = 0  # labels from here on are free
        self.information = np.zeros((len(boxes), 4, 5))  # what each box says about its object's state
        self.trusted = np.zeros(len(boxes.views), bool)  # the views placed with geometry
        self.support = np.zeros(len(boxes.views))  # evidence for each view's camera, once judged
        self.second = np.full(len(boxes), -1)  # an object that each box could join instead, if any
        self.choices: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}  # scores, objects, boxes

    def candidates(self, view: int) -> Candidates:
        """The objects as they are without ``view``."""
        others = ((self.labels >= 0) & (self.boxes.view != view)).nonzero()[0]
        order, starts = runs(self.labels[others])
        others = others[order]
        members = np.add.reduceat(np.ones(len(others)), starts)
        affinity = self.affinity[others, self.boxes.spans[view]]
        return Candidates(
            self.labels[others[starts]],
            members,
            np.add.reduceat(self.trusted[self.boxes.view[others]], starts, dtype=int),
            np.add.reduceat(self.information[others], starts),
            np.add.reduceat(affinity, starts) / members[:, None],
            np.maximum.reduceat(affinity, starts),
        )

    def geometry_cues(self, view: int, layout: Layout, candidates: Candidates) -> np.ndarray:
        witnesses = self.trusted.copy()
        witnesses[view] = False
        return geometry_cues(self.boxes, view, layout, candidates, witnesses)

    def place(self, view: int, layout: Layout) -> None:
        """Assign the view's boxes afresh: each joins the object that scores above zero, or starts one."""
        span = self.boxes.spans[view]
        candidates = self.candidates(view)
        cues = appearance_cues(candidates)
        scores = np.einsum("c,ckn->kn", self.appearance_weights, cues)
        trusted, located = bool(layout.cameras[view].any()), candidates.located > 0
        if trusted and located.any():
            more = self.geometry_cues(view, layout, candidates)
            joint = np.einsum("c,ckn->kn", self.geometry_weights, np.concatenate([cues, more]))
            scores = np.where(located[:, None], joint, scores)
        objects, chosen = linear_sum_assignment(np.maximum(scores, 0), maximize=True)
        kept = scores[objects, chosen] > 0
        objects, chosen = objects[kept], chosen[kept]
        self.choices[view] = scores, objects, chosen

        labels = self.unused + np.arange(span.stop - span.start)
        self.unused += len(labels)
        labels[chosen] = candidates.labels[objects]
        self.labels[span] = labels
        free = np.vstack([np.zeros(len(labels)), scores])
        free[objects + 1] = 0
        self.second[span] = np.append(-1, candidates.labels)[free.argmax(axis=0)]
        self.trusted[view] = trusted
        self.information[span] = 0
        if trusted:
            others = np.zeros((len(labels), 4, 5))
            others[chosen] = candidates.information[objects]
            self._weigh(span, layout, others)

    def place_rest(self, views: list[int], layout: Layout) -> None:
        """Place those of the non-empty ``views`` that are waiting.

        Views without a camera start among themselves, since they may be looking at another place.
        """
        waiting = [view for view in views if self.labels[self.boxes.spans[view].start] < 0]
        known = layout.known
        for view in waiting:
            if known[view]:
                self.place(view, layout)
        apart = self.without(known)
        for view in waiting:
            if not known[view]:
                apart.place(view, layout)
        self.labels, self.unused = np.maximum(self.labels, apart.labels), apart.unused

    def merge(self) -> None:
        """Join two parts of one object, which moving one box at a time can leave apart."""
        order, starts = runs(self.labels)
        lowest, highest = (
            extreme.reduceat(self.second[order], starts) for extreme in (np.minimum, np.maximum)
        )
        agreed = (lowest == highest) & (lowest >= 0)
        for label, other in zip(self.labels[order[starts[agreed]]], lowest[agreed], strict=True):
            own, theirs = self.labels == label, self.labels == other
            if theirs.any() and np.bincount(self.boxes.view[own | theirs]).max() == 1:
                self.labels[own] = other

    def without(self, views: np.ndarray) -> "Grouping":
        """A copy in which the views of the (V,) mask are not placed."""
        rest, kept = copy(self), ~views[self.boxes.view]
        rest.labels, rest.second = np.where(kept, self.labels, -1), np.where(kept, self.second, -1)
        rest.information, rest.trusted = self.information * kept[:, None, None], self.trusted & ~views
        rest.choices = {view: choice for view, choice in self.choices.items() if not views[view]}
        return rest

    def judge(self, layout: Layout) -> None:
        """Set ``support``: the log of how much better camera and matches explain a view than appearance."""
        self.support = np.zeros(len(self.trusted))
        for view in np.flatnonzero(self.trusted).tolist():
            candidates = self.candidates(view)
            located = candidates.located > 0
            odds = prior_odds(candidates.mean_affinity[located])
            chosen = candidates.labels[:, None] == self.labels[self.boxes.spans[view]]
            ratios = (likelihood_ratios(self.geometry_cues(view, layout, candidates)) * chosen)[located]
            gains = evidence(odds, odds * ratios)
            blame = np.where(chosen[located].any(axis=0), 1, _BLAME) * np.minimum(gains + _SLACK, 0)
            self.support[view] = (np.maximum(gains, 0) + blame).sum()

    def adopt(self, layout: Layout) -> None:
        """Restate what each box says under a new layout."""
        located = self.trusted[self.boxes.view]
        rows = self.equations @ layout.cameras[self.boxes.view] * located[:, None, None]
        own = information(rows, 1 / (layout.noise**2 + self.boxes.clipped))
        order, starts = runs(self.labels)
        owner = np.searchsorted(self.labels[order[starts]], self.labels)
        for _ in range(2):
            states, _ = layout.states(np.add.reduceat(own[order], starts))
            residuals = apply(rows, states[owner]) - TARGET
            own = information(rows, robust_precisions(residuals, layout.noise**2 + self.boxes.clipped))
        self.information = own

    def objects(self) -> np.ndarray:
        """(N,) ids from 0, in the order of each object's first box."""
        _, first, inverse = np.unique(self.labels, return_index=True, return_inverse=True)
        return first.argsort().argsort()[inverse]

    def matched(self) -> np.ndarray:
        """(V,) the boxes of trusted views that share their object with another."""
        ids = self.objects()
        return np.bincount(self.boxes.view, np.bincount(ids)[ids] > 1, len(self.trusted)) * self.trusted

    def located_labels(self) -> np.ndarray:
        """(N,) labels, with −1 in the views placed without geometry."""
        return np.where(self.trusted[self.boxes.view], self.labels, -1)

    def _weigh(self, span: slice, layout: Layout, others: np.ndarray) -> None:
        rows = self.equations[span] @ layout.cameras[self.boxes.view[span]]
        variances = layout.noise**2 + self.boxes.clipped[span]
        states, _ = layout.states(others + information(rows, 1 / variances))
        self.information[span] = information(rows, robust_precisions(apply(rows, states) - TARGET, variances))


def prior_odds(affinity: np.ndarray) -> np.ndarray:
    """(K, n) odds, from appearance, that each box shows each object rather than a new one."""
    return np.exp(affinity) / len(affinity)


def evidence(odds: np.ndarray, posterior_odds: np.ndarray) -> np.ndarray:
    """(…, n) log of how much better a camera explains each box than appearance does, from (…, K, n) odds."""
    return np.log1p(posterior_odds.sum(axis=-2)) - np.log1p(odds.sum(axis=-2))


def exchange_losses(scores: np.ndarray, objects: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """What an assignment loses by each small change, from (…, K, n) ``scores`` or cues.

    Returns (…, n, K + 1): box i moves to object k, whose box takes i's old place, or (last) stands alone.
    The entry for a box's present place is zero.
    """
    *batch, count, width = scores.shape
    padded = np.zeros((*batch, count + 1, width + 1))  # the last row is "no object", the last column "no box"
    padded[..., :count, :width] = scores
    home, holder = np.full(width, count), np.full(count + 1, width)
    home[boxes], holder[objects] = objects, boxes
    own = padded[..., home, np.arange(width)][..., :, None]
    theirs = padded[..., np.arange(count + 1), holder][..., None, :]
    return own + theirs - padded[..., :width].swapaxes(-1, -2) - padded[..., home[:, None], holder]
