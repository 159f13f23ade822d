"""The boxes of a recording as flat arrays."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from mmmcia.utils.groups import starts_of

_BORDER = 0.006  # of the image's side; an edge this near the image's was probably clipped
_NEAR_AND_FAR = np.array([[0], [1]])  # an image's corners, as shares of its extent


@dataclass(frozen=True, eq=False)
class Observations:
    """N boxes. The tracker's functions expect them sorted by camera and then by time."""

    camera: np.ndarray  # (N,) int, from 0
    time: np.ndarray  # (N,) seconds on the camera's own clock
    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2
    scores: np.ndarray  # (N,) a detector's, or infinite for a box that is certain
    classes: np.ndarray  # (N,) int; boxes of different classes never share a track
    embeddings: np.ndarray  # (N, D) float32; D is 0 without images, and a row is NaN where none was made
    limits: np.ndarray  # (N, 2) the last column and row of the box's image, or NaN
    hidden: np.ndarray  # (N,) the share that nearer boxes cover; `screening.screen` fills it in

    def __len__(self) -> int:
        return len(self.camera)

    def select(self, index: np.ndarray | slice) -> "Observations":
        return Observations(*[getattr(self, name)[index] for name in self.__dataclass_fields__])

    @classmethod
    def concatenate(cls, parts: list["Observations"]) -> "Observations":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @cached_property
    def spans(self) -> list[slice]:
        """Each camera's boxes."""
        ends = np.cumsum([0, *np.bincount(self.camera)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def frame(self) -> np.ndarray:
        """(N,) numbers the images that have boxes, from 0, through all cameras."""
        return np.cumsum(starts_of(self.camera) | starts_of(self.time)) - 1

    @cached_property
    def intervals(self) -> np.ndarray:
        """(C,) the usual time between a camera's frames; a second for a camera with under two."""
        steps = [np.diff(np.unique(self.time[span])) for span in self.spans]
        return np.array([np.median(step) if len(step) else 1.0 for step in steps])

    @cached_property
    def tick(self) -> float:
        """The step of the common clock: the quickest camera's interval."""
        return float(self.intervals.min())

    @cached_property
    def sides(self) -> np.ndarray:
        """(N, 2) widths and heights."""
        return self.boxes[:, 2:] - self.boxes[:, :2] + 1

    @cached_property
    def size(self) -> np.ndarray:
        """(N,) √(width·height), the unit of every distance in an image."""
        return np.sqrt(self.sides[:, 0] * self.sides[:, 1])

    @cached_property
    def extents(self) -> np.ndarray:
        """(C, 2) each camera's last column and row. Without images, the farthest that its boxes reach."""
        known = np.where(np.isnan(self.limits), self.boxes[:, 2:], self.limits)
        return np.array([known[span].max(axis=0, initial=1) for span in self.spans]).reshape(-1, 2)

    @cached_property
    def clipped(self) -> np.ndarray:
        """(N, 4) whether each edge lies on the image's border."""
        return on_border(self.boxes, self.extents[self.camera])


def on_border(boxes: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """(n, 4) whether each edge lies on the border of an image whose last column and row are ``extents``."""
    return (np.abs(boxes.reshape(-1, 2, 2) / extents[:, None] - _NEAR_AND_FAR) <= _BORDER).reshape(-1, 4)
