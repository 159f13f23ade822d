"""A shot is one camera's frame with its boxes. Detectors, users and tables all give boxes in this form."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmcia.structures import View
from mmmcia.structures.detections import Detections
from mmmcia.tracking.observations import Observations
from mmmcia.utils.errors import MAX_BOXES_IN_SCENE, InputError

if TYPE_CHECKING:
    from mmmcia.apis.model import Model

DETECTED_MIN_SCORE, GIVEN_MIN_SCORE = 0.3, 0.1  # by default, weaker boxes are ignored
_LARGEST_COORDINATE = 1e7  # pixels
_ENCODER_WEIGHT = 2.0  # the length of an embedding beside the colours, at which both vary about as much


@dataclass(frozen=True, eq=False)
class Shot:
    """n boxes; n may be 0."""

    camera: str
    frame: int
    time: float  # on the camera's own clock
    boxes: np.ndarray  # (n, 4)
    scores: np.ndarray  # (n,) infinite for boxes without
    classes: Sequence[str]  # (n,) "" for boxes without
    size: tuple[int, int] | None = None  # the image's width and height
    image: np.ndarray | None = None  # until `described` has replaced it
    embeddings: np.ndarray | None = None  # (n, D)
    rows: np.ndarray | None = None  # (n,) places in what the user gave

    @classmethod
    def of(cls, camera: str, frame: int, time: float, found: Any, image: np.ndarray | None = None) -> "Shot":
        """From `Detections` or a tuple of its fields, an (n, 4 to 6) array, or a ``DetDataSample``."""
        try:
            boxes, scores, classes = _read_boxes(found)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"camera {camera}, frame {frame}: boxes must be rows of x1, y1, x2, y2, and may add a "
                f"score and a class; {error}"
            ) from error
        size = None if image is None else (image.shape[1], image.shape[0])
        return cls(camera, frame, time, boxes, scores, classes, size, image)

    def check_named(self, classes: Collection[str]) -> None:
        """Refuse to choose by name among classes that are only numbers, which would drop every box."""
        numbered = classes and self.classes and all(map(str.isdecimal, self.classes))
        if numbered and not any(map(str.isdecimal, classes)):
            raise InputError(
                f"camera {self.camera}, frame {self.frame}: the boxes' classes are numbers, such as "
                f"{self.classes[0]}; give the number of {', '.join(sorted(classes))}"
            )

    def filtered(self, min_score: float, classes: Collection[str]) -> "Shot":
        """Without weaker boxes and other classes. No ``classes`` keep all, and a box without one stays."""
        kept = self.scores >= min_score
        if classes:
            kept &= np.array([not name or name.casefold() in classes for name in self.classes], bool)
        return self.select(kept)

    def select(self, kept: np.ndarray) -> "Shot":
        """The boxes of an (n,) mask. ``rows`` then tells the places that they had."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        return replace(
            self,
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            classes=[self.classes[row] for row in rows.tolist()],
            embeddings=None if self.embeddings is None else self.embeddings[rows],
            rows=rows if self.rows is None else self.rows[rows],
        )


def _read_boxes(found: Any) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """A `Shot`'s boxes, scores and classes. Raises a `TypeError` or `ValueError` that says what is wrong."""
    if hasattr(found, "pred_instances"):
        found = Detections.from_mmdetection(found)
    # A tuple is either the fields of `Detections`, which start with all the boxes, or the boxes themselves.
    is_fields = (
        isinstance(found, tuple) and 1 <= len(found) <= 3 and (np.ndim(found[0]) == 2 or not len(found[0]))
    )
    boxes, scores, classes = Detections(*found) if is_fields else (found, None, None)
    boxes = _numbers(boxes)
    if boxes.size == 0:
        boxes = np.zeros((0, 4))
    elif boxes.ndim != 2 or boxes.shape[1] not in (4, 5, 6):
        raise ValueError(f"their shape is {boxes.shape}")
    elif boxes.shape[1] > 4:
        classes = boxes[:, 5].astype(int) if boxes.shape[1] > 5 else classes
        boxes, scores = boxes[:, :4], boxes[:, 4]
    if (count := len(boxes)) > MAX_BOXES_IN_SCENE:
        raise ValueError(f"there are {count:,}, and the limit is {MAX_BOXES_IN_SCENE:,}")
    if not (np.abs(boxes).max(initial=0) < _LARGEST_COORDINATE and (boxes[:, 2:] >= boxes[:, :2]).all()):
        raise ValueError("one is inverted, or holds NaN or enormous values")
    scores = np.full(count, np.inf) if scores is None else _numbers(scores).reshape(count)
    if not scores.min(initial=0) > -np.inf:
        raise ValueError("a score is NaN")
    return boxes, scores, [""] * count if classes is None else np.array(classes, str).reshape(count).tolist()


def _numbers(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values, np.float64)


def described(shots: Sequence[Shot], model: "Model | None") -> list[Shot]:
    """With embeddings in the place of the images: the boxes' colours, and the model's view of them."""
    pictured = [shot for shot in shots if shot.image is not None and shot.embeddings is None]
    features = dict(zip(pictured, _features(pictured, model), strict=True)) if pictured else {}
    return [
        shot
        if shot.image is None
        else replace(shot, image=None, embeddings=features.get(shot, shot.embeddings))
        for shot in shots
    ]


def _features(shots: Sequence[Shot], model: "Model | None") -> list[np.ndarray]:
    """(n, D) for each of the shots, which all have images."""
    from mmmcia.tracking.colours import describe_colours  # boxes alone need not wait for OpenCV

    colours = [describe_colours(np.asarray(shot.image), shot.boxes) for shot in shots]
    if model is None:
        return colours
    vectors = next(model.embed_each([[View(s.camera, s.boxes, s.image, s.size) for s in shots]]))
    vectors *= _ENCODER_WEIGHT / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
    ends = np.cumsum([len(shot.boxes) for shot in shots])
    return [np.hstack(pair) for pair in zip(colours, np.split(vectors, ends[:-1]), strict=True)]


def embedding_width(shots: Sequence[Shot]) -> int:
    """D, or 0 if no shot has embeddings."""
    return max((shot.embeddings.shape[1] for shot in shots if shot.embeddings is not None), default=0)


def observations(
    shots: Sequence[Shot],
    cameras: Sequence[int],
    times: Sequence[float],
    class_number: Callable[[str], int],
    width: int,
) -> Observations:
    """The shots' boxes in order, with a camera number and a time for each shot.

    ``width`` is D. A shot without embeddings gets rows of NaN.
    """
    counts = [len(shot.boxes) for shot in shots]
    facts = [
        (camera, time, *(shot.size or (np.nan, np.nan)))
        for shot, camera, time in zip(shots, cameras, times, strict=True)
    ]
    each = np.array(facts).repeat(counts, axis=0)
    embeddings = np.zeros((len(each), 0), np.float32)
    if width:
        blank = np.full((max(counts), width), np.nan)
        embeddings = np.concatenate(
            [blank[: len(s.boxes)] if s.embeddings is None else s.embeddings for s in shots], dtype=np.float32
        )
    return Observations(
        camera=each[:, 0].astype(int),
        time=each[:, 1],
        boxes=np.concatenate([shot.boxes for shot in shots]),
        scores=np.concatenate([shot.scores for shot in shots]),
        classes=np.array([class_number(name) for shot in shots for name in shot.classes], int),
        embeddings=embeddings,
        limits=each[:, 2:] - 1,
        hidden=np.zeros(len(each)),
    )


def min_score_of(given: float | None, detected: bool) -> float:
    """The user's least score, or else the default for a detector's boxes or for given ones."""
    if given is None:
        return DETECTED_MIN_SCORE if detected else GIVEN_MIN_SCORE
    if np.isnan(given):
        raise InputError(f"the least score must be a number, not {given}")
    return given


class Numbering(dict[str, int]):
    """Gives each new name the next number."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]
