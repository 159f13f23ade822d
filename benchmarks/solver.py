"""The figures of docs/solver.md: accuracy, ablation, confidence, hard cases and scaling of the scene solver.

python -m benchmarks.solver tables VAL.json VAL.npz TEST.json TEST.npz
python -m benchmarks.solver people WILDTRACK_FOLDER
python -m benchmarks.solver cases
python -m benchmarks.solver scaling
"""

import argparse
import time
import tracemalloc
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmmcia.association.scores import solution_scores
from mmmcia.association.solver import (
    CalibratedGeometry,
    EstimatedGeometry,
    Geometry,
    NoGeometry,
    Rig,
    Solution,
    SolverWeights,
    fit_solver,
    solve_scene,
)
from mmmcia.association.solver.confidence import calibration_error, grouped_rightly
from mmmcia.association.solver.simulation import jitter, simulate
from mmmcia.datasets.readers.embeddings import read_scene_embeddings
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.datasets.readers.wildtrack import read_wildtrack
from mmmcia.structures import Scene

SOURCES = {
    "Appearance alone": NoGeometry(),
    "Estimated": EstimatedGeometry(),
    "Calibrated": CalibratedGeometry(),
}
SCORES = ("IPAA-100", "IPAA-90", "IPAA-80", "F1", "whole scenes")
CUES = {
    "appearance in the assignment": ("mean_affinity", "best_affinity", "unlike"),
    "position in the assignment": ("offset", "sharpness"),
    "size in the assignment": ("smaller", "larger"),
    "members and missed views": ("members", "missed"),
}
CASES: dict[str, dict[str, Any]] = {
    "9 views, 25 objects in threes": {},
    "Two cameras": {"views": 2},
    "Three objects, all different": {"objects": 3, "copies": 1},
    "Three identical objects": {"objects": 3},
    "25 identical objects": {"copies": 25},
    "Ten objects on a line, in pairs": {"shape": "line", "objects": 10, "copies": 2},
    "Objects throughout a volume": {"shape": "volume"},
    "A volume, two cameras": {"shape": "volume", "views": 2},
    "No shared geometry, all different": {"shape": "unrelated", "copies": 1},
    "No shared geometry, in threes": {"shape": "unrelated"},
    "15% missed, 2 false boxes a view": {"missed": 0.15, "false": 2},
}


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|")


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def solve(
    scenes: Sequence[Scene], embeddings: Sequence[Any], weights: SolverWeights | None, geometry: Geometry
) -> tuple[list[Solution], list[Any]]:
    """The solutions, and their ``SCORES``."""
    solutions = [solve_scene(*pair, weights, geometry) for pair in zip(scenes, embeddings, strict=True)]
    scores = solution_scores(scenes, [solution.object_ids for solution in solutions])
    return solutions, [scores[name] for name in SCORES]


def confidence_figures(scenes: Sequence[Scene], solutions: Sequence[Solution]) -> dict[str, Any]:
    """In percent: the boxes with a confidence over 0.95, how many of those are right, and the ECE."""
    stated = np.concatenate([solution.confidence for solution in solutions])
    pairs = zip(scenes, solutions, strict=True)
    right, sure = np.concatenate([grouped_rightly(s.object_ids, x.codes()) for x, s in pairs]), stated > 0.95
    return {
        "Sure": float(100 * sure.mean()),
        "Right if sure": float(100 * right[sure].mean()) if sure.any() else None,
        "ECE": 100 * calibration_error(stated, right),
    }


def lacking(source: Geometry, step: str) -> Geometry:
    """The same source with one of its optional steps left out."""
    return type("Ablated", (type(source),), {step: getattr(Geometry, step)})()


def tables(val_labels: Path, val_embeddings: Path, test_labels: Path, test_embeddings: Path) -> None:
    val, test = read_messytable(val_labels), read_messytable(test_labels)
    fitted = fit_solver(val, read_scene_embeddings(val_embeddings, val))
    data = test, read_scene_embeddings(test_embeddings, test)
    solved = {}
    header("Geometry", "Weights", *SCORES)
    for name, source in SOURCES.items():
        for kind, weights in (("fitted", fitted), ("default", None)):
            solved[name, kind], scores = solve(*data, weights, source)
            row(name, kind, *scores)

    sources = EstimatedGeometry(), CalibratedGeometry()
    header("Without", "Estimated", "Calibrated")
    for name, cues in CUES.items():
        weights = replace(fitted, geometry=fitted.geometry | dict.fromkeys(cues, 0.0))
        row(name, *(solve(*data, weights, source)[1][0] for source in sources))
    for name, step in (("bundle adjustment", "refine"), ("further attempts at the cameras", "restart")):
        row(name, *(solve(*data, fitted, lacking(source, step))[1][0] for source in sources))

    header("Geometry", "Weights", "ECE", "Sure", "Right if sure")
    for (name, kind), solutions in solved.items():
        found = confidence_figures(test, solutions)
        row(name, kind, *("" if found[c] is None else found[c] for c in ("ECE", "Sure", "Right if sure")))


def people(root: Path) -> None:
    """Labels only: learn on all but the last 80 frames, fit on the next 40, test on the last 40."""
    header("Box noise", "Geometry", *SCORES)
    for noise in (0.0, 0.05):
        scenes = [jitter(scene, noise, seed) for seed, scene in enumerate(read_wildtrack(root))]
        for name, source in (("Rig", Rig.from_labels(scenes[:-80])), ("Calibrated", CalibratedGeometry())):
            weights = fit_solver(scenes[-80:-40], None, source)
            row(f"{noise:.0%}", name, *solve(scenes[-40:], [None] * 40, weights, source)[1])


def cases() -> None:
    header("IPAA-100 / F1", *SOURCES)
    for name, options in CASES.items():
        data = list(zip(*(simulate(1000 + seed, **options) for seed in range(20)), strict=True))
        scores = (solve(data[0], data[1], None, source)[1] for source in SOURCES.values())
        row(name, *(f"{values[0]:.1f} / {values[3]:.1f}" for values in scores))


def scaling() -> None:
    header("Geometry", "Views", "Boxes", "CPU ms", "Peak MB", "F1")
    for name in ("Estimated", "Calibrated"):
        for views, objects in ((9, 25), (30, 25), (9, 250)):
            data = list(
                zip(*(simulate(1000 + seed, views, objects, missed=0) for seed in range(5)), strict=True)
            )
            seconds = []
            for scene, embeddings in zip(*data, strict=True):
                start = time.process_time()
                solve_scene(scene, embeddings, None, SOURCES[name])
                seconds.append(time.process_time() - start)
            tracemalloc.start()
            solution = solve_scene(scene, embeddings, None, SOURCES[name])
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            score = solution_scores([scene], [solution.object_ids])["F1"]
            row(name, views, len(scene), 1000 * np.median(seconds), peak, score)


if __name__ == "__main__":
    commands: dict[str, Any] = {"tables": tables, "people": people, "cases": cases, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parsers = parser.add_subparsers(dest="command", required=True)
    for name, command in commands.items():
        sub = parsers.add_parser(name)
        for argument in command.__annotations__:
            if argument != "return":
                sub.add_argument(argument, type=Path)
    arguments = vars(parser.parse_args())
    commands[arguments.pop("command")](**arguments)
