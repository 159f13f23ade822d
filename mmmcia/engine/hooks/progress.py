"""Progress for when the log is silenced."""

import time
from typing import Any

from mmengine import hooks

from mmmcia.registry import HOOKS


@HOOKS.register_module()
class ProgressHook(hooks.Hook):
    """Prints a line at each tenth of the run."""

    def before_train(self, runner: Any) -> None:
        self._started = time.monotonic()

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        done, total = runner.iter + 1, runner.max_iters
        if 10 * done // total > 10 * runner.iter // total:
            loss = runner.message_hub.get_scalar("train/loss").mean(max(total // 10, 1))
            left = (time.monotonic() - self._started) * (total - done) / done
            print(f"       step {done}/{total}, loss {loss:.2f}, about {left:.0f} s left", flush=True)
