"""The interface that every source of geometry has."""

from abc import ABC, abstractmethod

import numpy as np

from mmmcia.association.solver.adjustment import Adjustment
from mmmcia.association.solver.grouping import Grouping
from mmmcia.association.solver.layout import Layout


class Geometry(ABC):
    """A source of cameras for the solver. It holds nothing of any one solve, so it can be reused."""

    undistorts = False  # whether its cameras see through perfect lenses

    @abstractmethod
    def start(self, grouping: Grouping) -> Layout:
        """The first layout. Views that are placed in ``grouping`` on the way stay placed."""

    def refine(self, grouping: Grouping, layout: Layout) -> Layout:
        """A layout that better fits the grouped boxes."""
        return layout

    def restart(self, grouping: Grouping, layout: Layout, attempt: int) -> Layout | None:
        """Other cameras for the views that were taken out for fitting badly; None if there are no others."""
        return None

    def positions(self, grouping: Grouping, layout: Layout) -> np.ndarray | None:
        """(objects, 3) in the user's world frame, if the source has one."""
        return None


class NoGeometry(Geometry):
    """Appearance alone: what the other sources step back to."""

    def start(self, grouping: Grouping) -> Layout:
        return Layout.blank(len(grouping.boxes.views))


def adjustment(grouping: Grouping, layout: Layout) -> Adjustment:
    boxes = grouping.boxes
    return Adjustment(layout, boxes.points, boxes.clipped, boxes.view, grouping.located_labels())
