"""A training loop that resumes at any step."""

import random
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.runner import EpochBasedTrainLoop

from mmmcia.datasets.samplers.base import StepSampler
from mmmcia.registry import LOOPS

_LAG = 2  # steps by which a GPU's losses reach the hooks late


@LOOPS.register_module()
class TrainLoop(EpochBasedTrainLoop):
    """MMEngine's epoch loop, which can start and stop within an epoch, and always validates its last step.

    With our samplers it resumes at once and exactly. With others, it loads the epoch's earlier batches again.

    Args:
        max_iters: run exactly so many steps, whatever ``max_epochs`` says.
    """

    def __init__(
        self, runner: Any, dataloader: Any, max_epochs: int, max_iters: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(runner, dataloader, max_epochs, **kwargs)
        if max_iters is not None:
            self._max_iters, self._max_epochs = max_iters, -(-max_iters // len(self.dataloader))
        self._in_flight: deque[tuple[Any, dict[str, torch.Tensor]]] = deque(maxlen=_LAG + 1)

    def run(self) -> torch.nn.Module:
        self._epoch = self._iter // len(self.dataloader)
        self.runner.call_hook("before_train")
        while self._going_on():
            self.run_epoch()
            self._decide_current_val_interval()
            if self._going_on() and self._epoch >= self.val_begin and self._epoch % self.val_interval == 0:
                self.validate()
        self.validate()
        self.runner.call_hook("after_train")
        return self.runner.model

    def _going_on(self) -> bool:
        return self._iter < self._max_iters and not self.stop_training

    def validate(self) -> None:
        if self.runner.val_loop is not None:
            # Each process has BN statistics of its own, and it is the first one's that are saved.
            for buffer in self.runner.model.buffers():
                dist.broadcast(buffer)
            self.runner.val_loop.run()

    def run_epoch(self) -> None:
        self.runner.model.train()
        self.runner.call_hook("before_train_epoch")
        for index, batch in enumerate(self._batches(), self._iter % len(self.dataloader)):
            # Dropout then depends on the step alone, and no generator's state has to be saved.
            torch.manual_seed(self._seed(self._iter))
            self.run_iter(index, batch)
            if self._iter == self._max_iters:
                break
        if self._iter % len(self.dataloader) == 0:
            self.runner.call_hook("after_train_epoch")
            self._epoch += 1

    def run_iter(self, idx: int, data_batch: Any) -> None:
        self.runner.call_hook("before_train_iter", batch_idx=idx, data_batch=data_batch)
        losses = self.runner.model.train_step(data_batch, optim_wrapper=self.runner.optim_wrapper)
        self.runner.call_hook(
            "after_train_iter", batch_idx=idx, data_batch=data_batch, outputs=self._lagged(losses)
        )
        self._iter += 1

    def _lagged(self, losses: dict[str, Any]) -> dict[str, Any]:
        """On a GPU, the losses of two steps ago: the hooks read them, which would empty its queue."""
        if not losses or not all(getattr(value, "is_cuda", False) for value in losses.values()):
            return losses
        values = torch.stack([value.detach().float().reshape(()) for value in losses.values()])
        copies = dict(zip(losses, values.to("cpu", non_blocking=True), strict=True))
        self._in_flight.append((torch.cuda.current_stream().record_event(), copies))
        copied, oldest = self._in_flight[0]
        copied.synchronize()
        return oldest

    def _batches(self) -> Iterator[Any]:
        """What is left of the epoch."""
        if isinstance(self.dataloader.sampler, StepSampler):
            self.dataloader.sampler.start = self._iter
            return iter(self.dataloader)
        np.random.seed(self._seed(self._epoch))  # noqa: NPY002 (OpenMMLab's transforms draw from it)
        random.seed(self._seed(self._epoch))
        return islice(self.dataloader, self._iter % len(self.dataloader), None)

    def _seed(self, count: int) -> int:
        return int(np.random.SeedSequence([self.runner.seed, count, self.runner.rank]).generate_state(1)[0])
