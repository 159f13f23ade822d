"""Crops for re-identification: the public data sets, or a user's table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmmcia.datasets.base import PatchDataset
from mmmcia.datasets.patches import views_of
from mmmcia.datasets.readers.reid import read_reid
from mmmcia.datasets.readers.sources import open_table
from mmmcia.datasets.readers.splits import crops_of_split, table_splits
from mmmcia.registry import DATASETS
from mmmcia.retrieval.targets import check_targets
from mmmcia.structures import Crops, View, natural_key
from mmmcia.utils.errors import InputError


def _read(layout: str, root: str, splits: list[str], reader: dict[str, Any]) -> list[Crops]:
    if layout == "table":
        table = open_table(root, **reader)
        if splits == ["test"] and {"query", "gallery"} <= table_splits(table):
            splits = ["query", "gallery"]
        return [crops_of_split(table, split) for split in splits]
    if reader:
        raise InputError(f"reader is for tables, and the layout is {layout}")
    parts = [read_reid(layout, root, split) for split in splits]
    return list(map(_strangers_apart, parts)) if layout == "market1501" else parts


def _strangers_apart(crops: Crops) -> Crops:
    """Market-1501 files all its distractors under 0000, though no two are known to match."""
    own = np.char.add("0000 #", np.arange(len(crops)).astype(str))
    return Crops(crops.images, np.where(crops.identities == "0000", own, crops.identities), crops.cameras)


@DATASETS.register_module()
class CropDataset(PatchDataset):
    """An item is one crop, and those of a batch load as one group.

    Args:
        data_root: the data set's folder, or the table's file.
        split: one split, or the queries' and the gallery's.
        layout: ``veri776``, ``vehicleid``, ``veriwild``, ``market1501`` or ``table``.
        query_camera: in a single split, make this camera's crops the queries and the rest the gallery.
        reader: for a table, the options of `open_table`.
        test_mode: as in MMEngine, a crop that cannot be read is then an error. Here it always is.
    """

    def __init__(
        self,
        data_root: str,
        split: str | Sequence[str],
        layout: str = "table",
        patch: dict[str, Any] | None = None,
        augment: Sequence[dict[str, Any]] = (),
        query_camera: str | None = None,
        pipeline: Sequence[Any] | None = None,
        reader: dict[str, Any] | None = None,
        on_device: str = "nothing",
        test_mode: bool = True,
    ) -> None:
        super().__init__(patch, augment, pipeline, on_device)
        splits = [split] if isinstance(split, str) else list(split)
        self.root = Path(data_root).resolve()
        self.source = f"{data_root} ({' and '.join(splits)})"
        first, *rest = _read(layout, str(data_root), splits, reader or {})
        if query_camera is not None:
            asking = first.cameras == str(query_camera)
            if rest or not asking.any():
                cause = (
                    "has queries of its own, so query_camera cannot be" if rest else "no crop is from camera"
                )
                raise InputError(f"{self.source}: {cause} {query_camera}")
            first, rest = first.select(asking), [first.select(~asking)]
        crops = sum(rest, first)
        has_queries = (rest and splits[0] != "train") or splits[0].startswith("query")
        self._hold(crops, np.arange(len(crops)) < (len(first) if has_queries else 0))

    def _hold(self, crops: Crops, is_query: np.ndarray) -> None:
        self.crops, self.is_query = crops, is_query
        # Sorted, so that every process numbers the identities alike.
        self.identities, self.labels = np.unique(crops.identities, return_inverse=True)
        cameras = sorted(set(crops.cameras.tolist()) - {""}, key=natural_key)
        self.metainfo = {"cameras": cameras, "num_classes": len(self.identities)}

    def join(self, others: Sequence["CropDataset"]) -> None:
        """An identity holds across the splits of one root, and never across roots."""
        parts, roots = [self, *others], [self.root, *(other.root for other in others)]
        renamed = []
        for part in parts:
            names = part.crops.identities
            names = np.where(names == "", "", np.char.add(f"{roots.index(part.root) + 1}/", names))
            renamed.append(Crops(part.crops.images, names, part.crops.cameras))
        self._hold(sum(renamed[1:], renamed[0]), np.concatenate([part.is_query for part in parts]))

    def __len__(self) -> int:
        return len(self.crops)

    def get_data_info(self, index: int) -> dict[str, Any]:
        return {
            "sample_idx": index,
            "img_path": str(self.crops.images[index]),
            "gt_label": int(self.labels[index]),
            "identity": str(self.crops.identities[index]),
            "camera": str(self.crops.cameras[index]),
            "is_query": bool(self.is_query[index]),
            "box": (0, 0, np.inf, np.inf),
        }

    def groups(self, indices: Sequence[int]) -> list[tuple[Sequence[View], dict[str, Any]]]:
        rows = np.asarray(indices)
        crops, labels = self.crops.select(rows), torch.from_numpy(self.labels[rows])
        return [(views_of(crops), {"crops": crops, "is_query": self.is_query[rows], "gt_label": labels})]

    def views(self, crops: np.ndarray) -> Sequence[View]:
        return views_of(self.crops.select(crops))

    def check_labels(self, scored: bool) -> None:
        query, gallery = self.crops.select(self.is_query), self.crops.select(~self.is_query)
        if not len(gallery):  # another data set holds it
            return
        try:
            if np.bincount(self.labels).max() < 2:
                raise InputError("no identity has two crops")
            if scored:
                query = query if len(query) else gallery
                check_targets(query.identities, query.cameras, gallery.identities, gallery.cameras)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from error
