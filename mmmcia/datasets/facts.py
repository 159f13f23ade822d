"""What a sampler or a model must know of any data set, ours or a stock one."""

import hashlib
from typing import Any

import numpy as np

from mmmcia.datasets.base import PatchDataset
from mmmcia.structures import natural_key
from mmmcia.structures.sample import as_text, field
from mmmcia.utils.errors import InputError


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
