"""Boxes from MMDetection."""

import collections
import pickle
import types
import warnings
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmengine.device import get_device

from mmmcia.models.weights import load_whole
from mmmcia.structures import Scene, View
from mmmcia.utils.errors import InputError, import_extra
from mmmcia.utils.files import PathLike
from mmmcia.utils.images import read_image

MIN_SCORE = 0.3
_NO_OPS = (
    "MMDetection's detectors need mmcv with its compiled ops, and mmcv-lite is installed. The quickest way: "
    'micromamba create -n mmdet -c conda-forge mmdet "mmcv=2.1.0" torchvision; see docs/detectors.md'
)


def with_detections(view: View, sample: Any, min_score: float, classes: tuple[str, ...] = ()) -> View:
    """The view with a ``DetDataSample``'s boxes of at least ``min_score``; ``rows`` says which those are."""
    found = sample.pred_instances.cpu().numpy()
    boxes = np.array(found.bboxes, np.float64)
    boxes[:, 2:] = np.maximum(boxes[:, 2:] - 1, boxes[:, :2])  # MMDetection's far edges are exclusive
    labels = found.get("labels", np.zeros(len(boxes), int)).tolist()
    names = np.array([classes[label] if classes else str(label) for label in labels], str)
    view = replace(view, boxes=boxes, identities=None, subclasses=None, classes=names, scores=found.scores)
    kept = found.scores >= min_score
    kept[[index for index, _ in view.problems()]] = False  # a detector can return empty boxes
    return replace(view, rows=np.arange(len(view))).select(kept)


class Detector:
    """An MMDetection model. Its config is a program; its checkpoint is read as data."""

    def __init__(
        self, config: PathLike, checkpoint: PathLike, device: str | None = None, min_score: float = MIN_SCORE
    ) -> None:
        import_extra("mmdet", "detection")
        try:
            from mmdet import apis
        except ModuleNotFoundError as error:
            raise InputError(_NO_OPS if error.name == "mmcv._ext" else str(error)) from error
        content = _read_without_objects(checkpoint)
        with warnings.catch_warnings(record=True):  # it warns that it was given no checkpoint
            self._model = apis.init_detector(str(config), palette="random", device=device or get_device())
        weights = content.get("state_dict", content)
        load_whole(
            self._model,
            {k: v for k, v in weights.items() if not k.startswith("data_preprocessor.")},
            checkpoint,
        )
        names = content.get("meta", {}).get("dataset_meta", {})
        self.classes = tuple(names.get("classes", names.get("CLASSES", ())))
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


class _Inert:
    """Stands in for every class and function that a file names, and does nothing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    def __call__(self, *args: Any, **kwargs: Any) -> "_Inert":
        return self

    def __setstate__(self, state: Any) -> None: ...

    def __setitem__(self, key: Any, value: Any) -> None: ...


class _TensorsOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *args: torch._utils._rebuild_tensor_v2(*args[:6])
        return collections.OrderedDict if (module, name) == ("collections", "OrderedDict") else _Inert


def _read_without_objects(path: PathLike) -> dict[str, Any]:
    """MMEngine pickles its log buffers into checkpoints, so ``weights_only=True`` refuses them all.

    This reader imports and calls nothing that the file names. It builds tensors and dictionaries.
    """
    reader = types.ModuleType("tensors_only")
    reader.__dict__.update(
        Unpickler=_TensorsOnly, load=lambda file, **options: _TensorsOnly(file, **options).load()
    )
    try:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise InputError(f"{path}: a TorchScript program, not a checkpoint")
        with open(path, "rb") as file:  # noqa: PTH123
            return dict(torch.load(file, "cpu", pickle_module=reader, weights_only=False))
    except (
        zipfile.BadZipFile,
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(f"{path}: cut off, or not a checkpoint in PyTorch's zip format") from error
