"""The whole ``associate`` command, with the general encoder, on 100 scenes of two fixed cameras.

python -m benchmarks.fixed_cameras OTHER_CHECKOUT TERRACE_FOLDER [--detections]

The other release gets ``--fixed-cameras``, and this one no option. Times are processor time on one thread.
"""

import argparse
import csv
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from benchmarks.commands import run_python
from benchmarks.solver import header, row
from mmmcia.association.detections import label_detections
from mmmcia.datasets.readers.sources import read_scenes
from mmmcia.structures import Scene, View

_CAMERAS, _SCENES = ("c0", "c1"), 100
_STRIDE, _OFFSET = 15, 5  # in frames


def write_input(terrace: Path, folder: Path, detections: bool) -> Path:
    """A table of labelled or detected boxes with their identities, and the frames as JPEG files."""
    labels = {(s.name, view.camera): view for s in read_scenes(terrace / "labels.csv") for view in s.views}
    views: dict[int, list[View]] = {}
    for scene in read_scenes(terrace / ("detections.csv" if detections else "labels.csv")):
        own = tuple(v for v in scene.views if v.camera in _CAMERAS and (scene.name, v.camera) in labels)
        if int(scene.name) % _STRIDE == _OFFSET and len(own) == len(_CAMERAS) and len(views) < _SCENES:
            truth = Scene(scene.name, tuple(labels[scene.name, view.camera] for view in own))
            views[int(scene.name)] = list(label_detections(Scene(scene.name, own), truth)[0].views)
    for camera in _CAMERAS:
        video = cv2.VideoCapture(str(terrace / f"{camera}.mp4"))
        for number in range(max(views) + 1):
            if video.grab() and number in views:
                cv2.imwrite(str(folder / f"{camera}_{number}.jpg"), video.retrieve()[1])
    with (table := folder / "boxes.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["scene", "camera", "image", "x1", "y1", "x2", "y2", "identity", "score"])
        for number, view in ((number, view) for number, own in views.items() for view in own):
            assert view.identities is not None
            scores = [1] * len(view) if view.scores is None else view.scores
            for box, identity, score in zip(view.boxes.tolist(), view.identities, scores, strict=True):
                writer.writerow([number, view.camera, f"{view.camera}_{number}.jpg", *box, identity, score])
    print(f"{len(views)} scenes, {sum(len(view) for own in views.values() for view in own)} boxes")
    return table


def compare(other: Path, terrace: Path, detections: bool) -> None:
    sides = {"Other": (other, ["--fixed-cameras"]), "This": (Path(__file__).parents[1], [])}
    with TemporaryDirectory() as folder:
        table, scores, seconds = write_input(terrace, Path(folder), detections), Path(folder, "s.json"), []
        header("Release", "CPU s", "Times as fast", "F1")
        for name, (checkout, options) in sides.items():
            threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            environment = os.environ | threads | {"PYTHONPATH": str(checkout.resolve())}
            command = "-m", "mmmcia", "associate", table, "--out", "ids.csv", "--scores", scores, *options
            seconds.append(run_python(*command, cwd=folder, env=environment)["cpu_seconds"])
            row(name, seconds[-1], seconds[0] / seconds[-1], json.loads(scores.read_text())["F1"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path, help="a checkout of another release, such as 0.1.0")
    parser.add_argument("terrace", type=Path, help="the videos, labels and detections of EPFL Terrace")
    parser.add_argument("--detections", action="store_true", help="a detector's boxes in place of the labels")
    compare(**vars(parser.parse_args()))
