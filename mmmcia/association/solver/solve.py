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

_ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Solution:
    """Arrays for the scene's boxes, in the scene's order."""

    object_ids: np.ndarray  # (boxes,) int from 0; an object has at most one box in a view
    confidence: np.ndarray  # (boxes,) the probability that the box is grouped rightly
    positions: np.ndarray | None  # (objects, 3) in the world frame, NaN where unknown; None uncalibrated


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
    back = boxes.source.argsort()
    return Solution(grouping.objects()[back], expit(logits)[back], geometry.positions(grouping, layout))


def group(boxes: Boxes, weights: SolverWeights, geometry: Geometry) -> tuple[Grouping, Layout]:
    """Sweep over the views until no box moves."""
    grouping = Grouping(boxes, affinities(boxes, weights.distance_scale), weights)
    layout = geometry.start(grouping)
    # Views with a camera go first, so that the others choose among well-formed objects.
    views = [v for v in np.argsort(~layout.known, kind="stable").tolist() if len(boxes.views[v])]
    for view in views:
        if grouping.labels[boxes.spans[view].start] < 0:
            grouping.place(view, layout)
    for _ in range(_ROUNDS):
        before = grouping.objects()
        if grouping.trusted.any():
            layout = geometry.refine(grouping, layout)
            grouping.adopt(layout)
            if weights.distance_scale is None and boxes.distances is not None:
                grouping.affinity = affinities(boxes, fit_scale([boxes], [same_object(before)]))
        for view in views:
            grouping.place(view, layout, sceptical=boxes.distances is not None)
        if np.array_equal(before, grouping.objects()):
            break
    return grouping, layout
