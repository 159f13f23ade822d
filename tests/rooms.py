"""Simulated rooms, changed as real recordings go wrong, and saved as users would give them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from tables import write_rows

from mmmcia.association.scores import solution_scores


def with_views(samples, change):
    return [(replace(scene, views=tuple(map(change, scene.views))), vectors) for scene, vectors in samples]


def with_cameras(samples, change, names=None):
    """Each named camera's calibration changed, or all."""
    cameras = {v.camera: v.calibration for v in samples[0][0].views}
    cameras |= {name: change(cameras[name]) for name in names or cameras}
    return with_views(samples, lambda view: replace(view, calibration=cameras[view.camera]))


def uncalibrated(samples):
    return with_views(samples, lambda view: replace(view, calibration=None))


def boxes_alone(samples):
    return [(scene, None) for scene, _ in samples]


def numbered(samples):
    return [(replace(scene, name=str(index)), vectors) for index, (scene, vectors) in enumerate(samples)]


def bumped(samples, camera, start, pixels=150):
    """From scene ``start`` on, the camera's image is shifted."""
    shift = np.array([1, 0.4, 1, 0.4]) * pixels
    moved = with_views(
        samples[start:], lambda v: replace(v, boxes=v.boxes + shift) if v.camera == camera else v
    )
    return samples[:start] + moved


def turned(camera, degrees=6):
    turn = Rotation.from_euler("yx", [degrees, degrees / 2], degrees=True).as_matrix()
    return replace(camera, rotation=turn @ camera.rotation, translation=turn @ camera.translation)


def f1_of(runs):
    ids = [solution.object_ids for run in runs for solution in run.solutions]
    return solution_scores([scene for run in runs for scene in run.scenes], ids)["F1"]


def fields_of(camera):
    names, values = ("camera_matrix", "rvec", "tvec"), (camera.intrinsic, camera.rotation, camera.translation)
    return dict(zip(names, map(np.ndarray.tolist, values), strict=True))


def save(samples, table="boxes.csv", cameras="cameras.json"):
    """A table with no images, its embeddings row for row, and the calibration if there is one."""
    rows = [
        {"scene": scene.name, "camera": view.camera, **dict(zip(("x1", "y1", "x2", "y2"), box, strict=True))}
        | {"identity": view.identities[index]}
        | ({} if view.classes is None else {"class": view.classes[index]})
        for scene, _ in samples
        for view in scene.views
        for index, box in enumerate(view.boxes.round(2).tolist())
    ]
    write_rows(table, rows)
    np.save(Path(table).with_suffix(".npy"), np.concatenate([vectors for _, vectors in samples]))
    if (first := samples[0][0]).calibrated:
        Path(cameras).write_text(
            json.dumps({view.camera: fields_of(view.calibration) for view in first.views})
        )
    return rows
