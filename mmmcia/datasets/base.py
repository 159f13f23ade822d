"""What both data sets share: an item is a group of crops."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.dataset import Compose

from mmmcia.datasets.patches import load_patches
from mmmcia.registry import TRANSFORMS
from mmmcia.structures import View


class Step(NamedTuple):
    """One process's share of a training step, as a sampler drew it."""

    crops: np.ndarray  # (n,) numbers of the data set's crops
    labels: np.ndarray  # (n,) equal for crops of one object
    pairing: dict[str, np.ndarray]  # for the losses; it refers to all processes' crops
    seeds: np.ndarray  # (n,) for each crop's augmentation, so that no worker's state matters


class PatchDataset(ABC):
    """Indexed by a `Step` in training, and by the number of a fixed group in testing.

    Args:
        patch: a `JointPatchGeneration`.
        augment: transforms that each training patch goes through, as RGB in ``img``.
    """

    metainfo: dict[str, Any]

    def __init__(self, patch: dict[str, Any] | None, augment: Sequence[dict[str, Any]]) -> None:
        self.patch = TRANSFORMS.build(patch or {"type": "mmmcia.JointPatchGeneration"})
        self.augment = Compose(augment)

    @abstractmethod
    def __len__(self) -> int:
        """The number of test groups."""

    @abstractmethod
    def group(self, index: int) -> tuple[Sequence[View], dict[str, Any]]:
        """The views of a test group, and the fields that its metric needs."""

    @abstractmethod
    def views(self, crops: np.ndarray) -> Sequence[View]:
        """Views that hold just these crops, in this order."""

    @abstractmethod
    def check_labels(self, scored: bool) -> None:
        """Raise now what training or scoring would raise later."""

    def __getitem__(self, index: int | Step) -> dict[str, Any]:
        if isinstance(index, Step):
            patches, sample = load_patches(self.views(index.crops), self.patch)
            if self.augment.transforms:
                patches = torch.from_numpy(np.stack(list(map(self._augmented, patches.numpy(), index.seeds))))
            sample.gt_label = torch.from_numpy(index.labels)
            sample.pairing = {name: torch.from_numpy(value) for name, value in index.pairing.items()}
        else:
            views, fields = self.group(index)
            patches, sample = load_patches(views, self.patch)
            sample.set_data(fields)
        return {"inputs": patches, "data_samples": sample}

    def _augmented(self, patch: np.ndarray, seed: int) -> np.ndarray:
        np.random.seed(seed)  # noqa: NPY002 (OpenMMLab's transforms draw from the global generators)
        random.seed(int(seed))
        return self.augment({"img": patch})["img"]
