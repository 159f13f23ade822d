"""Shared ids for the boxes of simultaneous views. PyTorch loads only where a model is used."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmcia.apis.cameras import calibrate
from mmmcia.association.solver import Geometry, Rig, Run, Solution, SolverConfig, solve_runs
from mmmcia.association.solver.boxes import Sample
from mmmcia.association.solver.config import DEFAULT_CONFIG
from mmmcia.association.solver.geometry_first import solve_geometry_first
from mmmcia.association.solver.recording import Cameras
from mmmcia.datasets.readers.calibration import Calibration
from mmmcia.datasets.readers.table import MIN_SCORE
from mmmcia.structures import Scene, View
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike
from mmmcia.utils.images import image_size, read_image
from mmmcia.utils.progress import progress

if TYPE_CHECKING:
    from mmmcia.apis.model import Image, Model


@dataclass(frozen=True, eq=False)
class Association:
    """For each camera, one entry for each box that was given, in the order given."""

    object_ids: dict[str, np.ndarray]  # int from 0; −1 for a detection that was left out
    confidence: dict[str, np.ndarray]  # the probability that the box is grouped rightly
    positions: np.ndarray | None  # with calibration, (objects, 3) centres by id; NaN where unknown
    map_positions: np.ndarray | None = None  # with calibration or a rig, (objects, 2) on the ground


def associate(
    model: "Model | None",
    images: "Mapping[str, Image] | None",
    boxes: Mapping[str, Any],
    *,
    embeddings: Mapping[str, Any] | None = None,
    calibration: Calibration | None = None,
    rig: PathLike | Geometry | None = None,
    min_score: float = MIN_SCORE,
    config: SolverConfig = DEFAULT_CONFIG,
) -> Association:
    """Give each physical object of one scene one id across all cameras.

    Args:
        model: embeds the boxes. None solves from ``embeddings``, or by geometry alone.
        images: for each camera's name, a file or an RGB array. None without a model.
        boxes: for each camera, (n, 4) inclusive x1, y1, x2, y2, or MMDetection's ``DetDataSample``.
        embeddings: for each camera, (n, D) from any model, one for each box given.
        calibration: a file or folder of it, or for each name a `Camera` or a dictionary of its fields.
        rig: a learned ``Rig``, or its file. With neither, geometry is estimated from the scene.
        min_score: detections under it are left out.
        config: the solver's settings. ``SolverConfig(match_classes=False)`` lets different classes match.
    """
    for name, other in (("images", images), ("embeddings", embeddings)):
        given = boxes if other is None else other
        if not (isinstance(boxes, Mapping) and isinstance(given, Mapping) and set(given) == set(boxes)):
            raise InputError(f"{name} and boxes must be dictionaries with the same camera names")
    cameras = list(images or boxes)
    views = [_view(str(c), None if images is None else images[c], boxes[c], min_score) for c in cameras]
    counts = [len(getattr(boxes[c], "pred_instances", view)) for c, view in zip(cameras, views, strict=True)]
    (scene,) = calibrate([Scene("1", tuple(views)).check("boxes")], calibration)
    vectors = None if embeddings is None else [_joined([embeddings[c] for c in cameras], views, counts)]
    ((_, solution),) = associate_scenes(model, [scene], rig, embeddings=vectors, config=config)

    def by_camera(values: np.ndarray, left_out: float) -> dict[str, np.ndarray]:
        result = {}
        for camera, view, count, part in zip(cameras, views, counts, scene.split(values), strict=True):
            result[camera] = np.full(count, left_out, values.dtype)
            result[camera][view.rows] = part
        return result

    return Association(
        by_camera(solution.object_ids, -1),
        by_camera(solution.confidence, 0),
        solution.positions,
        solution.map_positions,
    )


def associate_scenes(
    model: "Model | None",
    scenes: Iterable[Scene],
    geometry: PathLike | Geometry | None = None,
    *,
    embeddings: Iterable[np.ndarray] | None = None,
    cameras: Cameras = "auto",
    config: SolverConfig = DEFAULT_CONFIG,
) -> Iterator[tuple[Scene, Solution]]:
    """Each scene with its solution, in order. Memory is bounded, since scenes are pooled a window at a time.

    A calibration that the boxes contradict raises InputError. Any other camera that goes wrong is found
    afresh or set aside, with a warning that names it.

    Args:
        model: embeds the boxes. None solves from ``embeddings``, or by geometry alone.
        scenes: in the order of time. Results for a stream of unknown length wait for up to 256 scenes.
        geometry: a source of cameras, such as a ``Rig``, or a rig's file. By default the scenes' calibration.
        embeddings: for each scene, (boxes, D) from any model.
        cameras: "auto" finds the runs of scenes in which they stay put; "fixed" takes it that they always
            do; "moving" solves each scene alone, as soon as it comes.
    """
    runs = associate_runs(model, scenes, geometry, embeddings, cameras, config, isinstance(scenes, Sized))
    return (pair for run in runs for pair in zip(run.scenes, run.solutions, strict=True))


def associate_runs(
    model: "Model | None",
    scenes: Iterable[Scene],
    geometry: PathLike | Geometry | None,
    embeddings: Iterable[np.ndarray] | None,
    cameras: Cameras,
    config: SolverConfig,
    known_length: bool,
) -> Iterator[Run]:
    """`associate_scenes` by runs, each of which says what geometry it used and how its cameras agree."""
    source = geometry if geometry is None or isinstance(geometry, Geometry) else Rig.load(geometry)
    weights = None if model is None or embeddings is not None else model.solver_weights
    return map(
        _reported,
        solve_runs(_samples(model, scenes, embeddings), weights, source, cameras, config, known_length),
    )


def associate_geometry_first(
    load_model: "Callable[[], Model]",
    scenes: Sequence[Scene],
    geometry: Geometry | None,
    config: SolverConfig,
) -> list[Run] | None:
    """`associate_runs` that embeds only the scenes in doubt; None unless the boxes show fixed cameras."""

    def embed(doubtful: Sequence[Scene]) -> Iterator[np.ndarray]:
        return load_model().embed_each(map(_with_images, progress(doubtful, "Embedding scenes in doubt")))

    return solve_geometry_first(scenes, embed, geometry, config)


def _reported(run: Run) -> Run:
    problems = [camera.problem for camera in run.health if camera.problem]
    if run.contradicted and run.source == "calibration":
        advice = "The boxes contradict the calibration. Mend it, or leave it out to have the cameras learned"
        raise InputError("\n".join([*problems, advice]))
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    return run


def learn_rig(
    model: "Model | None",
    scenes: Sequence[Scene],
    embeddings: Sequence[np.ndarray] | None = None,
    config: SolverConfig = DEFAULT_CONFIG,
) -> Rig:
    """How fixed cameras relate, from evenly spaced scenes. No label is read.

    ``model`` and ``embeddings`` are as in `associate_scenes`.
    """
    some = slice(None, None, 1 + sum(map(len, scenes)) // config.fitted[1])
    samples = _samples(model, scenes[some], None if embeddings is None else embeddings[some])
    weights = None if model is None or embeddings is not None else model.solver_weights
    return Rig.from_unlabelled(progress(samples, "Learning the rig", len(scenes[some])), weights, config)


def _samples(
    model: "Model | None", scenes: Iterable[Scene], embeddings: Iterable[np.ndarray] | None
) -> Iterator[Sample]:
    """Each scene with the (boxes, D) embeddings of its boxes: the given ones, the model's, or None."""
    if embeddings is not None:
        return _paired(scenes, embeddings)
    if model is None:
        return ((scene, None) for scene in scenes)
    # Not in a thread of its own: the solver's many small steps would keep the encoder waiting for the GIL.
    scenes, ahead = tee(scenes)
    return zip(scenes, model.embed_each(map(_with_images, ahead)), strict=True)


def _paired(scenes: Iterable[Scene], embeddings: Iterable[np.ndarray]) -> Iterator[Sample]:
    rest = iter(embeddings)
    for scene in scenes:
        if (vectors := next(rest, None)) is None:
            raise InputError(f"scene {scene.name} has no embeddings; give one array for each scene")
        yield scene, vectors
    if next(rest, None) is not None:
        raise InputError("there are more arrays of embeddings than scenes")


def _with_images(scene: Scene) -> Sequence[View]:
    for view in scene.views:
        if view.image is None and len(view):
            raise InputError(
                f"scene {scene.name}: camera {view.camera} has no image for the model to read; "
                "without images, give no model"
            )
    return scene.views


def _array(values: Any, what: str) -> np.ndarray:
    """A list, an array or a tensor on any device, as float64."""
    try:
        return np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} numbers") from error


def _joined(embeddings: Sequence[Any], views: Sequence[View], counts: Sequence[int]) -> np.ndarray:
    """(boxes, D) for the boxes that were kept, from each view's embeddings of its ``counts`` boxes."""
    parts = []
    for values, view, count in zip(embeddings, views, counts, strict=True):
        vectors = _array(values, f"camera {view.camera}: embeddings must be (n, D)")
        if len(vectors) != count or (count and vectors.ndim != 2):
            raise InputError(f"camera {view.camera}: {count} boxes, but embeddings of shape {vectors.shape}")
        parts += [vectors[view.rows]] if count else []
    if len({part.shape[1] for part in parts}) > 1:
        raise InputError("the cameras' embeddings differ in width")
    return np.concatenate(parts or [np.empty((0, 1))])


def _view(camera: str, image: "Image | None", boxes: Any, min_score: float) -> View:
    view = View(camera, np.empty((0, 4)))
    if isinstance(image, str | os.PathLike):
        view = replace(view, image=Path(image), size=image_size(image))
    elif image is not None:
        pixels = read_image(np.asarray(image))
        view = replace(view, image=pixels, size=(pixels.shape[1], pixels.shape[0]))
    if hasattr(boxes, "pred_instances"):
        from mmmcia.apis.detector import with_detections

        return with_detections(view, boxes, min_score)
    corners = _array(boxes, f"camera {camera}: boxes must be (n, 4)")
    if corners.size and corners.shape[1:] != (4,):
        raise InputError(f"camera {camera}: boxes must have shape (n, 4), not {corners.shape}")
    return replace(view, boxes=corners.reshape(-1, 4), rows=np.arange(corners.size // 4))
