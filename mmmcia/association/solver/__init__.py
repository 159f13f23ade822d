"""The scene solver: one id for each physical object across all views. docs/solver.md explains the method."""

from mmmcia.association.solver.calibrated import CalibratedGeometry
from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.estimated import EstimatedGeometry
from mmmcia.association.solver.fit import fit_solver
from mmmcia.association.solver.geometry import Geometry, NoGeometry
from mmmcia.association.solver.health import CameraHealth
from mmmcia.association.solver.recording import Run, solve_runs
from mmmcia.association.solver.rig import Rig
from mmmcia.association.solver.solve import Solution, solve_scene
from mmmcia.association.solver.weights import SolverWeights

__all__ = [
    "CalibratedGeometry",
    "CameraHealth",
    "EstimatedGeometry",
    "Geometry",
    "NoGeometry",
    "Rig",
    "Run",
    "Solution",
    "SolverConfig",
    "SolverWeights",
    "fit_solver",
    "solve_runs",
    "solve_scene",
]
