"""Hooks: checkpoints that survive a kill, the frozen warm-up, and progress."""

import re
import time
from pathlib import Path
from typing import Any

from mmengine import dist, hooks

from mmmcia.registry import HOOKS
from mmmcia.utils.files import atomic_write


@HOOKS.register_module()
class CheckpointHook(hooks.CheckpointHook):
    """MMEngine's hook, except that nothing is removed or pointed at before the new file is whole.

    Args:
        minutes: also save ``latest.pth`` when this long has passed without a checkpoint, since one
            epoch can take a day.
    """

    def __init__(self, interval: int = 1, minutes: float = 15, **kwargs: Any) -> None:
        super().__init__(interval, **kwargs)
        self.minutes = minutes

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        self._saved_at = time.monotonic()

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        # An epoch's last step waits for the schedulers that move at the end of the epoch.
        if not self.end_of_epoch(runner.train_dataloader, batch_idx):
            self._save_if_due(runner, runner.epoch)

    def after_train_epoch(self, runner: Any) -> None:
        super().after_train_epoch(runner)
        self._save_if_due(runner, runner.epoch + 1, runner.iter)

    def after_train(self, runner: Any) -> None:
        """Save once more, now with what the last validation fitted."""
        whole_epochs = self.by_epoch and runner.iter % len(runner.train_dataloader) == 0
        name = self.filename_tmpl if whole_epochs or not self.by_epoch else "iter_{}.pth"
        meta = {"epoch": runner.epoch, "iter": runner.iter}
        self._save(runner, name.format(runner.epoch if whole_epochs else runner.iter), meta)
        runner.logger.info(f"The trained model is {self.last_ckpt}")
        super().after_train(runner)

    def _save_if_due(self, runner: Any, epochs: int, steps: int | None = None) -> None:
        meta = {"epoch": epochs, "iter": steps or runner.iter + 1}
        if not self.by_epoch and self.interval > 0 and meta["iter"] % self.interval == 0:
            self._save_checkpoint_with_step(runner, meta["iter"], meta)
        elif time.monotonic() - self._saved_at > 60 * self.minutes:
            self._save(runner, "latest.pth", meta)

    def _save_checkpoint_with_step(self, runner: Any, step: int, meta: dict[str, int]) -> None:
        self._save(runner, self.filename_tmpl.format(step), meta)
        if self.max_keep_ckpts > 0 and dist.is_main_process():
            numbered = re.compile(r"(\d+)".join(map(re.escape, re.split(r"\{.*?\}", self.filename_tmpl))))
            found = {
                int(m[1]): path
                for path in Path(self.out_dir).iterdir()
                if (m := numbered.fullmatch(path.name))
            }
            for old in sorted(number for number in found if number <= step)[: -self.max_keep_ckpts]:
                found[old].unlink()

    def _save(self, runner: Any, name: str, meta: dict[str, int]) -> None:
        self.last_ckpt = str(Path(self.out_dir, name))
        if dist.is_main_process():
            runner.save_checkpoint(self.out_dir, name, save_optimizer=self.save_optimizer, meta=meta)
            with atomic_write(Path(runner.work_dir, "last_checkpoint")) as file:
                file.write(self.last_ckpt.encode())
        self._saved_at = time.monotonic()


@HOOKS.register_module()
class FrozenWarmupHook(hooks.Hook):
    """Until a share of the run has passed, the backbone computes no gradients and keeps its BN statistics.

    Without gradients it gets no update, decay or momentum. On several processes this needs
    ``find_unused_parameters = True``.
    """

    def __init__(self, until: float) -> None:
        self.until = until

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        runner.encoder.backbone_frozen = runner.iter < round(self.until * runner.max_iters)
        runner.encoder.backbone.train(not runner.encoder.backbone_frozen)


@HOOKS.register_module()
class ProgressHook(hooks.Hook):
    """Prints a line at each tenth of the run, for when the log is silenced."""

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
