"""Boxes from MMDetection."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from mmmcia.datasets.readers.table import MIN_SCORE
from mmmcia.models.tensor_files import read_tensors
from mmmcia.models.weights import load_whole
from mmmcia.structures import Scene, View
from mmmcia.structures.detections import Detections
from mmmcia.utils.errors import InputError, import_extra
from mmmcia.utils.files import PathLike
from mmmcia.utils.hardware import resolve_device
from mmmcia.utils.images import read_image

_NO_OPS = (
    "MMDetection's detectors need mmcv with its compiled ops, and mmcv-lite is installed. The quickest way: "
    'micromamba create -n mmdet -c conda-forge mmdet "mmcv=2.1.0" torchvision; see docs/detectors.md'
)


def with_detections(view: View, sample: Any, min_score: float, classes: tuple[str, ...] = ()) -> View:
    """The view with a ``DetDataSample``'s boxes of at least ``min_score``; ``rows`` says which those are."""
    boxes, scores, names = Detections.from_mmdetection(sample, classes)
    view = replace(view, boxes=boxes, identities=None, subclasses=None, classes=names, scores=scores)
    kept = np.asarray(scores) >= min_score
    kept[[index for index, _ in view.problems()]] = False  # a detector can return empty boxes
    return replace(view, rows=np.arange(len(view))).select(kept)


def class_names(checkpoint: dict[str, Any]) -> tuple[str, ...]:
    """From MMDetection 3's ``dataset_meta``, or from ``CLASSES``, where version 2 kept them; else none."""
    meta = checkpoint.get("meta") or {}
    for place in (meta.get("dataset_meta") or {}, meta):
        if isinstance(names := place.get("classes", place.get("CLASSES")), str | list | tuple):
            return (names,) if isinstance(names, str) else tuple(map(str, names))  # ("car") lacks its comma
    return ()


class Detector:
    """An MMDetection model. Its config is a program; its checkpoint is read as data."""

    def __init__(
        self, config: PathLike, checkpoint: PathLike, device: str | None = None, min_score: float = MIN_SCORE
    ) -> None:
        device = str(resolve_device(device))
        import_extra("mmdet", "detection")
        try:
            from mmdet import apis
        except ModuleNotFoundError as error:
            raise InputError(_NO_OPS if error.name == "mmcv._ext" else str(error)) from error
        content = read_tensors(checkpoint)
        with warnings.catch_warnings(record=True):  # it warns that it was given no checkpoint
            self._model = apis.init_detector(str(config), palette="random", device=device)
        weights = content.get("state_dict", content)
        load_whole(
            self._model,
            {k: v for k, v in weights.items() if not k.startswith("data_preprocessor.")},
            checkpoint,
        )
        self.classes = class_names(content)
        self.min_score = min_score
        self._infer = apis.inference_detector

    def detect(self, scene: Scene) -> Scene:
        """The scene with the detector's boxes in place of its own."""
        views = []
        for view in scene.views:
            if view.image is None:
                raise InputError(f"scene {scene.name}: camera {view.camera} has no image")
            sample = self._infer(self._model, np.ascontiguousarray(read_image(view.image)[..., ::-1]))
            views.append(with_detections(view, sample, self.min_score, self.classes))
        return Scene(scene.name, tuple(views))
