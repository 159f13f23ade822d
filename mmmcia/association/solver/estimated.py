"""Geometry from the scene itself: grow a set of registered views, starting with the most alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmmcia.association.solver.geometry import Geometry, adjustment
from mmmcia.association.solver.grouping import Grouping
from mmmcia.association.solver.layout import USUAL_NOISE, Layout
from mmmcia.association.solver.registration import register, shortlist

_PLANAR_NOISE = np.array([0.15, 0.15, 0.18])  # parallax counts as noise until cameras have a fourth column
_ENOUGH = 3.0  # evidence to accept a camera
_PLENTY = 15.0  # evidence to accept it without trying others first
_DRAWS = 400


class EstimatedGeometry(Geometry):
    """Cameras estimated from the scene's own matches. A view that fits none is matched by appearance."""

    def start(self, grouping: Grouping) -> Layout:
        return grow([grouping])

    def refine(self, grouping: Grouping, layout: Layout) -> Layout:
        return adjustment(grouping, layout).run(3, free_cameras=True)

    def restart(self, grouping: Grouping, layout: Layout, attempt: int) -> Layout:
        return regrow([grouping], layout, attempt)


def grow(groupings: Sequence[Grouping], attempt: int = 0, effort: int = 1, enough: float = _ENOUGH) -> Layout:
    """Register and place views one by one, over scenes that share their cameras. The layout is planar.

    Each ``attempt`` starts from another view. If no second view registers, the layout is blank.
    """
    layout = Layout.blank(len(groupings[0].boxes.views))
    likeness = _likeness(groupings)
    if not likeness.any():
        return layout
    strongest = np.sort(likeness, axis=1)[:, -2:].sum(axis=1)
    seed = np.argsort(-strongest, kind="stable")[attempt % len(strongest)]
    layout = replace(layout, precision=np.diag([1e-8, 1e-8, 1e-8, 1]), noise=_PLANAR_NOISE)
    layout = _add(groupings, layout, seed, np.eye(3))
    # Clear cases go first. The others get a longer try once more views describe the objects.
    layout = _extend(groupings, layout, likeness, _DRAWS * effort, _PLENTY)
    layout = _extend(groupings, layout, likeness, _DRAWS * effort * 3, enough)
    if layout.known.sum() > 1:
        return layout
    for grouping in groupings:
        grouping.trusted[seed], grouping.information[:] = False, 0
    return Layout.blank(len(likeness))


def regrow(groupings: Sequence[Grouping], layout: Layout, attempt: int, effort: int = 1) -> Layout:
    """Search harder for the missing cameras, against the objects of the placed views if there are any."""
    if not layout.known.any():
        return grow(groupings, attempt, effort)
    layout = replace(layout, noise=np.maximum(layout.noise, USUAL_NOISE))
    return _extend(groupings, layout, _likeness(groupings), _DRAWS * effort * 2 * attempt, _ENOUGH)


def _extend(
    groupings: Sequence[Grouping], layout: Layout, likeness: np.ndarray, draws: int, enough: float
) -> Layout:
    """Try each view without a camera once, the most like those that have one first."""
    waiting = ~layout.known
    while waiting.any():
        view = int(np.where(waiting, likeness[layout.known].sum(axis=0), -np.inf).argmax())
        waiting[view] = False
        if (matches := shortlist(groupings, view, layout)) is not None:
            camera, support = register(matches, draws)
            if support > enough:
                layout = _add(groupings, layout, view, camera)
    return layout


def _add(groupings: Sequence[Grouping], layout: Layout, view: int, camera: np.ndarray) -> Layout:
    cameras = layout.cameras.copy()
    cameras[view, :, : camera.shape[1]] = camera
    layout = replace(layout, cameras=cameras)
    for grouping in groupings:
        grouping.place(view, layout)
    return layout


def _likeness(groupings: Sequence[Grouping]) -> np.ndarray:
    """(V, V) how well the boxes of each two views find a look-alike in the other; zero on the diagonal."""
    likeness = np.zeros((len(groupings[0].boxes.views),) * 2)
    for grouping in groupings:
        filled = np.flatnonzero(grouping.boxes.counts)
        starts = np.searchsorted(grouping.boxes.view, filled)
        best = np.maximum(np.maximum.reduceat(grouping.affinity, starts), 0)
        likeness[np.ix_(filled, filled)] += np.add.reduceat(best, starts, axis=1)
    np.fill_diagonal(likeness, 0)
    return likeness + likeness.T
