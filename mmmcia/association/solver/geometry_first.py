"""Solving by geometry first, so that an encoder runs only on the scenes that stay in doubt."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.estimated import EstimatedGeometry
from mmmcia.association.solver.geometry import Geometry
from mmmcia.association.solver.recording import Run, solve_again, solve_runs
from mmmcia.association.solver.rig import Rig
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Scene
from mmmcia.utils.blocks import evenly_spaced

Embed = Callable[[Sequence[Scene]], Iterable[np.ndarray]]  # scenes to the (boxes, D) embeddings of each


def solve_geometry_first(
    scenes: Sequence[Scene], embed: Embed, geometry: Geometry | None, config: SolverConfig
) -> list[Run] | None:
    """The runs of scenes whose boxes alone show that the cameras stay put; None if they do not.

    Scenes with a box under `SolverConfig.decided_confidence` are embedded and solved again. ``embed`` is
    called once at most, and not at all if there are none.
    """
    if len(scenes) < config.fewest_unembedded:
        return None
    samples, learned = [(scene, None) for scene in scenes], False
    if isinstance(geometry, EstimatedGeometry) or not (geometry or all(s.calibrated for s in scenes)):
        # One search, which soon gives up: looking for shorter runs is better done with appearance.
        geometry, learned = Rig.searched(samples, SolverWeights(), config), True
        if geometry is None or not geometry.setup.known.all():
            return None
    runs = []
    for run in solve_runs(samples, None, geometry, config=config):
        if not _is_sound(run, config):
            return None
        runs.append(replace(run, source="learned") if learned else run)
    doubtful = [_scenes_to_embed(run, config) for run in runs]
    wanted = [run.scenes[index] for run, indices in zip(runs, doubtful, strict=True) for index in indices]
    embeddings = iter(embed(wanted) if wanted else ())
    return [
        solve_again(run, {index: next(embeddings) for index in indices}, config) if indices else run
        for run, indices in zip(runs, doubtful, strict=True)
    ]


def _is_sound(run: Run, config: SolverConfig) -> bool:
    """Whether the run has a rig, and all its cameras agree well."""
    return run.rig is not None and all(
        not (camera.problem or camera.note) and (camera.agreement or 0) > config.sound_agreement
        for camera in run.health
        if camera.boxes
    )


def _scenes_to_embed(run: Run, config: SolverConfig) -> list[int]:
    """The doubtful scenes, and with them a few others, whose sure matches show what the encoder is worth."""
    doubtful = [
        index
        for index, solution in enumerate(run.solutions)
        if solution.confidence.min(initial=1) < config.decided_confidence
    ]
    lacking = max(config.scale_scenes - len(doubtful), 0) if doubtful else 0
    return sorted({*doubtful, *evenly_spaced(len(run.scenes), lacking)})
