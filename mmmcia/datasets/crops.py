"""Crops for re-identification: the public data sets, or a user's table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmmcia.datasets.base import PatchDataset
from mmmcia.datasets.patches import views_of
from mmmcia.datasets.readers.reid import read_reid
from mmmcia.datasets.readers.splits import crops_of_split, table_splits
from mmmcia.datasets.readers.table import read_table
from mmmcia.registry import DATASETS
from mmmcia.retrieval.scores import check_targets
from mmmcia.structures import Crops, View, natural_key
from mmmcia.utils.errors import InputError

_GROUP = 64  # fixed, so that any number of processes embeds the same batches


def _read(layout: str, root: str, splits: list[str]) -> list[Crops]:
    if layout != "table":
        return [read_reid(layout, root, split) for split in splits]
    table = read_table(root)
    if splits == ["test"] and {"query", "gallery"} <= table_splits(table):
        splits = ["query", "gallery"]
    return [crops_of_split(table, split) for split in splits]


@DATASETS.register_module()
class CropDataset(PatchDataset):
    """A test group is a run of 64 crops.

    Args:
        data_root: the data set's folder, or the table's file.
        split: one split, or the queries' and the gallery's.
        layout: ``veri776``, ``vehicleid``, ``veriwild``, ``market1501`` or ``table``.
        query_camera: in a single split, make this camera's crops the queries and the rest the gallery.
    """

    def __init__(
        self,
        data_root: str,
        split: str | Sequence[str],
        layout: str = "table",
        patch: dict[str, Any] | None = None,
        augment: Sequence[dict[str, Any]] = (),
        query_camera: str | None = None,
    ) -> None:
        super().__init__(patch, augment)
        splits = [split] if isinstance(split, str) else list(split)
        self.source = f"{data_root} ({' and '.join(splits)})"
        first, *rest = _read(layout, str(data_root), splits)
        if query_camera is not None and not rest:
            asking = first.cameras == str(query_camera)
            if not asking.any():
                raise InputError(f"{self.source}: no crop is from camera {query_camera}")
            first, rest = first.select(asking), [first.select(~asking)]
        self.crops = sum(rest, first)
        self.queries = len(first) if rest else 0
        # Sorted, so that every process numbers the identities alike.
        identities, self.labels = np.unique(self.crops.identities, return_inverse=True)
        cameras = sorted(set(self.crops.cameras.tolist()) - {""}, key=natural_key)
        self.metainfo = {"cameras": cameras, "num_classes": len(identities)}

    def __len__(self) -> int:
        return -(-len(self.crops) // _GROUP)

    def group(self, index: int) -> tuple[Sequence[View], dict[str, Any]]:
        rows = np.arange(index * _GROUP, min((index + 1) * _GROUP, len(self.crops)))
        crops = self.crops.select(rows)
        return views_of(crops), {"crops": crops, "is_query": rows < self.queries}

    def views(self, crops: np.ndarray) -> Sequence[View]:
        return views_of(self.crops.select(crops))

    def check_labels(self, scored: bool) -> None:
        query, gallery = self.crops.select(slice(self.queries)), self.crops.select(slice(self.queries, None))
        try:
            if np.bincount(self.labels).max() < 2:
                raise InputError("no identity has two crops")
            if scored:
                query = query if self.queries else gallery
                check_targets(query.identities, query.cameras, gallery.identities, gallery.cameras)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from error
