"""Learning without labels, in rounds of validating and training."""

from typing import Any

import numpy as np
from mmengine import dist
from mmengine.hooks import Hook

from mmmcia.evaluation import PseudoLabelMetric
from mmmcia.registry import HOOKS


@HOOKS.register_module()
class PseudoLabelHook(Hook):
    """Validates before every ``interval`` epochs, and gives the sampler the labels of a `PseudoLabelMetric`.

    Attributes:
        history: each validation's figures. They and the labels travel in checkpoints, for resuming.
    """

    def __init__(self, interval: int = 1) -> None:
        self.interval = interval
        self.history: list[dict[str, float]] = []
        self._state: dict[str, Any] = {}

    def before_train(self, runner: Any) -> None:
        self._metric = next(
            (m for m in runner.val_evaluator.metrics if isinstance(m, PseudoLabelMetric)), None
        )
        if self._metric is not None:
            self._metric.state = self._state

    def before_train_epoch(self, runner: Any) -> None:
        if runner.iter % (self.interval * len(runner.train_dataloader)) == 0:
            runner.train_loop.validate()
            runner.model.train()
        if self._metric is not None:
            dist.broadcast_object_list(states := [self._metric.state])  # only the first process clusters
            self._state = states[0]
            runner.train_dataloader.sampler.relabel(np.array(self._state["labels"]))

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        if self.history and self.history[-1]["step"] == runner.iter:
            self.history.pop()
        self.history.append({"step": runner.iter, **metrics})

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["rounds"] = {"state": self._state, "history": self.history}

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if "rounds" in checkpoint and runner.cfg.get("resume"):
            self._state, self.history = checkpoint["rounds"]["state"], checkpoint["rounds"]["history"]
