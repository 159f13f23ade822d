"""Tracking inside a program's own loop."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmcia.apis.tracking.detecting import Classes, class_filter, detect, load_detector
from mmmcia.apis.tracking.geometry import Geometry
from mmmcia.apis.tracking.online import Linked, Linker
from mmmcia.apis.tracking.shots import Shot, described, min_score_of
from mmmcia.datasets.readers.footage import USUAL_FRAME_RATE, Frame
from mmmcia.structures.detections import FrameDetector
from mmmcia.tracking.config import TrackerConfig
from mmmcia.utils.errors import MAX_CAMERAS_IN_SCENE, InputError
from mmmcia.utils.images import read_image

if TYPE_CHECKING:
    from mmmcia.apis.model import Image, Model


@dataclass(frozen=True, eq=False)
class TrackedMoment:
    """For each camera, one entry for each box, in the order given or detected."""

    boxes: dict[str, np.ndarray]  #: (n, 4)
    track_ids: dict[str, np.ndarray]  #: (n,) from 0; −1 for a rejected box, or an unconfirmed track's
    confidence: dict[str, np.ndarray]  #: (n,) that the box continues this track; NaN without an id
    map_positions: dict[str, np.ndarray]  #: (n, 2); NaN without an id


class Tracker:
    """Gives each moment's boxes their ids at once, from the past alone and in bounded memory.

    The arguments are those of `track`. ``frame_rate`` is how often `update` is called, unless that is told
    the time.
    """

    def __init__(
        self,
        model: "Model | None" = None,
        *,
        detector: Any = None,
        classes: Classes = None,
        calibration: Any = None,
        rig: Any = None,
        frame_rate: float = USUAL_FRAME_RATE,
        min_score: float | None = None,
        config: TrackerConfig | None = None,
    ) -> None:
        if not 0 < frame_rate < np.inf:
            raise InputError("the frame rate must be a number above 0")
        self._model, self._detector, self._classes = model, detector, class_filter(classes)
        self._interval, self._min_score = 1 / frame_rate, min_score
        self._linker = Linker(Geometry(calibration, rig), config or TrackerConfig())
        self._detect: FrameDetector | None = None
        self._frame, self._time = 0, -np.inf

    def update(
        self,
        images: "Mapping[str, Image] | None",
        boxes: Mapping[str, Any] | None = None,
        *,
        time: float | None = None,
        embeddings: Mapping[str, Any] | None = None,
    ) -> TrackedMoment:
        """Track one moment. A camera that has no frame is left out.

        Args:
            images: for each camera's name, a file or an RGB array; or None.
            boxes: for each camera, (n, 4) inclusive x1, y1, x2, y2, with a score and a class number as
                further columns if any; `Detections`; or MMDetection's ``DetDataSample``. None runs the
                detector.
            time: in seconds, later than the last.
            embeddings: for each camera, (n, D) from any model, in the place of the images.

        Raises:
            InputError: The arguments are unusable. The tracker is then as it was.
        """
        if time is None:
            time = self._time + self._interval if self._frame else 0.0
        if not self._time < time < np.inf:
            raise InputError(f"the time must grow from call to call, but {time} follows {self._time}")
        least = min_score_of(self._min_score, detected=boxes is None)
        pixels = _pixels(images, boxes)
        if boxes is None:
            given = self._detected(pixels, float(time), least)
        else:
            given = [
                Shot.of(str(name), self._frame, float(time), own, pixels.get(name))
                for name, own in boxes.items()
            ]
            for shot in given:
                shot.check_named(self._classes)
        if embeddings is not None:
            given = [_with_embeddings(shot, embeddings) for shot in given]
        kept = [shot.filtered(least, self._classes) for shot in given]
        linked = self._linker.update(described(kept, self._model), time)
        self._frame, self._time = self._frame + 1, time
        return _moment(dict(zip(pixels if boxes is None else boxes, given, strict=True)), linked)

    def _detected(self, pixels: Mapping[str, np.ndarray], time: float, min_score: float) -> list[Shot]:
        if not pixels:
            return []
        if self._detect is None:
            self._detect = load_detector(self._detector, self._classes, min_score=min_score)
        frames = [(str(name), Frame(self._frame, time, image)) for name, image in pixels.items()]
        return detect(self._detect, frames, min_score, self._classes)


def _pixels(images: "Mapping[str, Image] | None", boxes: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
    """The images that are needed, by camera, once the two arguments are found to fit."""
    named = images if boxes is None else boxes
    if not isinstance(named, Mapping) or not (
        images is None or (isinstance(images, Mapping) and set(named) <= set(images))
    ):
        raise InputError(
            "images and boxes must be dictionaries by camera name, and each camera with boxes needs "
            "an image if any has one"
        )
    if len(named) > MAX_CAMERAS_IN_SCENE:
        raise InputError(f"{len(named)} cameras; the limit is {MAX_CAMERAS_IN_SCENE}")
    if len(set(map(str, named))) < len(named):
        raise InputError(f"cameras' names count as text, so two of {list(named)} are one")
    if images is None:
        return {}
    given = {name: images[name] for name in named}
    return {
        name: read_image(own if isinstance(own, str | os.PathLike) else np.asarray(own))
        for name, own in given.items()
    }


def _moment(given: Mapping[str, Shot], linked: Linked | None) -> TrackedMoment:
    """The results in the places of the ``given`` boxes, some of which the tracker never saw."""
    found, start = {}, 0
    if linked:
        for shot in linked.shots:
            found[shot.camera] = (
                shot.rows,
                [part[start : start + len(shot.boxes)] for part in linked.assigned],
            )
            start += len(shot.boxes)
    moment = TrackedMoment({}, {}, {}, {})
    for name, shot in given.items():
        rows, results = found.get(shot.camera, (None, None))
        if results is None or rows is not None:
            count, tracked = len(shot.boxes), results or []
            results = [np.full(count, -1), np.full(count, np.nan), np.full((count, 2), np.nan)]
            for whole, part in zip(results, tracked, strict=False):
                whole[rows] = part
        moment.boxes[name] = shot.boxes
        moment.track_ids[name], moment.confidence[name], moment.map_positions[name] = results
    return moment


def _with_embeddings(shot: Shot, embeddings: Mapping[str, Any]) -> Shot:
    if not len(shot.boxes):
        return shot
    vectors = np.asarray(
        {str(name): own for name, own in embeddings.items()}.get(shot.camera, ()), np.float32
    )
    if vectors.ndim != 2 or len(vectors) != len(shot.boxes) or not np.isfinite(vectors).all():
        raise InputError(
            f"camera {shot.camera}: {len(shot.boxes)} boxes need as many rows of finite embeddings"
        )
    return replace(shot, embeddings=vectors)
