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

_FARTHEST = 1e7  # pixels
_ENCODER_WEIGHT = 2.0  # the length of an embedding beside the colours, at which both vary about as much


@dataclass(frozen=True, eq=False)
class Shot:
    camera: str
    frame: int
    time: float  # on the camera's own clock
    boxes: np.ndarray  # (n, 4)
    scores: np.ndarray  # (n,) infinite for boxes without
    classes: Sequence[str]  # (n,) "" for boxes without
    size: tuple[int, int] | None = None
    image: np.ndarray | None = None
    embeddings: np.ndarray | None = None  # (n, D)
    rows: np.ndarray | None = None  # (n,) places in what the user gave

    @classmethod
    def of(cls, camera: str, frame: int, time: float, found: Any, image: np.ndarray | None = None) -> "Shot":
        """From `Detections` or a tuple of its fields, an (n, 4 to 6) array, or a ``DetDataSample``."""
        if hasattr(found, "pred_instances"):
            own = found.pred_instances.cpu().numpy()
            found = Detections.from_exclusive(own.bboxes, own.scores, own.get("labels", [""] * len(own)))
        fields = (
            isinstance(found, tuple)
            and len(found) in (1, 2, 3)
            and (np.ndim(found[0]) == 2 or not len(found[0]))
        )
        boxes, scores, classes = Detections(*found) if fields else (found, None, None)
        try:
            boxes = _numbers(boxes)
            if boxes.size == 0:
                boxes = np.zeros((0, 4))
            elif boxes.ndim != 2 or boxes.shape[1] not in (4, 5, 6):
                raise ValueError(f"their shape is {boxes.shape}")
            elif boxes.shape[1] > 4:
                boxes, scores, classes = (
                    boxes[:, :4],
                    boxes[:, 4],
                    boxes[:, 5].astype(int) if boxes.shape[1] > 5 else classes,
                )
            if len(boxes) > MAX_BOXES_IN_SCENE:
                raise ValueError(f"there are {len(boxes):,}, and the limit is {MAX_BOXES_IN_SCENE:,}")
            if not (np.abs(boxes).max(initial=0) < _FARTHEST and (boxes[:, 2:] >= boxes[:, :2]).all()):
                raise ValueError("one is inverted, or holds NaN or enormous values")
            if (
                scores is not None
                and not (scores := _numbers(scores).reshape(len(boxes))).min(initial=0) > -np.inf
            ):
                raise ValueError("a score is NaN")
            names = (
                [""] * len(boxes) if classes is None else np.array(classes, str).reshape(len(boxes)).tolist()
            )
        except (TypeError, ValueError) as error:
            raise InputError(
                f"camera {camera}, frame {frame}: boxes must be rows of x1, y1, x2, y2, and may add a "
                f"score and a class; {error}"
            ) from error
        size = None if image is None else (image.shape[1], image.shape[0])
        return cls(
            camera,
            frame,
            time,
            boxes,
            np.full(len(boxes), np.inf) if scores is None else scores,
            names,
            size,
            image,
        )

    def filtered(self, min_score: float, classes: Collection[str] | None) -> "Shot":
        """Without weaker boxes and other classes. ``rows`` then tells the places that the rest had."""
        kept = self.scores >= min_score
        if classes:
            kept &= np.array([not name or name.casefold() in classes for name in self.classes], bool)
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


def _numbers(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values, np.float64)


def described(shots: Sequence[Shot], model: "Model | None") -> list[Shot]:
    """With embeddings in the place of the images: the boxes' colours, and the model's view of them."""
    if not (pictured := [shot for shot in shots if shot.image is not None and shot.embeddings is None]):
        return [shot if shot.image is None else replace(shot, image=None) for shot in shots]
    from mmmcia.tracking.colours import describe_colours  # boxes alone need not wait for OpenCV

    parts = {
        id(shot): describe_colours(shot.image, shot.boxes) for shot in pictured if shot.image is not None
    }
    if model is not None and (
        views := [View(s.camera, s.boxes, s.image, s.size) for s in pictured if len(s.boxes)]
    ):
        vectors = next(model.embed_each([views]))
        vectors *= _ENCODER_WEIGHT / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
        for shot, own in zip(
            pictured, np.split(vectors, np.cumsum([len(s.boxes) for s in pictured])), strict=False
        ):
            parts[id(shot)] = np.hstack([parts[id(shot)], own])
    return [replace(shot, image=None, embeddings=parts.get(id(shot), shot.embeddings)) for shot in shots]


def observations(
    shots: Sequence[Shot],
    cameras: Sequence[int],
    times: Sequence[float],
    class_number: Callable[[str], int],
    width: int,
) -> Observations:
    """The shots' boxes in order, with a camera number and a time for each shot. ``width`` is D."""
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
        each[:, 0].astype(int),
        each[:, 1],
        np.concatenate([shot.boxes for shot in shots]),
        np.concatenate([shot.scores for shot in shots]),
        np.array([class_number(name) for shot in shots for name in shot.classes], int),
        embeddings,
        each[:, 2:] - 1,
        np.zeros(len(each)),
    )


class Numbering(dict[str, int]):
    """Gives each new name the next number."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]
