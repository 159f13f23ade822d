"""Scores of the scene solver, which stand apart from those of the published protocol."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmmcia.association.scores import solution_scores
from mmmcia.association.solver import EstimatedGeometry, Solution, SolverWeights, solve_scene
from mmmcia.structures import Scene
from mmmcia.utils.progress import progress


def solve_and_score(
    scenes: Sequence[Scene],
    embeddings: Sequence[np.ndarray],
    weights: SolverWeights | None,
    uncalibrated: bool,
) -> tuple[list[Solution], dict[str, Any]]:
    """Solve each scene on its own, with its calibration unless ``uncalibrated``, and score the ids."""
    geometry = EstimatedGeometry() if uncalibrated else None
    pairs = progress(zip(scenes, embeddings, strict=True), "Solving scenes", len(scenes))
    solutions = [solve_scene(scene, embedding, weights, geometry) for scene, embedding in pairs]
    calibrated = not uncalibrated and any(scene.calibrated for scene in scenes)
    return solutions, {
        **solution_scores(scenes, [solution.object_ids for solution in solutions]),
        "geometry": "calibrated" if calibrated else "estimated",
        "weights": "default" if weights is None else "fitted",
    }
