"""HRCN's frozen warm-up."""

from typing import Any

from mmengine.hooks import Hook
from torch import nn

from mmmcia.engine.state import unwrapped
from mmmcia.registry import HOOKS


@HOOKS.register_module()
class FrozenWarmupHook(Hook):
    """Until a share of the run has passed, the backbone computes no gradients and keeps its BN statistics.

    Without gradients it gets no update, decay or momentum. On several processes this needs
    ``find_unused_parameters = True``.
    """

    def __init__(self, until: float) -> None:
        self.until = until

    def before_train(self, runner: Any) -> None:
        model = unwrapped(runner.model)
        backbone = getattr(model, "image_encoder", None) or model.backbone
        self._backbone = backbone[0] if isinstance(backbone, nn.Sequential) else backbone
        self._learning = [parameter for parameter in self._backbone.parameters() if parameter.requires_grad]

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        thawed = runner.iter >= round(self.until * runner.max_iters)
        for parameter in self._learning:
            parameter.requires_grad_(thawed)
        self._backbone.train(thawed)
