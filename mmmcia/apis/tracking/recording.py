"""A recording as one stream of shots in the order of time, from footage, a table of boxes, or both."""

import heapq
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmcia.apis.tracking.detecting import check_classes, detect
from mmmcia.apis.tracking.shots import Shot, described
from mmmcia.datasets.readers.footage import USUAL_FRAME_RATE, Footage, Frame, Stills, is_footage, open_footage
from mmmcia.datasets.readers.sources import open_table
from mmmcia.datasets.readers.table import Table
from mmmcia.structures import Scene, View, natural_key
from mmmcia.structures.detections import FrameDetector
from mmmcia.utils.blocks import batched
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike

if TYPE_CHECKING:
    from mmmcia.apis.model import Model

Sources = PathLike | Table | Sequence[PathLike] | Mapping[str, PathLike]
_SHOTS_AT_ONCE = 8
_FRAME_NAME = re.compile(
    r"(?:[^\W\d][^\d.,]*)?([0-9]{1,15})(?:[.,]0*|\.?[^\W\d]*)"
)  # 12, 12.0, frame_012.jpg


@dataclass(frozen=True, eq=False)
class Recording:
    """A camera may have footage, boxes or both."""

    footage: dict[str, Footage]
    frame_rate: float  # of the numbering, for a camera without footage
    step: int  # every so many frames are tracked
    table: Table | None = None  # of the boxes; without it, they are yet to be detected
    views: dict[str, dict[int, View]] = field(default_factory=dict)  # the table's, by camera and frame

    @classmethod
    def open(
        cls, sources: Sources, boxes: Sources | None, frame_rate: float | None, step: int, **reading: Any
    ) -> "Recording":
        """Takes the arguments of `track`. ``reading`` holds the options of `open_table`."""
        if not (step >= 1 and step % 1 == 0 and (frame_rate is None or 0 < frame_rate < np.inf)):
            raise InputError("the step must be a whole number from 1, and the frame rate a number above 0")
        listed: Any = [sources] if isinstance(sources, str | os.PathLike | Table) else sources
        if named := isinstance(listed, Mapping):
            for source in listed.values():
                if not (is_footage(source) or Path(source).is_dir()):
                    raise InputError(
                        f"{source}: only videos can be given names; a MOT file's camera is its stem"
                    )
        are_footage = {
            named or (not isinstance(source, Table) and not reading.get("pattern") and is_footage(source))
            for source in listed
        }
        if len(are_footage) != 1 or (boxes is not None and are_footage == {False}):
            raise InputError(
                "give either videos, with their boxes under --boxes if you have any, or boxes alone"
            )
        footage, rate = {}, frame_rate or USUAL_FRAME_RATE
        if are_footage == {True}:
            footage = open_footage(listed, rate)
            rate = frame_rate or next(iter(footage.values())).rate
        else:
            boxes = sources
        if boxes is None:
            return cls(footage, rate, step)
        table = _without_added(boxes if isinstance(boxes, Table) else open_table(boxes, **reading))  # type: ignore[arg-type]
        views = views_by_frame(table.scenes(), table.path)
        if strangers := [camera for camera in footage if camera not in views]:
            if len(strangers) == len(footage) or set(views) - set(footage):
                raise InputError(
                    f"{table.path}: no boxes of camera {', '.join(strangers)}; its cameras are "
                    f"{', '.join(views)}"
                )
            views |= {camera: {} for camera in strangers}
        for camera, own in views.items():
            if own and all(frame % step for frame in own):
                raise InputError(
                    f"{table.path}: a step of {step} takes frames 0, {step}, {2 * step}, …, and "
                    f"camera {camera} has none of those; leave the step out"
                )
            files = {frame: view.image for frame, view in own.items() if isinstance(view.image, Path)}
            if camera not in footage and len(files) == len(own) and any(map(Path.exists, files.values())):
                footage[camera] = Stills(files, rate)
        return cls(footage, rate, step) if table.kind == "frames" else cls(footage, rate, step, table, views)

    @property
    def cameras(self) -> list[str]:
        return list(dict.fromkeys([*self.footage, *self.views]))

    @property
    def live(self) -> bool:
        return any(own.live for own in self.footage.values())

    @property
    def count(self) -> int | None:
        """Of shots, if it is known."""
        if self.table is not None:
            return sum(frame % self.step == 0 for own in self.views.values() for frame in own)
        counts = [own.count or 0 for own in self.footage.values()]
        return sum(-(-count // self.step) for count in counts) if all(counts) else None

    def check_classes(self, classes: Collection[str]) -> None:
        if classes and self.table is not None:
            check_classes(classes, self.table.text("class") or (), str(self.table.path))

    def shots(
        self,
        detector: FrameDetector | None,
        model: "Model | None",
        embeddings: np.ndarray | None,
        min_score: float,
        classes: Collection[str],
        offsets: Mapping[str, float],
    ) -> Iterator[Shot]:
        """Described and without their images, in the order of their times plus ``offsets``.

        Args:
            detector: needed without a table.
            embeddings: one for each row of the table, in the place of the images.
            min_score, classes: which boxes are tracked.
        """
        if detector is None:
            given = heapq.merge(
                *(self._given(camera, embeddings) for camera in self.cameras),
                key=lambda shot: shot.time + offsets[shot.camera],
            )
            batches = batched((shot.filtered(min_score, classes) for shot in given), _SHOTS_AT_ONCE)
        else:
            frames = heapq.merge(
                *map(self._frames, self.footage), key=lambda pair: pair[1].time + offsets[pair[0]]
            )
            size = len(self.footage) if self.live else _SHOTS_AT_ONCE
            batches = (detect(detector, batch, min_score, classes) for batch in batched(frames, size))
        for batch in batches:
            yield from described(batch, model)

    def _frames(self, camera: str) -> Iterator[tuple[str, Frame]]:
        return (
            (camera, frame) for frame in self.footage[camera].frames(lambda number: number % self.step == 0)
        )

    def _given(self, camera: str, embeddings: np.ndarray | None) -> Iterator[Shot]:
        """The table's boxes of one camera, with their frames' times and images where there is footage."""
        views = {frame: view for frame, view in self.views[camera].items() if frame % self.step == 0}
        footage, frames = self.footage.get(camera), None
        if footage is not None and (embeddings is None or not isinstance(footage, Stills)):
            frames = footage.frames(views.__contains__)
        ahead = None
        for number, view in views.items():
            time, image, size = number / self.frame_rate, None, view.size
            if frames is not None:
                ahead = ahead if ahead and ahead.number >= number else next(frames, None)
                if ahead is None:
                    raise InputError(
                        f"camera {camera} has boxes in frame {number:,}, and its footage ends before that"
                    )
                if ahead.number > number:  # the frame is damaged
                    continue
                time, image, size = ahead.time, ahead.image, (ahead.image.shape[1], ahead.image.shape[0])
                if (view.boxes[:, :2] >= np.multiply(size, 1.05)).any():
                    raise InputError(
                        f"camera {camera}, frame {number:,}: a box lies outside the {size[0]}×{size[1]} "
                        "image; were the boxes found at another size?"
                    )
            scores = np.full(len(view), np.inf) if view.scores is None else view.scores
            classes = [""] * len(view) if view.classes is None else view.classes.tolist()
            vectors = None if embeddings is None else embeddings[view.rows]
            yield Shot(camera, number, time, view.boxes, scores, classes, size, image, vectors, view.rows)


def views_by_frame(scenes: Sequence[Scene], source: object) -> dict[str, dict[int, View]]:
    """Each camera's views by frame, both sorted.

    A scene's name is its frame's number, as ``12`` or ``frame_0012``.
    """
    views: dict[str, dict[int, View]] = {}
    names: dict[int, str] = {}
    for scene in scenes:
        if not (match := _FRAME_NAME.fullmatch(scene.name)):
            raise InputError(
                f"{source}: scene {scene.name!r} is no frame number; for tracking, scenes count frames from 0"
            )
        if names.setdefault(frame := int(match[1]), scene.name) != scene.name:
            raise InputError(f"{source}: scenes {names[frame]!r} and {scene.name!r} are both frame {frame}")
        for view in scene.views:
            views.setdefault(view.camera, {})[frame] = view
    return {camera: dict(sorted(views[camera].items())) for camera in sorted(views, key=natural_key)}


def _without_added(table: Table) -> Table:
    """An earlier result can be tracked again; the boxes that were made up for it are left out."""
    if table.typed("track_id") is None or "1" not in (added := table.text("added") or []):
        return table
    rows = [row for row, cell in enumerate(added) if cell != "1"]
    return replace(
        table,
        cells=[[column[row] for row in rows] for column in table.cells],
        lines=np.asarray(table.lines)[rows],
    )
