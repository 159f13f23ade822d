"""Tracking inside a program's own loop."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmcia.apis.track import DETECTED_MIN_SCORE, GIVEN_MIN_SCORE
from mmmcia.apis.tracking.detecting import class_filter, detect, load_detector
from mmmcia.apis.tracking.geometry import Geometry
from mmmcia.apis.tracking.linking import Linker
from mmmcia.apis.tracking.shots import Shot, described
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

    boxes: dict[str, np.ndarray]  # (n, 4)
    track_ids: dict[
        str, np.ndarray
    ]  # int from 0; −1 for a box that is rejected, or whose track is not yet confirmed
    confidence: dict[
        str, np.ndarray
    ]  # that the box continues this track rather than another; NaN without an id
    map_positions: dict[str, np.ndarray]  # (n, 2); NaN without an id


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
        classes: str | Iterable[str] | None = None,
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
        """
        if time is None:
            time = self._time + self._interval if self._frame else 0.0
        if not self._time < time < np.inf:
            raise InputError(f"the time must grow from call to call, but {time} follows {self._time}")
        given = self._shots(images, boxes, float(time))
        if embeddings is not None:
            given = [_with_embeddings(shot, embeddings) for shot in given]
        least = (
            self._min_score
            if self._min_score is not None
            else DETECTED_MIN_SCORE
            if boxes is None
            else GIVEN_MIN_SCORE
        )
        kept = [shot.filtered(least, self._classes) for shot in given]
        if boxes is None:
            given = kept = [replace(shot, rows=None) for shot in kept]
        result = self._linker.update(described(kept, self._model), time)
        self._frame, self._time = self._frame + 1, time

        found, start = {}, 0
        for shot in result[0] if result else ():
            found[shot.camera] = shot.rows, [part[start : start + len(shot.boxes)] for part in result[2]]  # type: ignore[index]
            start += len(shot.boxes)
        moment = TrackedMoment({}, {}, {}, {})
        for name, shot in zip(boxes or images or (), given, strict=True):
            rows, parts = found.get(
                shot.camera, (np.zeros(0, int), [np.zeros(0, int), np.zeros(0), np.zeros((0, 2))])
            )
            if rows is not None:
                count, values = len(shot.boxes), parts
                parts = [np.full(count, -1), np.full(count, np.nan), np.full((count, 2), np.nan)]
                for whole, part in zip(parts, values, strict=True):
                    whole[rows] = part
            moment.boxes[name] = shot.boxes
            moment.track_ids[name], moment.confidence[name], moment.map_positions[name] = parts
        return moment

    def _shots(
        self, images: "Mapping[str, Image] | None", boxes: Mapping[str, Any] | None, time: float
    ) -> list[Shot]:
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
        pixels = (
            {}
            if images is None
            else {
                name: read_image(
                    own if isinstance(own := images[name], str | os.PathLike) else np.asarray(own)
                )
                for name in named
            }
        )
        if boxes is not None:
            return [
                Shot.of(str(name), self._frame, time, own, pixels.get(name)) for name, own in boxes.items()
            ]
        self._detect = self._detect or load_detector(
            self._detector, self._classes, min_score=self._min_score or DETECTED_MIN_SCORE
        )
        return detect(
            self._detect, [(str(name), Frame(self._frame, time, image)) for name, image in pixels.items()]
        )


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
