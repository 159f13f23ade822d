"""The boxes of a recording as flat arrays, and the pairs of them that the tracker compares."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

_PAIRS_AT_ONCE = 200_000
_BORDER = 0.006  # of the image's side; an edge this near the image's was probably clipped
_SIDES = np.array([[0], [1]])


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
    return (np.abs(boxes.reshape(-1, 2, 2) / extents[:, None] - _SIDES) <= _BORDER).reshape(-1, 4)


def starts_of(values: np.ndarray) -> np.ndarray:
    """(n,) whether each value differs from the one before it. The first does."""
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed


def pairs_in_ranges(low: np.ndarray, high: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every (i, j) with ``low[i] <= j < high[i]``, in blocks of bounded size; at least one block."""
    counts = np.maximum(high - low, 0)
    ends, start = counts.cumsum(), 0
    while True:
        done = ends[start - 1] if start else 0
        stop = max(int(ends.searchsorted(done + _PAIRS_AT_ONCE, "right")), min(start + 1, len(ends)))
        own = counts[start:stop]
        rows, shifts = (
            np.arange(start, stop).repeat(own),
            (low[start:stop] - ends[start:stop] + own).repeat(own),
        )
        yield rows, np.arange(done, done + len(rows)) + shifts
        if (start := stop) == len(ends):
            return


def sum_by(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count, …) sums of the (n, …) ``values`` that share a label."""
    flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
    sums = [np.bincount(labels, column, count) for column in flat.T]
    return np.array(sums, float).T.reshape(count, *values.shape[1:])


def renumber(labels: np.ndarray) -> np.ndarray:
    """The same groups, numbered from 0 without holes."""
    return np.unique(labels, return_inverse=True)[1]


class Chains:
    """Boxes grouped by ``labels`` (from 0, without holes), each group in the order of ``time``."""

    def __init__(self, labels: np.ndarray, time: np.ndarray) -> None:
        self.labels, self.order = labels, np.lexsort((time, labels))
        self.place = np.empty_like(self.order)  # the inverse of `order`
        self.place[self.order] = np.arange(len(labels))
        counts = np.bincount(labels)
        self._last = np.cumsum(counts) - 1
        self._first = self._last - counts + 1
        self.first, self.last = self.order[self._first], self.order[self._last]  # each group's end boxes

    def moved(self, boxes: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """The boxes so many steps along their groups, stopping at the ends."""
        groups = self.labels[boxes]
        return self.order[np.clip(self.place[boxes] + steps, self._first[groups], self._last[groups])]
