"""What both data sets share: their items are groups of crops or, with a pipeline, ordinary samples."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.dataset import Compose

from mmmcia.datasets.augmentation import BatchTransform
from mmmcia.datasets.patches import LeftToDevice, load_patches
from mmmcia.registry import TRANSFORMS
from mmmcia.structures import View
from mmmcia.structures.sample import packed_samples
from mmmcia.utils.errors import InputError

_CARRIED = ("identity", "camera", "is_query", "scene", "box", "box_number", "whole_scene")


class Step(NamedTuple):
    """One process's share of a training step, as a sampler drew it."""

    crops: np.ndarray  # (n,) numbers of the data set's crops
    labels: np.ndarray  # (n,) equal for crops of one object; −1 for padding
    pairing: dict[str, np.ndarray]  # for the losses; it refers to all processes' crops
    seeds: np.ndarray  # (n,) for each crop's augmentation, so that no worker's state matters
    regular: bool  # every process has as many crops, and that number comes from a small set


class PatchDataset(ABC):
    """Without a ``pipeline`` it cuts the patches itself, and an item is a group: a `Step`, a scene or crops.

    Args:
        patch: a `JointPatchGeneration`.
        augment: transforms that each patch goes through, as RGB in ``img``. If all are of our batched
            kind, they run on the model's device.
        pipeline: in place of both, MM transforms from ``LoadImageFromFile`` to ``PackInputs``. An item is
            then one crop, and its sample carries its identity, camera and so on, whatever is packed.
        on_device: what else is left to that device: ``nothing``, ``cutting``, or ``decoding`` too.

    Attributes:
        labels: (crops,) each crop's identity as a number from 0, or −1 for none.
    """

    source: str
    labels: np.ndarray
    metainfo: dict[str, Any]
    CLASSES = None  # MMPretrain's hooks ask

    def __init__(
        self,
        patch: dict[str, Any] | None,
        augment: Sequence[dict[str, Any]],
        pipeline: Sequence[Any] | None,
        on_device: str,
    ) -> None:
        if pipeline and (patch or augment):
            raise InputError(
                "a data set takes a pipeline, or patch and augment: set augment=[] and patch=None"
            )
        self.transforms = patch, augment
        self.patch = TRANSFORMS.build(patch or {"type": "mmmcia.JointPatchGeneration"})
        self.augment = Compose(augment)
        self.pipeline = Compose(pipeline) if pipeline else None
        if on_device not in ("nothing", "cutting", "decoding"):
            raise InputError(f"on_device is nothing, cutting or decoding, not {on_device!r}")
        self._batched = all(isinstance(transform, BatchTransform) for transform in self.augment.transforms)
        self._left = LeftToDevice(self._batched and on_device != "nothing", on_device == "decoding")

    @property
    def grouped(self) -> bool:
        return self.pipeline is None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def get_data_info(self, index: int) -> dict[str, Any]:
        """What a pipeline starts from for one crop."""

    @abstractmethod
    def groups(self, indices: Sequence[int]) -> list[tuple[Sequence[View], dict[str, Any]]]:
        """The views of these items, with their ``gt_label`` and the fields that their metric needs."""

    @abstractmethod
    def views(self, crops: np.ndarray) -> Sequence[View]:
        """Views that hold just these crops, in this order."""

    @abstractmethod
    def join(self, others: Sequence[Any]) -> None:
        """Append the data of other data sets of this class."""

    @abstractmethod
    def check_labels(self, scored: bool) -> None:
        """Raise now what training or scoring would raise later."""

    def full_init(self) -> None:  # noqa: B027 (MMEngine's wrappers call it)
        """The labels have been read already."""

    def get_cat_ids(self, index: int) -> list[int]:
        return [self.get_data_info(index)["gt_label"]]

    def __getitem__(self, index: int | Step) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[Any]) -> list[dict[str, Any]]:
        """A batch, which a loader asks for in one call."""
        if self.pipeline is not None:
            return [self._through(self.pipeline, index) for index in indices]
        if not isinstance(indices[0], Step):
            return [self._load(views, fields) for views, fields in self.groups(indices)]
        if len(indices) > 1:
            raise InputError(
                "here an item is a whole step: set batch_size=1, and size the batch in the sampler"
            )
        step = indices[0]
        pairing = {name: torch.from_numpy(value) for name, value in step.pairing.items()}
        fields = {"gt_label": torch.from_numpy(step.labels), "pairing": pairing, "regular": step.regular}
        return [self._load(self.views(step.crops), fields, step.seeds)]

    def _through(self, pipeline: Compose, index: int) -> dict[str, Any]:
        info = self.get_data_info(index)
        item = pipeline(dict(info))
        for sample in packed_samples(item):
            carried = {name: info[name] for name in _CARRIED if name in info and name not in sample}
            sample.set_metainfo(carried)
        return item

    def _load(self, views: Sequence[View], fields: dict[str, Any], seeds: Any = None) -> dict[str, Any]:
        """``seeds`` come with training steps, whose images `CheckHook` has seen."""
        patches, sample = load_patches(views, self.patch, self._left._replace(checked=seeds is not None))
        if self.augment.transforms and len(patches):
            if seeds is None:
                seeds = np.random.randint(2**31, size=len(patches))  # noqa: NPY002 (loaders seed it)
            if self._batched:
                rngs = list(map(np.random.default_rng, seeds.tolist()))
                sample.augmentation = [
                    (step.apply, np.array([step.draw(rng, *self.patch.size) for rng in rngs], np.float32))
                    for step in self.augment.transforms
                ]
            else:
                patches = torch.from_numpy(np.stack(list(map(self._augmented, patches.numpy(), seeds))))
        sample.set_data(fields)
        return {"inputs": patches, "data_samples": sample}

    def _augmented(self, patch: np.ndarray, seed: int) -> np.ndarray:
        np.random.seed(seed)  # noqa: NPY002 (OpenMMLab's transforms draw from the global generators)
        random.seed(int(seed))
        return self.augment({"img": patch})["img"]


def is_grouped(dataset: Any) -> bool:
    """Whether its items are our groups. A wrapper's items are those of what it wraps."""
    return any(getattr(part, "grouped", False) for part in parts_of(dataset))


def parts_of(dataset: Any) -> list[Any]:
    """The data sets inside MMEngine's wrappers, or the data set itself."""
    inner = getattr(dataset, "datasets", None) or [vars(dataset).get("dataset")]
    return [dataset] if inner[0] is None else [part for wrapped in inner for part in parts_of(wrapped)]
