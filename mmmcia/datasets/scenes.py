"""Scenes for association: MessyTable, WILDTRACK and MultiviewX, or a user's table."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmmcia.association.protocol import check_scorable
from mmmcia.datasets.base import PatchDataset
from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.datasets.readers.messytable import read_difficulty, read_messytable
from mmmcia.datasets.readers.sources import open_table
from mmmcia.datasets.readers.splits import scenes_of_split
from mmmcia.datasets.readers.table import with_calibration
from mmmcia.datasets.readers.wildtrack import read_wildtrack
from mmmcia.registry import DATASETS
from mmmcia.structures import Scene, View, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import image_size

_TENTHS = {"train": (0, 8), "val": (8, 9), "test": (9, 10), "all": (0, 10)}


def _read(layout: str, root: Path, split: str, reader: dict[str, Any]) -> list[Scene]:
    if layout == "table":
        return scenes_of_split(open_table(root, **reader), split)
    if reader:
        raise InputError(f"reader is for tables, and the layout is {layout}")
    if layout == "messytable":
        return read_messytable(root / "labels" / f"{split}.json")
    if layout != "wildtrack":
        raise InputError(f"unknown layout {layout!r}; choose from messytable, wildtrack, table")
    if split not in _TENTHS:
        raise InputError(f"unknown split {split!r}; choose from {', '.join(_TENTHS)}")
    scenes = read_wildtrack(root)
    start, stop = (len(scenes) * tenths // 10 for tenths in _TENTHS[split])
    return scenes[start:stop]


@DATASETS.register_module()
class SceneDataset(PatchDataset):
    """An item is a scene or, with a pipeline, a box. Crops are numbered in the order of scenes and views.

    Args:
        data_root: the data set's folder, or the table's file.
        layout: ``messytable``, ``table``, or ``wildtrack``, whose frames split 80/10/10 in time order.
        calibration: a file or folder of it, which replaces the data set's own.
        limit: use only the first so many scenes.
        reader, test_mode: as in `CropDataset`.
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
        pipeline: Sequence[Any] | None = None,
        reader: dict[str, Any] | None = None,
        on_device: str = "nothing",
        test_mode: bool = True,
    ) -> None:
        super().__init__(patch, augment, pipeline, on_device)
        self.source = f"{data_root} ({split})"
        scenes = _read(layout, Path(data_root), split, reader or {})[:limit]
        if not scenes:
            raise InputError(f"{self.source}: no scenes")
        if calibration:
            scenes = with_calibration(scenes, read_calibration(calibration, _cameras(scenes)))
        self._hold(scenes, read_difficulty(Path(data_root, "labels", f"{split}.json")))

    def _hold(self, scenes: Sequence[Scene], difficulty: Any) -> None:
        self.metainfo = {"cameras": _cameras(scenes), "difficulty": difficulty}
        # One buffer, because reading a Python object writes its reference count, and a forked
        # worker would slowly copy all of them.
        packed = [pickle.dumps(scene) for scene in scenes]
        self._buffer = b"".join(packed)
        self._bounds = np.cumsum([0, *map(len, packed)])
        self.offsets = np.cumsum([0, *map(len, scenes)])
        # A scene has fewer codes than twice its boxes.
        codes = np.concatenate(
            [2 * start + s.codes() for start, s in zip(self.offsets, scenes, strict=False)]
        )
        views = [view for scene in scenes for view in scene.views]
        named = np.concatenate(
            [np.zeros(len(v), bool) if v.identities is None else v.identities != "" for v in views]
        )
        self.labels = np.full(len(codes), -1)
        self.labels[named] = np.unique(codes[named], return_inverse=True)[1]

    def join(self, others: Sequence["SceneDataset"]) -> None:
        parts = enumerate([self, *others], 1)
        self._hold([replace(s, name=f"{number}/{s.name}") for number, p in parts for s in p.scenes()], None)

    def __len__(self) -> int:
        return len(self.offsets) - 1 if self.grouped else len(self.labels)

    def scene(self, index: int) -> Scene:
        return pickle.loads(self._buffer[self._bounds[index] : self._bounds[index + 1]])

    def scenes(self) -> Iterator[Scene]:
        return map(self.scene, range(len(self.offsets) - 1))

    def _measured(self, index: int) -> Scene:
        """The scene with its images' sizes, which label files only assume."""
        scene = self.scene(index)
        views = [
            replace(v, size=image_size(v.image)) if len(v) and isinstance(v.image, Path) else v
            for v in scene.views
        ]
        return Scene(scene.name, tuple(views)).check(self.source)

    def groups(self, indices: Sequence[int]) -> list[tuple[Sequence[View], dict[str, Any]]]:
        labels = (torch.from_numpy(self.labels[slice(*self.offsets[i : i + 2])]) for i in indices)
        scenes = map(self._measured, indices)
        return [(s.views, {"scene": s, "gt_label": own}) for s, own in zip(scenes, labels, strict=True)]

    def get_data_info(self, index: int) -> dict[str, Any]:
        ((number, (box,)),) = _runs(np.array([index]), self.offsets)
        scene = self.scene(number)
        (view,) = self.views(np.array([index]))
        return {
            "sample_idx": index,
            "img_path": str(view.image),
            "gt_label": int(self.labels[index]),
            "scene": scene.name,
            "camera": view.camera,
            "box": view.boxes[0],
            "box_number": int(box),
            # For the metric: the calibration, the classes and the views without a box.
            "whole_scene": None if box else self._measured(number),
        }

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


def _cameras(scenes: Sequence[Scene]) -> list[str]:
    return sorted({view.camera for scene in scenes for view in scene.views}, key=natural_key)


def _runs(numbers: np.ndarray, offsets: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each run of numbers that lie between the same two offsets: which, and the numbers from there."""
    owners = offsets.searchsorted(numbers, "right") - 1
    for run in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(owners)) + 1):
        yield int(owners[run[0]]), numbers[run] - offsets[owners[run[0]]]
