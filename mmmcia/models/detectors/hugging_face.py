"""Any object detector of the transformers library. None needs compiled operators."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from mmmcia.models.precision import full_precision, reduced_precision, uses_bf16
from mmmcia.structures.detections import Detections
from mmmcia.utils.errors import InputError, import_extra
from mmmcia.utils.files import PathLike
from mmmcia.utils.hardware import resolve_device

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
_SHORTEST_SIDE = 384  # pixels; smaller frames are enlarged to it
_FROZEN_EPSILON = 1e-5  # fixed in the forward pass of transformers' frozen batch norms


class TransformersDetector:
    """A `FrameDetector` from a model's name on the Hugging Face hub, or its folder.

    Args:
        size: the shorter side of the model's input. By default it is the frame's own, but at least 384
            pixels and at most what the model was trained at. A model with a fixed input keeps that.
        min_score: weaker boxes are dropped.
    """

    def __init__(
        self,
        name: PathLike = DEFAULT_DETECTOR,
        *,
        size: int | None = None,
        min_score: float = 0.3,
        device: str | None = None,
        precision: str = "auto",
    ) -> None:
        self.size, self.min_score, self.precision = size, min_score, precision
        self.device = resolve_device(device)
        self._processor, model = _load(name)
        self._names = model.config.id2label
        self.classes = tuple(name for name in self._names.values() if name != "N/A")
        model.eval().requires_grad_(False)
        _fold_frozen_norms(model)
        if uses_bf16(precision, self.device):
            _store_bf16(model, self.device)
        self._model = model.to(self.device, memory_format=torch.channels_last)

    def __call__(self, images: Sequence[np.ndarray]) -> list[Detections]:
        if self.device.type == "cpu":  # a frame at a time is quicker than a batch, which overflows caches
            parts = (self._detect([image]) for image in images)
        else:
            parts = (self._detect(list(same)) for _, same in groupby(images, np.shape))
        return [found for part in parts for found in part]

    def input_size(self, height: int, width: int) -> dict[str, int]:
        """The ``size`` that the image processor gets for such a frame."""
        own = {name: value for name, value in dict(self._processor.size).items() if value}
        if "shortest_edge" not in own:
            return {"height": self.size, "width": self.size} if self.size else own
        side = self.size or min(max(min(height, width), _SHORTEST_SIDE), own["shortest_edge"])
        return {"shortest_edge": side, "longest_edge": max(own.get("longest_edge", 0), side * 5 // 3)}

    def _detect(self, images: list[np.ndarray]) -> list[Detections]:
        height, width = images[0].shape[:2]
        inputs = self._processor(
            images=images,
            size=self.input_size(height, width),
            input_data_format="channels_last",
            return_tensors="pt",
        ).to(self.device)
        inputs["pixel_values"] = inputs["pixel_values"].contiguous(memory_format=torch.channels_last)
        with torch.inference_mode():
            with reduced_precision(self.precision, self.device):
                outputs = self._model(**inputs)
            outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
            results = self._processor.post_process_object_detection(
                outputs, self.min_score, [(height, width)] * len(images)
            )
        return [
            Detections.from_exclusive(
                result["boxes"].cpu().numpy(),
                result["scores"].cpu().numpy(),
                [self._names[label] for label in result["labels"].tolist()],
            )
            for result in results
        ]


def _load(name: PathLike) -> tuple[Any, Any]:
    """The image processor and the model. Weights that would be left random are an error."""
    transformers = import_extra("transformers", "tracking")
    try:
        with _quiet(transformers.logging):
            model, report = transformers.AutoModelForObjectDetection.from_pretrained(
                name, output_loading_info=True
            )
            processor = transformers.AutoImageProcessor.from_pretrained(name)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"detector {name}: cannot be loaded as a transformers detection model: {cause}"
        ) from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"detector {name}: its file lacks {len(missing)} weights, such as {missing[0]}")
    return processor, model


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Keep transformers' notes out of the output, and its progress bars out of logs and pipes."""
    with ExitStack() as undo:
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled() and not sys.stderr.isatty():
            undo.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield


def _fold_frozen_norms(model: nn.Module) -> None:
    """Merge each of the backbone's frozen batch norms into the convolution before it."""
    for parent in list(model.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm).__name__.endswith("FrozenBatchNorm2d"):
                frozen: Any = norm
                statistics = frozen.running_mean, frozen.running_var, _FROZEN_EPSILON
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, *statistics, frozen.weight, frozen.bias
                )
                parent.add_module(name, nn.Identity())


def _store_bf16(model: nn.Module, device: torch.device) -> None:
    """Round weights once, not at every call. Box heads stay in fp32: bf16 would move an edge by pixels."""
    for name, module in model.named_modules():
        if isinstance(module, nn.Linear) and "bbox" in name:
            module.forward = _in_fp32(module.forward, device)  # type: ignore[method-assign]
        elif isinstance(module, nn.Linear | nn.Conv2d):
            module.bfloat16()


def _in_fp32(forward: Any, device: torch.device) -> Any:
    def run(values: torch.Tensor) -> torch.Tensor:
        with full_precision(device):
            return forward(values.float())

    return run
