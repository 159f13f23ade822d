"""The scene solver: one id for each physical object across all views. docs/solver.md explains the method."""

from mmmcia.association.solver.calibrated import CalibratedGeometry
from mmmcia.association.solver.estimated import EstimatedGeometry
from mmmcia.association.solver.fit import fit_solver
from mmmcia.association.solver.geometry import Geometry, NoGeometry
from mmmcia.association.solver.recording import solve_scenes
from mmmcia.association.solver.rig import Rig
from mmmcia.association.solver.solve import Solution, solve_scene
from mmmcia.association.solver.weights import SolverWeights

__all__ = [
    "CalibratedGeometry",
    "EstimatedGeometry",
    "Geometry",
    "NoGeometry",
    "Rig",
    "Solution",
    "SolverWeights",
    "fit_solver",
    "solve_scene",
    "solve_scenes",
]
