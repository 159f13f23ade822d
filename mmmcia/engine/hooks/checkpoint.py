"""Checkpoints that survive a kill."""

import re
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from mmengine import dist, hooks

from mmmcia.registry import HOOKS
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import atomic_write

_HIGHER_IS_BETTER = ("AP", "IPAA", "CMC", "CGM", "INP", "F1")  # parts of our figures' names, for `save_best`


@HOOKS.register_module()
class CheckpointHook(hooks.CheckpointHook):
    """MMEngine's hook, except that nothing is removed or pointed at before the new file is whole.

    Args:
        minutes: also save ``latest.pth`` when this long has passed without a checkpoint, since one
            epoch can take a day.
    """

    last_ckpt: Any
    best_ckpt_path_dict: dict[str, None]
    _default_greater_keys = (*hooks.CheckpointHook._default_greater_keys, *_HIGHER_IS_BETTER)
    _default_less_keys = ("loss", "FPR")

    def __init__(self, interval: int = 1, minutes: float = 15, **kwargs: Any) -> None:
        super().__init__(interval, **kwargs)
        if unread := [
            *self.args,
            *(name for name in ("backend_args", "file_client_args") if kwargs.get(name)),
        ]:
            raise InputError(f"mmmcia.CheckpointHook cannot honour {unread[0]}")
        self.minutes = minutes

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        self._saved_at = time.monotonic()

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        # An epoch's last step waits for the schedulers that move at the end of the epoch.
        if not (
            hasattr(runner.train_loop, "run_epoch") and self.end_of_epoch(runner.train_dataloader, batch_idx)
        ):
            self._save_if_due(runner, runner.epoch)

    def after_train_epoch(self, runner: Any) -> None:
        super().after_train_epoch(runner)
        self._save_if_due(runner, runner.epoch + 1, runner.iter)

    def after_val_epoch(self, runner: Any, metrics: dict[str, float]) -> None:
        if not self.save_best:
            return
        if missing := set(self.save_best) - {"auto", *metrics}:
            raise InputError(
                f"save_best: no figure is named {min(missing)}; choose from {', '.join(metrics)}"
            )
        # Without these, MMEngine deletes nothing. It would also save the epoch's file again, even mid-epoch.
        self.best_ckpt_path, self.best_ckpt_path_dict = None, defaultdict(lambda: None)
        if not self._at_epochs_end(runner):
            self.last_ckpt = None
        super().after_val_epoch(runner, metrics)
        for name in self.key_indicators:
            self._keep_last(1, f"best_{name.replace('/', '_')}_{self.filename_tmpl}", runner.iter)

    def after_train(self, runner: Any) -> None:
        """Save the last step, wherever in an epoch it fell."""
        if self.save_last:
            by_epoch = self.by_epoch and self._at_epochs_end(runner)
            name = self.filename_tmpl if by_epoch or not self.by_epoch else "iter_{}.pth"
            meta = {"epoch": runner.epoch, "iter": runner.iter}
            self._save(runner, name.format(runner.epoch if by_epoch else runner.iter), meta)
            runner.logger.info(f"The trained model is {self.last_ckpt}")
        super().after_train(runner)

    @staticmethod
    def _at_epochs_end(runner: Any) -> bool:
        return runner.iter % len(runner.train_dataloader) == 0

    def _save_if_due(self, runner: Any, epochs: int, steps: int | None = None) -> None:
        meta = {"epoch": epochs, "iter": steps or runner.iter + 1}
        since = meta["iter"] - self.save_begin
        if not self.by_epoch and self.interval > 0 and since >= 0 and since % self.interval == 0:
            self._save_checkpoint_with_step(runner, meta["iter"], meta)
        elif time.monotonic() - self._saved_at > 60 * self.minutes:
            self._save(runner, "latest.pth", meta)

    def _save_checkpoint_with_step(self, runner: Any, step: int, meta: dict[str, int]) -> None:
        self._save(runner, self.filename_tmpl.format(step), meta)
        if self.max_keep_ckpts > 0:
            self._keep_last(self.max_keep_ckpts, self.filename_tmpl, step)

    @dist.master_only
    def _keep_last(self, count: int, template: str, step: int) -> None:
        """Of the files that the template numbers up to ``step``, delete all but the last ``count``."""
        numbered = re.compile(r"(\d+)".join(map(re.escape, re.split(r"\{.*?\}", template))))
        found = {
            int(m[1]): path for path in Path(self.out_dir).iterdir() if (m := numbered.fullmatch(path.name))
        }
        for old in sorted(number for number in found if number <= step)[:-count]:
            found[old].unlink()

    def _save(self, runner: Any, name: str, meta: dict[str, int]) -> None:
        self.last_ckpt = str(Path(self.out_dir, name))
        if dist.is_main_process():
            parts = {"save_optimizer": self.save_optimizer, "save_param_scheduler": self.save_param_scheduler}
            runner.save_checkpoint(self.out_dir, name, meta=meta, **parts)
            with atomic_write(Path(runner.work_dir, "last_checkpoint")) as file:
                file.write(self.last_ckpt.encode())
        self._saved_at = time.monotonic()
