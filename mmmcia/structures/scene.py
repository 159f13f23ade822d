"""A scene: what several cameras saw at one moment."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mmmcia.structures.camera import Camera
from mmmcia.utils.errors import MAX_BOXES_IN_SCENE, MAX_CAMERAS_IN_SCENE, InputError

_COLUMNS = ("identities", "classes", "subclasses", "scores", "rows")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """A sort key under which camera 2 comes before camera 10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def box_centres(boxes: np.ndarray) -> np.ndarray:
    """(n, 4) corners to (n, 2) centres."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


@dataclass(frozen=True, eq=False)
class View:
    """One camera's image and its n boxes; n may be 0. The optional columns have one entry a box."""

    camera: str
    boxes: np.ndarray  #: (n, 4) float64 x1, y1, x2, y2: inclusive corners, which may reach outside the image
    image: Path | np.ndarray | None = None  #: a file, or RGB pixels
    size: tuple[int, int] | None = None  #: width and height, where known
    calibration: Camera | None = None
    identities: np.ndarray | None = None  #: str, shared within the scene; "" is unlabelled
    classes: np.ndarray | None = None  #: str; look-alikes share one
    subclasses: np.ndarray | None = None  #: str; identical copies share one
    scores: np.ndarray | None = None  #: float, a detector's confidence
    rows: np.ndarray | None = None  #: int, the box's place in the user's table, from 0

    def __post_init__(self) -> None:
        stated = self.calibration and self.calibration.size
        if stated and self.size and tuple(stated) != tuple(self.size):
            raise InputError(
                f"camera {self.camera}: the calibration is for images of {stated[0]}×{stated[1]}, and the "
                f"image is {self.size[0]}×{self.size[1]}; scale the calibration if the images were resized"
            )

    def __len__(self) -> int:
        return len(self.boxes)

    def select(self, index: np.ndarray) -> "View":
        """The same view with only the boxes that ``index`` picks, in its order."""
        columns = {name: getattr(self, name)[index] for name in _COLUMNS if getattr(self, name) is not None}
        return replace(self, boxes=self.boxes[index], **columns)

    def problems(self) -> list[tuple[int, str]]:
        """Each box that cannot be used, as (index, cause)."""
        start, end = self.boxes[:, :2], self.boxes[:, 2:]
        faults = {
            "the box holds NaN or infinite values": ~np.isfinite(self.boxes).all(axis=1),
            "the box is inverted; the order is x1, y1, x2, y2": (end < start).any(axis=1),
            "the box is empty": (end == start).all(axis=1),
            "the box lies outside the image": ((end < 0) | (start >= (self.size or np.inf))).any(axis=1),
        }
        found = [(int(index), cause) for cause, bad in faults.items() for index in bad.nonzero()[0]]
        seen: set[str] = set()
        for index, identity in enumerate([] if self.identities is None else self.identities.tolist()):
            if identity in seen and identity:
                found.append((index, f"identity {identity!r} appears twice in one view"))
            seen.add(identity)
        return sorted(found)


@dataclass(frozen=True, eq=False)
class Scene:
    """Simultaneous views, one for each camera.

    An array "for the scene's boxes", such as embeddings or object ids, runs through the views in order.
    """

    name: str
    views: tuple[View, ...]  #: of different cameras

    def __post_init__(self) -> None:
        for count, limit, what in (
            (len(self.views), MAX_CAMERAS_IN_SCENE, "cameras"),
            (len(self), MAX_BOXES_IN_SCENE, "boxes"),
        ):
            if count > limit:
                raise InputError(f"scene {self.name!r} has {count:,} {what}; the limit is {limit:,}")
        if len({view.camera for view in self.views}) < len(self.views):
            raise InputError(f"scene {self.name!r} has two views from one camera")

    def __len__(self) -> int:
        """The number of boxes."""
        return sum(map(len, self.views))

    @cached_property
    def offsets(self) -> np.ndarray:
        """View v holds the boxes from ``offsets[v]`` up to ``offsets[v + 1]``."""
        return np.cumsum([0, *map(len, self.views)])

    @cached_property
    def view_of_box(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.views)), np.diff(self.offsets))

    @property
    def rows(self) -> np.ndarray:
        """(boxes,) each box's place in the user's table, for a scene that was read from one."""
        return np.concatenate([np.empty(0, int), *(np.asarray(view.rows, int) for view in self.views)])

    @property
    def calibrated(self) -> bool:
        return all(view.calibration is not None for view in self.views)

    @property
    def labelled(self) -> bool:
        """Whether any box has an identity."""
        return any(view.identities is not None and any(view.identities) for view in self.views)

    def checked_embeddings(self, embeddings: np.ndarray) -> np.ndarray:
        """As (boxes, D) float64. Raises for another shape, and for values that are not finite."""
        vectors = np.asarray(embeddings, np.float64)
        if vectors.ndim != 2 or len(vectors) != len(self):
            raise InputError(f"scene {self.name}: {len(self)} boxes, but embeddings of shape {vectors.shape}")
        for index in np.flatnonzero(~np.isfinite(vectors).all(axis=1)):
            raise InputError(
                f"scene {self.name}, box {index + 1}: the embedding holds NaN or infinite values"
            )
        return vectors

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut an array for the scene's boxes into one for each view."""
        return np.split(values, self.offsets[1:-1])

    def text(self, column: str = "identities") -> np.ndarray:
        """A text column of the views for the scene's boxes, with "" where a view lacks it."""
        columns = [getattr(view, column) for view in self.views]
        parts = [np.full(len(v), "") if c is None else c for v, c in zip(self.views, columns, strict=True)]
        return np.concatenate([np.empty(0, str), *parts])

    def codes(self, column: str = "identities") -> np.ndarray:
        """`text` as integers. A box without a value equals no other."""
        values = self.text(column)
        names, codes = np.unique(values, return_inverse=True)
        blank = values == ""
        codes[blank] = len(names) + np.arange(blank.sum())
        return codes

    def tally(self, codes: np.ndarray) -> np.ndarray:
        """(codes, views): how many of each view's boxes have each of the `codes`."""
        shape = codes.max(initial=0) + 1, len(self.views)
        return np.bincount(codes * shape[1] + self.view_of_box, minlength=shape[0] * shape[1]).reshape(shape)

    def check(self, source: object) -> "Scene":
        """Return the scene, or raise for its first unusable box. ``source`` names the file."""
        for view in self.views:
            for index, cause in view.problems():
                box = f"box {index + 1}" if view.identities is None else f"id {view.identities[index]}"
                raise InputError(f"{source}: scene {self.name}, camera {view.camera}, {box}: {cause}")
        return self
