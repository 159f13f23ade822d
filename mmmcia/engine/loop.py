"""A training loop that resumes at any step, at once and exactly."""

from typing import Any

import numpy as np
import torch
from mmengine.runner import EpochBasedTrainLoop

from mmmcia.registry import LOOPS


@LOOPS.register_module()
class TrainLoop(EpochBasedTrainLoop):
    """MMEngine's epoch loop, for samplers that draw whole steps. It ends by fitting on validation data.

    Args:
        max_iters: run exactly so many steps, whatever ``max_epochs`` says.
    """

    def __init__(
        self, runner: Any, dataloader: Any, max_epochs: int, max_iters: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(runner, dataloader, max_epochs, **kwargs)
        if max_iters is not None:
            self._max_iters, self._max_epochs = max_iters, -(-max_iters // len(self.dataloader))

    def run(self) -> torch.nn.Module:
        self.runner.call_hook("before_train")
        while self._going_on():
            self.run_epoch()
            self._decide_current_val_interval()
            if self._going_on() and self._epoch >= self.val_begin and self._epoch % self.val_interval == 0:
                self.runner.validate(last=False)
        self.runner.validate(last=True)
        self.runner.call_hook("after_train")
        return self.runner.model

    def _going_on(self) -> bool:
        return self._iter < self._max_iters and not self.stop_training

    def run_epoch(self) -> None:
        self.dataloader.sampler.start = self._iter
        self.runner.model.train()
        self.runner.call_hook("before_train_epoch")
        for index, batch in enumerate(self.dataloader, self._iter % len(self.dataloader)):
            # Dropout then depends on the step alone, and no generator's state has to be saved.
            seed = np.random.SeedSequence([self.runner.seed, self._iter, self.runner.rank])
            torch.manual_seed(int(seed.generate_state(1)[0]))
            self.run_iter(index, batch)
            if self._iter == self._max_iters:
                break
        if self._iter % len(self.dataloader) == 0:
            self.runner.call_hook("after_train_epoch")
            self._epoch += 1
