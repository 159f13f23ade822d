"""Several data sets as one, with their identities kept apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine import dataset as mm

from mmmcia.datasets.base import PatchDataset, is_grouped
from mmmcia.registry import DATASETS
from mmmcia.structures.sample import as_text, field, packed_samples
from mmmcia.utils.errors import InputError


@DATASETS.register_module(name="ConcatDataset")
def concatenate(datasets: Sequence[dict[str, Any]], ignore_keys: Any = None, **shared: Any) -> Any:
    """What ``ConcatDataset`` means in our scope. MMEngine's would give label 0 of each data set one class.

    Args:
        ignore_keys: MMEngine's option to let the data sets' metainfo differ, as here it always may.
        **shared: settings for each data set that does not state them, such as those that a config inherits.
    """
    defaults = {name: value for name, value in shared.items() if value is not None}
    stated = [{name: value for name, value in config.items() if value is not None} for config in datasets]
    first, *others = parts = [DATASETS.build({**defaults, **config}) for config in stated]
    if not any(map(is_grouped, parts)):
        return _Relabelled(parts)
    for other in others:
        if type(other) is not type(first) or not other.grouped or other.transforms != first.transforms:
            raise InputError("joined data sets need the same type, patch and augment, or each a pipeline")
    if not isinstance(first, PatchDataset):
        raise InputError("join the data sets first, and wrap the ConcatDataset")
    first.join(others)
    first.source = " and ".join(part.source for part in parts)
    return first


class _Relabelled(mm.ConcatDataset):
    """Ordinary data sets, whose labels are numbered anew."""

    CLASSES = None
    _metainfo: dict[str, Any]

    def __init__(self, parts: Sequence[Any]) -> None:
        self.datasets, self._metainfo, self._fully_initialized = list(parts), {}, False
        self.full_init()
        roots = [getattr(part, "root", number) for number, part in enumerate(parts)]
        self.names = np.array([
            f"{roots.index(root) + 1}/{as_text(field(part.get_data_info(index), 'identity'))}"
            for root, part in zip(roots, parts, strict=True)
            for index in range(len(part))
        ])  # fmt: skip
        self.labels = np.unique(self.names, return_inverse=True)[1]

    def _relabelled(self, index: int) -> tuple[int, str]:
        name = str(self.names[index])
        return int(self.labels[index]), "" if name.endswith("/") else name

    def get_data_info(self, index: int) -> dict[str, Any]:
        label, identity = self._relabelled(index)
        return super().get_data_info(index) | {"gt_label": label, "identity": identity}

    def __getitem__(self, index: int) -> dict[str, Any]:
        item, (label, identity) = super().__getitem__(index), self._relabelled(index)
        for sample in packed_samples(item):
            sample.set_gt_label(label).set_metainfo({"identity": identity})
        return item
