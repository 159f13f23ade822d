"""Solving one scene: alternate between grouping the boxes and fitting the geometry to the groups."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mmmcia.association.solver.appearance import affinities, fit_scale, same_object
from mmmcia.association.solver.boxes import Boxes, arrange
from mmmcia.association.solver.calibrated import CalibratedGeometry
from mmmcia.association.solver.confidence import confidence_cues
from mmmcia.association.solver.estimated import EstimatedGeometry
from mmmcia.association.solver.geometry import Geometry
from mmmcia.association.solver.grouping import Grouping
from mmmcia.association.solver.layout import Layout
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Scene
from mmmcia.utils.settings import one_blas_thread

_ROUNDS = 6
_ATTEMPTS = 3
_CONVINCING = 1.5  # evidence a box that spares a view another try
_BEHIND = 0.6  # unless that is under this share of the best view's
_CONTRADICTED = -1.5  # evidence below which a view's camera is set aside
_USEFUL = 0.25  # evidence a matched box; wrong cameras, which match by chance, get about zero


@dataclass(frozen=True, eq=False)
class Solution:
    """Arrays for the scene's boxes, in the scene's order."""

    object_ids: np.ndarray  # (boxes,) int from 0; an object has at most one box in a view
    confidence: np.ndarray  # (boxes,) the probability that the box is grouped rightly
    positions: np.ndarray | None  # (objects, 3) in the world frame, NaN where unknown; None uncalibrated


@one_blas_thread
def solve_scene(
    scene: Scene,
    embeddings: np.ndarray | None,
    weights: SolverWeights | None = None,
    geometry: Geometry | None = None,
) -> Solution:
    """Give each physical object one id across all views. No label is read, and order does not matter.

    ``embeddings`` are (boxes, D), compared by Euclidean distance; None solves by geometry alone.
    Without ``weights``, the scale of distances is taken from the scene. Without ``geometry``, the scene's
    calibration is used if every view has one, and cameras are estimated otherwise.
    """
    weights = weights or SolverWeights()
    geometry = geometry or (CalibratedGeometry() if scene.calibrated else EstimatedGeometry())
    boxes = arrange(scene, embeddings, geometry.undistorts)
    grouping, layout = group(boxes, weights, geometry)
    cues = confidence_cues(grouping)
    logits = np.where(
        grouping.trusted[boxes.view],
        cues @ list(weights.geometry_confidence.values()),
        cues @ list(weights.appearance_confidence.values()),
    )
    if np.count_nonzero(boxes.counts) < 2:
        logits[:] = np.inf  # the boxes of a single view can only stand alone
    back = boxes.source.argsort()
    return Solution(grouping.objects()[back], expit(logits)[back], geometry.positions(grouping, layout))


def group(boxes: Boxes, weights: SolverWeights, geometry: Geometry) -> tuple[Grouping, Layout]:
    """Solve, try again for the views that fit badly, and drop the cameras that appearance contradicts."""
    grouping = Grouping(boxes, affinities(boxes, weights.distance_scale), weights)
    layout = _settle(grouping, geometry.start(grouping), geometry, weights)
    tried = np.zeros(len(boxes.views), bool)
    for attempt in range(1, _ATTEMPTS):
        weak = weak_views(grouping.support, boxes.counts)
        # A fresh start differs each time, but repairing the same views again would not.
        if not weak.any() or (np.array_equal(weak, tried) and not weak.all()):
            break
        tried, rest = weak, grouping.without(weak)
        if (other := geometry.restart(rest, layout.without(weak), attempt)) is None:
            break
        other = _settle(rest, other, geometry, weights)
        if rest.support.sum() > grouping.support.sum():
            grouping, layout = rest, other
    while (contradicted := _contradicted(grouping)).any():
        grouping = Grouping(boxes, grouping.affinity, weights)
        layout = _settle(grouping, layout.without(contradicted), geometry, weights)
    return grouping, layout


def weak_views(support: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(V,) the views worth another try: those well behind the best, or all if fewer than two convince."""
    each = support / np.maximum(counts, 1)
    weak = (each < max(_CONVINCING, _BEHIND * each.max(initial=0))) & (counts > 0)
    return weak | (np.count_nonzero(counts[~weak]) < 2)


def _contradicted(grouping: Grouping) -> np.ndarray:
    """(V,) the views that appearance explains better; failing those, all if none is better than chance."""
    against = grouping.support < _CONTRADICTED
    if against.any() or grouping.boxes.distances is None:
        return against
    return grouping.trusted & (grouping.support.sum() < _USEFUL * grouping.matched().sum())


def _settle(grouping: Grouping, layout: Layout, geometry: Geometry, weights: SolverWeights) -> Layout:
    """Place the remaining views, then refine the layout and sweep over the views until no box moves."""
    boxes, affinity = grouping.boxes, grouping.affinity
    if np.count_nonzero(boxes.counts[layout.known]) < 2:
        layout = layout.without(layout.known)
    views = [v for v in np.argsort(~layout.known, kind="stable").tolist() if len(boxes.views[v])]
    grouping.place_rest(views, layout)
    for _ in range(_ROUNDS):
        grouping.merge()
        before = grouping.objects()
        if grouping.trusted.any():
            layout = geometry.refine(grouping, layout)
            grouping.adopt(layout)
            if weights.distance_scale is None and boxes.distances is not None:
                verified = np.where(grouping.trusted[boxes.view], before, -1 - np.arange(len(boxes)))
                grouping.affinity = affinities(boxes, fit_scale([boxes], [same_object(verified)]))
        for view in views:
            grouping.place(view, layout)
        if np.array_equal(before, grouping.objects()):
            break
    grouping.affinity = affinity  # geometry must not be judged by a scale that it chose
    grouping.judge(layout)
    return layout
