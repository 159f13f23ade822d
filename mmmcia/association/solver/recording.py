"""Solving many scenes."""

from collections.abc import Iterable, Iterator
from typing import Literal

from mmmcia.association.solver.boxes import Sample
from mmmcia.association.solver.geometry import Geometry
from mmmcia.association.solver.rig import Rig
from mmmcia.association.solver.solve import Solution, solve_scene
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Scene

Cameras = Literal["auto", "fixed", "moving"]


def solve_scenes(
    samples: Iterable[Sample],
    weights: SolverWeights | None = None,
    geometry: Geometry | None = None,
    cameras: Cameras = "auto",
) -> Iterator[tuple[Scene, Solution]]:
    """Each scene with its solution. With ``cameras="fixed"``, a rig is first learned from all of them."""
    if cameras == "fixed" and geometry is None:
        samples = list(samples)
        geometry = Rig.from_unlabelled(samples, weights)
    for scene, embeddings in samples:
        yield scene, solve_scene(scene, embeddings, weights, geometry)
