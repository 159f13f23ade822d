"""The scene solver beside another release: python -m benchmarks.solver_speed OTHER_CHECKOUT SHARED_FOLDER

Each release runs in a process of its own. They take turns on the same scenes, so that a change in the
machine's load meets both. Times are processor time on one thread, and each is the least of three turns.
"""

import argparse
import multiprocessing
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

# mmmcia is imported only inside functions, once a process has been told which release is its own.

_TURNS = 3
_SCENES_A_TURN = 5


@dataclass(frozen=True)
class Job:
    name: str
    samples: Sequence[Any]  # scenes, each with its embeddings or None
    estimated: bool = False  # ignore the calibration
    labelled: Sequence[Any] = ()  # scenes from which each release learns its rig, outside the timing
    together: bool = False  # in one call, where the release has one for many scenes


def jobs(shared: Path) -> Iterator[Job]:
    from mmmcia.association.solver.simulation import jitter, simulate, simulate_room
    from mmmcia.datasets.readers.embeddings import read_scene_embeddings
    from mmmcia.datasets.readers.messytable import read_messytable
    from mmmcia.datasets.readers.wildtrack import read_wildtrack

    scenes = read_messytable(shared / "golden/solver/test.json")
    tables = list(zip(scenes, read_scene_embeddings(shared / "golden/solver/test.npz", scenes), strict=True))
    yield Job("Tables, estimated", tables, estimated=True)
    yield Job("Tables, calibrated", tables)
    balls = [simulate(7000 + seed) for seed in range(20)]
    yield Job("Balls, estimated", balls, estimated=True)
    yield Job("Balls, calibrated", balls)
    frames = read_wildtrack(shared / "data/wildtrack-labels")
    crowd = [(jitter(scene, 0.05, 7000 + seed), None) for seed, scene in enumerate(frames)]
    for name, samples in (("WILDTRACK", crowd), ("Room", simulate_room(7000, 500, people=8))):
        labelled, rest = [scene for scene, _ in samples[:100]], samples[100:]
        for job in Job(f"{name}, calibrated", rest), Job(f"{name}, rig", rest, labelled=labelled):
            yield replace(job, samples=rest[-40:])
            yield replace(job, name=f"{job.name}, {len(rest)} scenes together", together=True)


_state: dict[str, Any] = {}


def _use(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))


def _prepare(job: Job) -> None:
    from mmmcia.association import solver

    geometry: Any = solver.EstimatedGeometry() if job.estimated else None
    _state.update(job=job, geometry=solver.Rig.from_labels(job.labelled) if job.labelled else geometry)


def _solve(span: slice) -> tuple[float, list[np.ndarray]]:
    """Seconds, and each scene's ids."""
    from mmmcia.association import solver

    job, geometry, start = _state["job"], _state["geometry"], time.process_time()
    if job.together and hasattr(solver, "solve_runs"):
        found = [one for run in solver.solve_runs(job.samples[span], None, geometry) for one in run.solutions]
    else:
        found = [solver.solve_scene(*sample, None, geometry) for sample in job.samples[span]]
    return time.process_time() - start, [solution.object_ids for solution in found]


def compare(other: Path, chosen: Iterator[Job]) -> None:
    """Print a table of the jobs, for the ``other`` checkout and this one."""
    from benchmarks.solver import header, row
    from mmmcia.association.scores import solution_scores

    context = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, context, _use, (other,)) as theirs,
        ProcessPoolExecutor(1, context, _use, (Path(__file__).parents[1],)) as ours,
    ):
        header("Scenes", "Boxes a scene", "Other, ms", "This, ms", "Times as fast", "Other F1", "This F1")
        for job in chosen:
            for side in theirs, ours:
                side.submit(_prepare, job).result()
            count, scenes = len(job.samples), [scene for scene, _ in job.samples]
            step = count if job.together else _SCENES_A_TURN
            milliseconds, ids = np.zeros(2), ([], [])
            for start in range(0, count, step):
                span = slice(start, start + step)
                turns = [
                    [side.submit(_solve, span).result() for side in (theirs, ours)] for _ in range(_TURNS)
                ]
                milliseconds += (
                    1000 / count * np.min([[seconds for seconds, _ in turn] for turn in turns], axis=0)
                )
                for own, (_, found) in zip(ids, turns[0], strict=True):
                    own += found
            figures = *milliseconds, milliseconds[0] / milliseconds[1]
            scores = [solution_scores(scenes, own)["F1"] for own in ids]
            row(job.name, sum(map(len, scenes)) // count, *(f"{value:.2f}" for value in (*figures, *scores)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="a checkout of another release, such as 0.1.0")
    parser.add_argument("shared", type=Path, help="holds golden/solver and data/wildtrack-labels")
    arguments = parser.parse_args()
    compare(arguments.other, jobs(arguments.shared))
