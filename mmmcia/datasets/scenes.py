"""Scenes for association: MessyTable, WILDTRACK and MultiviewX, or a user's table."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmmcia.association.protocol import check_scorable
from mmmcia.datasets.base import PatchDataset
from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.datasets.readers.messytable import read_difficulty, read_messytable
from mmmcia.datasets.readers.splits import scenes_of_split
from mmmcia.datasets.readers.table import read_table, with_calibration
from mmmcia.datasets.readers.wildtrack import read_wildtrack
from mmmcia.registry import DATASETS
from mmmcia.structures import Scene, View, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import image_size

_TENTHS = {"train": (0, 8), "val": (8, 9), "test": (9, 10), "all": (0, 10)}


def _read(layout: str, root: Path, split: str) -> list[Scene]:
    if layout == "messytable":
        return read_messytable(root / "labels" / f"{split}.json")
    if layout == "table":
        return scenes_of_split(read_table(root), split)
    if layout != "wildtrack":
        raise InputError(f"unknown layout {layout!r}; choose from messytable, wildtrack, table")
    if split not in _TENTHS:
        raise InputError(f"unknown split {split!r}; choose from {', '.join(_TENTHS)}")
    scenes = read_wildtrack(root)
    start, stop = (len(scenes) * tenths // 10 for tenths in _TENTHS[split])
    return scenes[start:stop]


@DATASETS.register_module()
class SceneDataset(PatchDataset):
    """A test group is a scene. Crops are numbered through all scenes, views and boxes in order.

    Args:
        data_root: the data set's folder, or the table's file.
        layout: ``messytable``, ``table``, or ``wildtrack``, whose frames split 80/10/10 in time order.
        calibration: a file or folder of it, which replaces the data set's own.
        limit: use only the first so many scenes.
    """

    def __init__(
        self,
        data_root: str,
        split: str,
        layout: str = "messytable",
        patch: dict[str, Any] | None = None,
        augment: Sequence[dict[str, Any]] = (),
        calibration: str | None = None,
        limit: int | None = None,
    ) -> None:
        super().__init__(patch, augment)
        self.source = f"{data_root} ({split})"
        scenes = _read(layout, Path(data_root), split)[:limit]
        if not scenes:
            raise InputError(f"{self.source}: no scenes")
        cameras = sorted({view.camera for scene in scenes for view in scene.views}, key=natural_key)
        if calibration:
            scenes = with_calibration(scenes, read_calibration(calibration, cameras))
        difficulty = read_difficulty(Path(data_root, "labels", f"{split}.json"))
        self.metainfo = {"cameras": cameras, "difficulty": difficulty}
        # One buffer, because reading a Python object writes its reference count, and a forked
        # worker would slowly copy all of them.
        packed = [pickle.dumps(scene) for scene in scenes]
        self._buffer = b"".join(packed)
        self._bounds = np.cumsum([0, *map(len, packed)])
        self.offsets = np.cumsum([0, *map(len, scenes)])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def scene(self, index: int) -> Scene:
        return pickle.loads(self._buffer[self._bounds[index] : self._bounds[index + 1]])

    def scenes(self) -> Iterator[Scene]:
        return map(self.scene, range(len(self)))

    def group(self, index: int) -> tuple[Sequence[View], dict[str, Any]]:
        """The scene takes its sizes from its images, since label files only assume them."""
        scene = self.scene(index)
        views = [
            replace(v, size=image_size(v.image)) if len(v) and isinstance(v.image, Path) else v
            for v in scene.views
        ]
        scene = Scene(scene.name, tuple(views)).check(self.source)
        return scene.views, {"scene": scene}

    def views(self, crops: np.ndarray) -> Sequence[View]:
        views = []
        for index, run in _runs(crops, self.offsets):
            scene = self.scene(index)
            views += [scene.views[view].select(boxes) for view, boxes in _runs(run, scene.offsets)]
        return views

    def check_labels(self, scored: bool) -> None:
        try:
            check_scorable(self.scenes())
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from error


def _runs(numbers: np.ndarray, offsets: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each run of numbers that lie between the same two offsets: which, and the numbers from there."""
    owners = offsets.searchsorted(numbers, "right") - 1
    for run in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(owners)) + 1):
        yield int(owners[run[0]]), numbers[run] - offsets[owners[run[0]]]
