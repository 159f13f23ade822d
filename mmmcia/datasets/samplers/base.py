"""Each step is a function of the seed and its own number, so a run resumes at once and exactly."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from mmengine import dist
from mmengine.device import get_device

from mmmcia.datasets.base import PatchDataset, Step
from mmmcia.datasets.scenes import SceneDataset
from mmmcia.utils.errors import InputError
from mmmcia.utils.stack import take_hooks
from mmmcia.utils.transfer import padded_size

Draw = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]  # crops, labels, pairing


class StepSampler(ABC):
    """Every process draws the same global batch and takes its own run of the crops.

    The batch that a config states therefore holds for any number of GPUs. To a data set that loads groups,
    it hands whole steps. To any other, it hands the same crops one by one, for the loader to batch.

    Args:
        pad: repeat a step's last crop until each process has one of a few fixed counts; None for on a GPU.
            The losses skip the repeats.

    Attributes:
        batch_size: the crops, triplets or scenes of a global batch, as ``auto_scale_lr`` counts them.
        steps: in an epoch.
    """

    batch_size: int
    steps: int
    constant = False  # every step has as many crops

    def __init__(self, dataset: Any, seed: int | None, pad: bool | None = False) -> None:
        self.pad = get_device() == "cuda" if pad is None else pad
        self.seed = dist.sync_random_seed() if seed is None else seed
        self.rank, self.processes = dist.get_dist_info()
        self.whole_steps = isinstance(dataset, PatchDataset) and dataset.grouped
        self.start = 0  # the next pass begins at this step, and runs to the end of its epoch
        self._order: tuple[int, np.ndarray] | None = None
        take_hooks()

    @property
    def items_in_step(self) -> int:
        """What the loader's ``batch_size`` must be."""
        return 1 if self.whole_steps else self.batch_size // self.processes

    def __len__(self) -> int:
        return self.steps * self.items_in_step

    @abstractmethod
    def draw(self, step: int, rng: np.random.Generator) -> Draw:
        """The global batch of a step, counted from the start of training."""

    def set_epoch(self, epoch: int) -> None:
        if self.start // self.steps != epoch:
            self.start = epoch * self.steps

    def __iter__(self) -> Iterator[Step | int]:
        for step in range(self.start, (self.start // self.steps + 1) * self.steps):
            rng = np.random.default_rng([self.seed, 0, step])
            crops, labels, pairing = self.draw(step, rng)
            if len(crops) < self.processes:
                raise InputError(f"a batch of {len(crops)} crops is too small for {self.processes} processes")
            seeds = rng.integers(2**32, size=len(crops))
            if self.pad:
                extra = 0, padded_size(-(-len(crops) // self.processes)) * self.processes - len(crops)
                crops, seeds = np.pad(crops, extra, "edge"), np.pad(seeds, extra, "edge")
                labels = np.pad(labels, extra, constant_values=-1)
                if "views" in pairing:
                    pairing["views"] = np.pad(pairing["views"], extra, constant_values=-1)
            own = np.array_split(np.arange(len(crops)), self.processes)[self.rank]
            if self.whole_steps:
                yield Step(crops[own], labels[own], pairing, seeds[own], self.pad or self.constant)
            else:
                yield from crops[own].tolist()

    def in_turn(self, step: int, items: int, at_once: int) -> np.ndarray:
        """The step's share of ``items``, when each epoch visits them all in an order of its own."""
        epoch, index = divmod(step, self.steps)
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, np.random.default_rng([self.seed, 1, epoch]).permutation(items)
        return self._order[1][index * at_once : (index + 1) * at_once]


def scenes_of(dataset: Any, sampler: str) -> SceneDataset:
    if not (isinstance(dataset, SceneDataset) and dataset.grouped):
        raise InputError(
            f"{sampler} needs a mmmcia.SceneDataset without a pipeline; here, use IdentitySampler"
        )
    return dataset
