"""Association on real recordings beside the foot-point baseline: python -m benchmarks.rigs DATA_FOLDER

The folder holds ``rigs/`` and ``multiviewx-sample/``; docs/solver.md says where they come from.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.solver import confidence_figures, header, row
from mmmcia.apis.cameras import calibrate
from mmmcia.association.scores import solution_scores
from mmmcia.association.solver import Rig, solve_runs
from mmmcia.association.solver.boxes import Sample
from mmmcia.datasets.readers.sources import read_scenes
from mmmcia.structures import Scene

GATES = (0.25, 0.5, 0.75, 1.0, 1.5)  # in the median object's heights; the baseline gets its best
COLUMNS = ("F1", "Foot points", "Sure", "Right if sure", "ECE", "CPU s")


def foot_point_ids(points: Sequence[np.ndarray], gate: float) -> np.ndarray:
    """Join the views one by one, by a gated linear assignment to the objects' mean positions."""
    objects: list[list[np.ndarray]] = []
    ids = []
    for own in points:
        joined = np.full(len(own), -1)
        if objects:
            means = np.array([np.mean(members, axis=0) for members in objects])
            distances = np.linalg.norm(means[:, None] - own, axis=2)
            for known, box in zip(*linear_sum_assignment(np.minimum(distances, gate)), strict=True):
                if distances[known, box] < gate:
                    joined[box] = known
                    objects[known].append(own[box])
        for box in np.flatnonzero(joined < 0):
            joined[box] = len(objects)
            objects.append([own[box]])
        ids += joined.tolist()
    return np.array(ids, int)


def foot_points(scenes: Sequence[Scene]) -> float:
    """The baseline's pair F1 on calibrated scenes whose ground is z = 0."""

    def on_ground(view: Any, shift: float = 0) -> np.ndarray:
        feet = np.column_stack([(view.boxes[:, 0] + view.boxes[:, 2]) / 2 + shift, view.boxes[:, 3]])
        seen = (
            np.column_stack([view.calibration.undistort(feet), np.ones(len(feet))])
            @ view.calibration.homography.T
        )
        return seen[:, :2] / seen[:, 2:]

    views = [view for scene in scenes for view in scene.views]
    steps = (
        np.linalg.norm(on_ground(v, 1) - on_ground(v), axis=1) * (v.boxes[:, 3] - v.boxes[:, 1])
        for v in views
    )
    height, points = np.median(np.concatenate(list(steps))), [list(map(on_ground, s.views)) for s in scenes]
    return max(
        solution_scores(scenes, [foot_point_ids(p, gate * height) for p in points])["F1"] or 0
        for gate in GATES
    )


def measure(samples: Sequence[Sample], **options: Any) -> dict[str, Any]:
    scenes, start = [scene for scene, _ in samples], time.process_time()
    solutions = [solution for run in solve_runs(samples, **options) for solution in run.solutions]
    seconds = time.process_time() - start
    baseline = foot_points(scenes) if all(scene.calibrated for scene in scenes) else None
    score = solution_scores(scenes, [solution.object_ids for solution in solutions])["F1"]
    return confidence_figures(scenes, solutions) | {"F1": score, "Foot points": baseline, "CPU s": seconds}


def of_cameras(scenes: Sequence[Scene], names: Sequence[str]) -> list[Scene]:
    chosen = (replace(scene, views=tuple(v for v in scene.views if v.camera in names)) for scene in scenes)
    return [scene for scene in chosen if len(scene)]


def with_frames(scenes: Sequence[Scene], folder: Path) -> list[Scene]:
    """The scenes with their pixels from each camera's video."""
    import cv2

    wanted, frames = {int(scene.name) for scene in scenes}, {}
    for camera in {view.camera for scene in scenes for view in scene.views}:
        video = cv2.VideoCapture(str(folder / f"{camera}.mp4"))
        for number in range(max(wanted) + 1):
            if video.grab() and number in wanted:
                frames[camera, number] = np.ascontiguousarray(video.retrieve()[1][..., ::-1])
    return [
        replace(
            s, views=tuple(replace(v, image=frames[v.camera, int(s.name)], size=(360, 288)) for v in s.views)
        )
        for s in scenes
    ]


def multiviewx(data: Path) -> list[Scene]:
    scenes = read_scenes(data / "multiviewx-sample")
    # The sample's labels are numbered one ahead of its images.
    images = [
        [(v, Path(str(v.image)).with_name(f"{int(s.name) - 1:04d}.jpg")) for v in s.views] for s in scenes
    ]
    return [
        replace(s, views=tuple(replace(v, image=file) for v, file in own))
        for s, own in zip(scenes, images, strict=True)
    ]


def runs(
    data: Path, embed: Callable[[Sequence[Scene]], list[np.ndarray]]
) -> Iterator[tuple[str, str, list[Sample], dict[str, Any]]]:
    """Each run's data, its geometry in words, its samples, and its options."""
    rigs, alone = data / "rigs", {"cameras": "moving"}

    def both_ways(name: str, scenes: list[Scene], vectors: Sequence[Any], **cameras: Any) -> Iterator[Any]:
        bare = [replace(s, views=tuple(replace(v, calibration=None) for v in s.views)) for s in scenes]
        for words, given in {
            "No option": bare,
            **{k: calibrate(scenes, v) for k, v in cameras.items()},
        }.items():
            yield name, words, list(zip(given, vectors, strict=True)), {}
            yield name, f"{words}, each scene alone", list(zip(given, vectors, strict=True)), alone

    terrace = read_scenes(rigs / "terrace/labels.csv")
    files = {
        "Calibration": rigs / "terrace/calibration.json",
        "Homographies": rigs / "terrace/homographies.json",
    }
    pictured = with_frames(
        [s for s in of_cameras(terrace, ("c0", "c1")) if int(s.name) % 20 == 0], rigs / "terrace"
    )
    yield from both_ways("terrace c0, c1 with images", pictured, embed(pictured), **files)
    for pair in combinations(("c0", "c1", "c2", "c3"), 2):
        for words, file in files.items():
            yield (
                f"terrace {', '.join(pair)}",
                words,
                [(s, None) for s in calibrate(of_cameras(terrace, pair), file)],
                {},
            )
    for name in ("cmc2", "cmc3"):
        scenes, vectors = read_scenes(rigs / f"cmc/{name}.csv"), np.load(rigs / f"cmc/{name}.npy")
        yield from both_ways(
            name, scenes, [vectors[s.rows] for s in scenes], Calibration=rigs / "cmc/calibration.json"
        )
    for name in ("court", "garden"):
        scenes = read_scenes(rigs / name / "labels.csv")
        first, second = scenes[: len(scenes) // 2], [(scene, None) for scene in scenes[len(scenes) // 2 :]]
        yield (
            f"{name}, second half",
            "Rig from the first half's labels",
            second,
            {"geometry": Rig.from_labels(first)},
        )
    scenes = multiviewx(data)
    yield from both_ways("MultiviewX", scenes, embed(scenes), Calibration=None)


def rigs(data: Path) -> dict[str, Any]:
    """Print the table, and return its figures. Crops are embedded by the general encoder."""
    from mmmcia.apis import load_model

    model, result = load_model(), {}
    header("Data", "Geometry", *COLUMNS)
    for name, words, samples, options in runs(
        data, lambda scenes: list(model.embed_each(s.views for s in scenes))
    ):
        found = result[f"{name}: {words}"] = measure(samples, **options)
        row(name, words, *("" if found[column] is None else found[column] for column in COLUMNS))
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    rigs(parser.parse_args().data)
