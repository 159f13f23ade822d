"""Shared ids for the boxes of simultaneous views."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmmcia.apis.detector import MIN_SCORE, with_detections
from mmmcia.apis.model import Image, Model, as_image
from mmmcia.association.solver import Geometry, Rig, Solution, solve_scene
from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.datasets.readers.table import with_calibration
from mmmcia.structures import Camera, Scene, View
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike
from mmmcia.utils.images import image_size, read_image
from mmmcia.utils.progress import progress

_RIG_BOXES = 10_000  # a rig keeps no more


@dataclass(frozen=True, eq=False)
class Association:
    """For each camera, one entry for each box that was given, in the order given."""

    object_ids: dict[str, np.ndarray]  # int from 0; −1 for a detection that was left out
    confidence: dict[str, np.ndarray]  # the probability that the box is grouped rightly
    positions: np.ndarray | None  # with calibration, (objects, 3) by id; NaN where unknown


def associate(
    model: Model,
    images: Mapping[str, Image],
    boxes: Mapping[str, Any],
    *,
    calibration: PathLike | Mapping[str, Camera] | None = None,
    rig: Geometry | None = None,
    min_score: float = MIN_SCORE,
) -> Association:
    """Give each physical object of one scene one id across all cameras.

    Args:
        images: for each camera's name, a file or an RGB array.
        boxes: for each camera, (n, 4) inclusive x1, y1, x2, y2, or MMDetection's ``DetDataSample``.
        calibration: a file or folder of it, or a `Camera` for each name.
        rig: a learned ``Rig``. With neither, geometry is estimated from the scene.
        min_score: detections under it are left out.
    """
    if not (isinstance(images, Mapping) and isinstance(boxes, Mapping) and set(images) == set(boxes)):
        raise InputError("images and boxes must be dictionaries with the same camera names")
    views = [_view(str(camera), images[camera], boxes[camera], min_score) for camera in images]
    if calibration is not None and not isinstance(calibration, Mapping):
        calibration = read_calibration(calibration, [view.camera for view in views])
    (scene,) = with_calibration([Scene("1", tuple(views)).check("boxes")], calibration)
    ((_, solution),) = associate_scenes(model, [scene], rig)

    def by_camera(values: np.ndarray, left_out: float) -> dict[str, np.ndarray]:
        result = {}
        for camera, view, part in zip(images, views, scene.split(values), strict=True):
            given = getattr(boxes[camera], "pred_instances", view)
            result[camera] = np.full(len(given), left_out, values.dtype)
            result[camera][view.rows] = part
        return result

    return Association(
        by_camera(solution.object_ids, -1), by_camera(solution.confidence, 0), solution.positions
    )


def associate_scenes(
    model: Model, scenes: Iterable[Scene], geometry: Geometry | None = None
) -> Iterator[tuple[Scene, Solution]]:
    """Each scene with its solution, as a stream: a few scenes are in memory at a time."""
    # Not in a thread of its own: the solver's many small steps would keep the encoder waiting for the GIL.
    for scene, embeddings in _embed_scenes(model, scenes):
        yield scene, solve_scene(scene, embeddings, model.solver_weights, geometry)


def learn_rig(model: Model, scenes: Sequence[Scene]) -> Rig:
    """How fixed cameras relate, from evenly spaced scenes. No label is read."""
    return Rig.from_unlabelled(_rig_sample(model, scenes), model.solver_weights)


def associate_fixed(model: Model, scenes: Sequence[Scene]) -> Iterator[tuple[Scene, Solution]]:
    """`associate_scenes` with the rig that `learn_rig` gives for the same scenes, each embedded once."""
    known = dict(_rig_sample(model, scenes))
    rig = Rig.from_unlabelled(known.items(), model.solver_weights)
    rest = model.embed_each(scene.views for scene in scenes if scene not in known)
    embeddings = (known[scene] if scene in known else next(rest) for scene in scenes)
    return (
        (s, solve_scene(s, e, model.solver_weights, rig)) for s, e in zip(scenes, embeddings, strict=True)
    )


def _rig_sample(model: Model, scenes: Sequence[Scene]) -> Iterable[tuple[Scene, np.ndarray]]:
    some = scenes[:: 1 + sum(map(len, scenes)) // _RIG_BOXES]
    return progress(_embed_scenes(model, some), "Learning the rig", len(some))


def _embed_scenes(model: Model, scenes: Iterable[Scene]) -> Iterator[tuple[Scene, np.ndarray]]:
    """Each scene with the (boxes, D) embeddings of its boxes."""
    scenes, ahead = tee(scenes)
    return zip(scenes, model.embed_each(scene.views for scene in ahead), strict=True)


def _view(camera: str, image: Image, boxes: Any, min_score: float) -> View:
    source = as_image(image)
    if isinstance(source, Path):
        size = image_size(source)
    else:
        source = read_image(source)
        size = source.shape[1], source.shape[0]
    view = View(camera, np.empty((0, 4)), source, size)
    if hasattr(boxes, "pred_instances"):
        return with_detections(view, boxes, min_score)
    try:
        corners = np.asarray(boxes.detach().cpu() if isinstance(boxes, torch.Tensor) else boxes).astype(
            np.float64
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"camera {camera}: boxes must be (n, 4) numbers") from error
    if corners.size and corners.shape[1:] != (4,):
        raise InputError(f"camera {camera}: boxes must have shape (n, 4), not {corners.shape}")
    return replace(view, boxes=corners.reshape(-1, 4), rows=np.arange(corners.size // 4))
