"""Whatever a user names as a detector, as a `FrameDetector`."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmmcia.apis.tracking.shots import Shot
from mmmcia.datasets.readers.footage import Frame
from mmmcia.structures import Scene, View
from mmmcia.structures.detections import Detections, FrameDetector
from mmmcia.utils.errors import InputError

Classes = str | int | Iterable[str | int] | None


def class_filter(classes: Classes) -> frozenset[str]:
    """Names or numbers, which may be typed as ``Person,car``. None and nothing keep every class."""
    given = [classes] if isinstance(classes, str | int) else classes or ()
    return frozenset(
        name.strip().casefold() for text in given for name in str(text).split(",") if name.strip()
    )


def check_classes(wanted: Collection[str], present: Iterable[str], source: str) -> None:
    """Refuse a ``wanted`` class that is not ``present``, unless the source names no class at all."""
    names = sorted(set(present) - {""})
    if names and (unknown := set(wanted) - {name.casefold() for name in names}):
        raise InputError(
            f"{source} has no class {', '.join(sorted(unknown))}; choose from {', '.join(names)}"
        )


def load_detector(detector: Any, classes: Collection[str], **options: Any) -> FrameDetector:
    """From a callable, MMDetection's `Detector`, or a transformers model's name, which gets the ``options``.

    None is the default model.
    """
    if detector is None or isinstance(detector, str | os.PathLike):
        from mmmcia.models.detectors.hugging_face import DEFAULT_DETECTOR, TransformersDetector

        detector = TransformersDetector(detector or DEFAULT_DETECTOR, **options)
    check_classes(classes, getattr(detector, "classes", ()), "the detector")
    if callable(detector):
        return detector
    if not hasattr(detector, "detect"):
        raise InputError(
            f"a detector is a model's name, a Detector or a callable, not {type(detector).__name__}"
        )

    def through_scenes(images: Sequence[np.ndarray]) -> list[Detections]:
        scene = Scene(
            "frames", tuple(View(str(n), np.zeros((0, 4)), image) for n, image in enumerate(images))
        )
        return [Detections(view.boxes, view.scores, view.classes) for view in detector.detect(scene).views]

    return through_scenes


def detect(
    detector: FrameDetector, frames: Sequence[tuple[str, Frame]], min_score: float, classes: Collection[str]
) -> list[Shot]:
    """A shot for each camera's frame, without empty, weaker and unwanted boxes.

    It is rounded as a table will store it, so that reusing that changes nothing.
    """
    results = list(detector([frame.image for _, frame in frames]))
    if len(results) != len(frames):
        raise InputError(
            f"the detector gave {len(results)} results for {len(frames)} frames; it takes a list of them"
        )
    shots = []
    for (camera, (number, time, image)), found in zip(frames, results, strict=True):
        shot = Shot.of(camera, number, time, found, image)
        shot.check_named(classes)
        boxes = shot.boxes.round(2)
        usable = ((boxes[:, 2:] > np.maximum(boxes[:, :2], 0)) & (boxes[:, :2] < shot.size)).all(axis=1)
        shot = replace(shot, boxes=boxes, scores=shot.scores.round(5)).select(usable)
        shots.append(replace(shot.filtered(min_score, classes), rows=None))
    return shots
