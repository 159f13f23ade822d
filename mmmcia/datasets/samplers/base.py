"""Each step is a function of the seed and its own number, so a run resumes at once and exactly."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from mmengine import dist

from mmmcia.datasets.base import Step
from mmmcia.utils.errors import InputError

Draw = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]  # crops, labels, pairing


class StepSampler(ABC):
    """Every process draws the same global batch and takes its own run of the crops.

    The batch that a config states therefore holds for any number of GPUs.
    """

    def __init__(self, seed: int | None) -> None:
        self.seed = dist.sync_random_seed() if seed is None else seed
        self.rank, self.processes = dist.get_dist_info()
        self.start = 0  # the next pass begins at this step, and runs to the end of its epoch
        self._order: tuple[int, np.ndarray] | None = None

    @abstractmethod
    def __len__(self) -> int:
        """Steps in an epoch."""

    @abstractmethod
    def draw(self, step: int, rng: np.random.Generator) -> Draw:
        """The global batch of a step, counted from the start of training."""

    def set_epoch(self, epoch: int) -> None:
        if self.start // len(self) != epoch:
            self.start = epoch * len(self)

    def __iter__(self) -> Iterator[Step]:
        for step in range(self.start, (self.start // len(self) + 1) * len(self)):
            rng = np.random.default_rng([self.seed, 0, step])
            crops, labels, pairing = self.draw(step, rng)
            if len(crops) < self.processes:
                raise InputError(f"a batch of {len(crops)} crops is too small for {self.processes} processes")
            seeds = rng.integers(2**32, size=len(crops))
            own = np.array_split(np.arange(len(crops)), self.processes)[self.rank]
            yield Step(crops[own], labels[own], pairing, seeds[own])

    def in_turn(self, step: int, items: int, at_once: int) -> np.ndarray:
        """The step's share of ``items``, when each epoch visits them all in an order of its own."""
        epoch, index = divmod(step, len(self))
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, np.random.default_rng([self.seed, 1, epoch]).permutation(items)
        return self._order[1][index * at_once : (index + 1) * at_once]
