"""Batches for identities that were guessed, of which only some are known to differ."""

import numpy as np
from scipy.sparse import csr_matrix

from mmmcia.datasets.samplers.base import Draw, StepSampler
from mmmcia.datasets.unlabelled import UnlabelledCrops
from mmmcia.registry import DATA_SAMPLERS
from mmmcia.utils.errors import InputError


@DATA_SAMPLERS.register_module()
class PseudoLabelSampler(StepSampler):
    """``identities`` × ``instances`` crops, each identity's spread over its cameras.

    Two identities may be one object that was not joined. So the loss is told which crops are ``apart``:
    those whose identities appear on one occasion.

    Args:
        steps: the least and the most in an epoch, which otherwise takes as many crops as there are.
    """

    constant = True

    def __init__(
        self,
        dataset: UnlabelledCrops,
        identities: int = 12,
        instances: int = 4,
        steps: tuple[int, int] = (25, 200),
        seed: int | None = None,
    ) -> None:
        super().__init__(dataset, seed)
        self.identities, self.instances, self.batch_size = identities, instances, identities * instances
        if self.batch_size % self.processes:
            raise InputError(
                f"a batch of {self.batch_size} crops does not divide among {self.processes} processes"
            )
        self.steps = int(np.clip(len(dataset) // self.batch_size, *steps))
        self.cameras, self.occasions = dataset.crops.cameras, dataset.occasions
        self.relabel(dataset.labels)

    def relabel(self, labels: np.ndarray) -> None:
        """(crops,) identities from 0."""
        self.labels = labels
        self._members = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
        self._present = csr_matrix((np.ones(len(labels), bool), (labels, self.occasions)))

    def draw(self, step: int, rng: np.random.Generator) -> Draw:
        chosen = self._choose(rng)
        crops = np.concatenate([self._spread(self._members[identity], rng) for identity in chosen])
        labels = self.labels[crops]
        return crops, labels, {"apart": (self._present[labels] @ self._present[labels].T).toarray()}

    def _choose(self, rng: np.random.Generator) -> np.ndarray:
        """A batch's identities. Those with more crops come more often: a small one may be a fragment."""
        weights = np.sqrt(np.bincount(self.labels))
        if len(weights) < self.identities:
            return rng.choice(len(weights), self.identities, p=weights / weights.sum())
        keys = rng.exponential(size=len(weights)) / weights  # in their order, a draw without replacement
        together = self._present[:, [rng.choice(self.occasions)]].toarray()[:, 0]
        keys[np.lexsort((keys, ~together))[: self.identities // 2]] = -1  # half that are known to be apart
        return keys.argsort(kind="stable")[: self.identities]

    def _spread(self, members: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random crop from each camera in turn."""
        shuffled = rng.permutation(members)
        cameras = self.cameras[shuffled]
        turn = np.empty(len(shuffled), int)
        for camera in set(cameras.tolist()):
            turn[cameras == camera] = np.arange(np.count_nonzero(cameras == camera))
        return np.resize(shuffled[turn.argsort(kind="stable")], self.instances)
