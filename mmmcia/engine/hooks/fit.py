"""Settings that are fitted on validation data, and travel with the checkpoint."""

from pathlib import Path
from typing import Any

from mmengine import dist
from mmengine.hooks import Hook

from mmmcia.engine.state import last_checkpoint
from mmmcia.evaluation.base import reporting
from mmmcia.registry import HOOKS


@HOOKS.register_module()
class FitHook(Hook):
    """A checkpoint of weights that have just been validated, such as the best and the last, gets ``fitted``.

    That is the solver's weights or the no-match threshold. Testing uses those of the loaded checkpoint.
    """

    priority = "LOWEST"  # after the checkpoint hook

    def __init__(self) -> None:
        self._loaded: dict[str, Any] = {}
        self._validated = False
        self._fitted: dict[str, Any] | None = None
        self._last_has_them = False

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self._loaded = checkpoint.get("fitted", {})

    def before_test(self, runner: Any) -> None:
        for metric in reporting(runner.test_evaluator):
            metric.use(self._loaded)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        self._validated, self._fitted, self._loaded = False, None, {}

    def before_val(self, runner: Any) -> None:
        self._validated = bool(reporting(runner.val_evaluator))

    def after_val(self, runner: Any) -> None:
        self._last_has_them = False

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if self._validated:
            if self._fitted is None:  # only now, since fitting the solver is slow
                self._fitted = {
                    k: v for metric in reporting(runner.val_evaluator) for k, v in metric.fit().items()
                }
            checkpoint["fitted"], self._last_has_them = self._fitted, True

    @dist.master_only
    def after_train(self, runner: Any) -> None:
        """MMEngine's checkpoint hook saves the last step before it is validated, so that is done again."""
        if self._validated and not self._last_has_them and (last := last_checkpoint(runner.work_dir)):
            meta = {"epoch": runner.epoch, "iter": runner.iter}
            runner.save_checkpoint(str(Path(last).parent), Path(last).name, meta=meta)
