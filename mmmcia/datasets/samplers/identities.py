"""Batches of P identities with K crops each, as HRCN draws them."""

from bisect import bisect_right
from typing import Any

import numpy as np

from mmmcia.datasets.facts import labels_of
from mmmcia.datasets.samplers.base import Draw, StepSampler
from mmmcia.registry import DATA_SAMPLERS
from mmmcia.utils.errors import InputError


@DATA_SAMPLERS.register_module()
class IdentitySampler(StepSampler):
    """Each identity's crops are shuffled and cut into groups of ``instances``; the rest is dropped.

    An identity with fewer gets one group, drawn with replacement. A batch takes a group from each of
    ``identities`` that have one left. When too few have, the next pass begins, within the same epoch.

    Args:
        fit_groups: where the median identity has fewer crops than ``instances``, make the groups smaller
            and take more identities, so that the same batch holds fewer repeats.
        min_steps: in an epoch, which otherwise takes as many crops as there are.
    """

    constant = True

    def __init__(
        self,
        dataset: Any,
        identities: int = 12,
        instances: int = 4,
        seed: int | None = None,
        fit_groups: bool = False,
        min_steps: int = 1,
    ) -> None:
        super().__init__(dataset, seed)
        self.gt_labels = labels_of(dataset)
        self.crops = np.flatnonzero(self.gt_labels >= 0)
        self.labels = np.unique(self.gt_labels[self.crops], return_inverse=True)[1]
        self.batch_size = identities * instances
        self.steps = max(len(self.labels) // self.batch_size, min_steps)
        self.counts = np.bincount(self.labels)
        if len(self.counts) < identities:
            source = getattr(dataset, "source", type(dataset).__name__)
            raise InputError(
                f"{source}: a batch needs {identities} identities, "
                f"and there are {len(self.counts)}; lower train_dataloader.sampler.identities"
            )
        if (batch := self.batch_size) % self.processes or batch < 2 * self.processes:
            raise InputError(f"a batch of {batch} crops does not divide among {self.processes} processes")
        self.instances = _group_size(self.counts, self.batch_size, instances) if fit_groups else instances
        self.identities = self.batch_size // self.instances
        self._starts = [0]  # the first step of each pass so far, and of the next
        self._current: tuple[int, np.ndarray] = (-1, np.empty(0))

    def draw(self, step: int, rng: np.random.Generator) -> Draw:
        while self._starts[-1] <= step:
            self._starts.append(self._starts[-1] + len(self._batches(len(self._starts) - 1)))
        number = bisect_right(self._starts, step) - 1
        crops = self.crops[self._batches(number)[step - self._starts[number]]]
        return crops, self.gt_labels[crops], {}

    def _batches(self, number: int) -> np.ndarray:
        """(batches, identities · instances) crops of one pass."""
        if self._current[0] != number:
            rng = np.random.default_rng([self.seed, 1, number])
            shuffled = np.lexsort((rng.random(len(self.labels)), self.labels))  # by identity
            identity, group = self._schedule(rng)
            count = self.counts[identity][..., None]
            whole = group[..., None] * self.instances + np.arange(self.instances)
            places = np.where(count < self.instances, rng.integers(count, size=whole.shape), whole)
            first = (self.counts.cumsum() - self.counts)[identity][..., None]
            self._current = number, shuffled[first + places].reshape(len(identity), -1)
        return self._current[1]

    def _schedule(self, rng: np.random.Generator) -> np.ndarray:
        """(2, batches, identities): whose group each batch takes, and which."""
        left = np.maximum(self.counts // self.instances, 1)
        waiting = np.arange(len(left))
        batches = []
        while len(waiting) >= self.identities:
            places = rng.choice(len(waiting), self.identities, replace=False)
            chosen = waiting[places]
            left[chosen] -= 1
            batches.append((chosen, left[chosen]))
            for place in sorted(places[left[chosen] == 0].tolist(), reverse=True):
                waiting[place] = waiting[-1]
                waiting = waiting[:-1]
        return np.swapaxes(batches, 0, 1)


def _group_size(counts: np.ndarray, batch_size: int, most: int) -> int:
    """The least size from the median count up that divides a batch among identities that exist."""
    sizes = range(max(int(np.median(counts)), 2), most)
    return next(
        (size for size in sizes if batch_size % size == 0 and batch_size // size <= len(counts)), most
    )
