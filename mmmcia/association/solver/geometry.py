"""The interface that every source of geometry has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mmmcia.association.solver.boxes import Boxes, Sample, arrange, optics_of
from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.grouping import Grouping
from mmmcia.association.solver.objects import unplaced
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import Setup
from mmmcia.association.solver.weights import SolverWeights

Start = tuple[Setup, np.ndarray]  # and the labels of the boxes that were placed on the way
Positions = tuple[np.ndarray | None, np.ndarray | None]  # by label: (N, 3) in the world, (N, 2) on the map


class Geometry(ABC):
    """A source of cameras for the solver. It holds nothing of any one solve, so it can be reused."""

    given = False  # whether its cameras are known before any box is matched

    def arrange(self, samples: Sequence[Sample], config: SolverConfig) -> Boxes:
        """The boxes, read as this source's cameras need them."""
        return arrange(samples, optics_of([scene for scene, _ in samples]), config)

    @abstractmethod
    def start(self, boxes: Boxes, affinity: np.ndarray | None, weights: SolverWeights) -> Start:
        """The first set-up, with a camera or zeros for each of the boxes' views."""

    def refine(self, problem: Problem, labels: np.ndarray) -> Setup:
        """A set-up that better fits the grouped boxes."""
        return problem.setup

    def restart(
        self, problem: Problem, weights: SolverWeights, labels: np.ndarray, attempt: int
    ) -> Start | None:
        """Other cameras for the views that were taken out for fitting badly; None if there are no others."""
        return None

    def trust(self, grouping: Grouping, evidence: np.ndarray, weights: SolverWeights) -> np.ndarray:
        """(V, S) or (V, 1) the probability that each image's camera is right, given its log ``evidence``."""
        return np.ones((len(evidence), 1))

    def positions(self, problem: Problem, labels: np.ndarray) -> Positions:
        """Where the objects are, in the frames that this source has. NaN where unknown."""
        return None, None


class NoGeometry(Geometry):
    """Appearance alone: what the other sources step back to."""

    def start(self, boxes: Boxes, affinity: np.ndarray | None, weights: SolverWeights) -> Start:
        return Setup.blank(len(boxes.optics), boxes.config), unplaced(boxes)
