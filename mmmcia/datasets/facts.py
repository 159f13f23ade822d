"""What a sampler or a model must know of any data set, ours or a stock one."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from mmmcia.datasets.base import PatchDataset, parts_of
from mmmcia.datasets.transforms import clip_boxes
from mmmcia.registry import DATASETS
from mmmcia.structures import natural_key
from mmmcia.structures.sample import as_text, field, one_box
from mmmcia.utils.blocks import evenly_spaced
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import image_size

_MEASURED = 500  # crops


def labels_of(dataset: Any) -> np.ndarray:
    """(crops,) each crop's ``gt_label``; −1 for none."""
    if isinstance(dataset, PatchDataset):
        return dataset.labels
    labels = [dataset.get_data_info(index).get("gt_label") for index in range(len(dataset))]
    if not all(isinstance(label, int | np.integer) for label in labels):
        raise InputError(f"each item of {type(dataset).__name__} needs one whole number as its gt_label")
    return np.array(labels, np.int64)


def facts_of(dataset: Any) -> dict[str, Any]:
    """Its ``cameras`` and ``num_classes``, and a digest of its ``identities``' names."""
    if isinstance(dataset, PatchDataset):
        names = getattr(dataset, "identities", None)
        digest = None if names is None else hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]
        return {name: dataset.metainfo.get(name) for name in ("cameras", "num_classes")} | {
            "identities": digest
        }
    cameras = {as_text(field(dataset.get_data_info(index), "camera")) for index in range(len(dataset))}
    return {
        "cameras": sorted(cameras - {""}, key=natural_key),
        "num_classes": int(labels_of(dataset).max()) + 1,
        "identities": None,
    }


def patch_size_for(config: Mapping[str, Any], count: int = 256, side: int = 14) -> tuple[int, int]:
    """Height and width: about ``count`` squares of ``side`` pixels, shaped like the data's median crop."""
    ratios = []
    for part in parts_of(DATASETS.build(config)):
        crops = len(part.labels if isinstance(part, PatchDataset) else part)
        for info in map(part.get_data_info, evenly_spaced(crops, _MEASURED)):
            box, size = field(info, "box"), image_size(info["img_path"])
            x1, y1, x2, y2 = clip_boxes(one_box((0, 0, *size) if box is None else box), size)
            ratios.append((y2 - y1 + 1) / (x2 - x1 + 1))
    columns = max(round((count / np.median(ratios)) ** 0.5), 1)
    return side * max(round(count / columns), 1), side * columns
