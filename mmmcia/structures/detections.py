"""What a detector finds in one frame."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np


class Detections(NamedTuple):
    """n boxes; n may be 0."""

    boxes: np.ndarray  # (n, 4) x1, y1, x2, y2: inclusive corners, in pixels
    scores: np.ndarray | None = None  # (n,) from 0 to 1; None for boxes that are certain
    classes: np.ndarray | None = None  # (n,) str

    @classmethod
    def from_exclusive(cls, boxes: np.ndarray, scores: np.ndarray, classes: Sequence[str]) -> "Detections":
        """From corners whose far edges lie one pixel outside the object, as most detectors give them."""
        corners = np.array(boxes, np.float64).reshape(-1, 4)
        corners[:, 2:] = np.maximum(corners[:, 2:] - 1, corners[:, :2])
        return cls(corners, np.asarray(scores, np.float64), np.array(classes, str))

    @classmethod
    def from_mmdetection(cls, sample: Any, names: Sequence[str] = ()) -> "Detections":
        """From a ``DetDataSample``. A class that ``names`` does not reach is named by its number."""
        found = sample.pred_instances.cpu().numpy()
        labels = found.labels.tolist() if "labels" in found else None
        classes = (
            [""] * len(found) if labels is None else [names[n] if n < len(names) else str(n) for n in labels]
        )
        return cls.from_exclusive(found.bboxes, found.scores, classes)


class FrameDetector(Protocol):
    """Any callable of this form is a detector."""

    def __call__(self, images: Sequence[np.ndarray], /) -> Sequence[Any]:
        """For each uint8 RGB (H, W, 3) frame, `Detections` or a plain tuple of its fields."""
