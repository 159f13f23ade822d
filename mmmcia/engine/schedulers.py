"""HRCN's learning rate."""

import math
from typing import Any

from mmengine.optim.scheduler import _ParamScheduler

from mmmcia.registry import PARAM_SCHEDULERS


@PARAM_SCHEDULERS.register_module()
class FlatCosineLR(_ParamScheduler):
    """A linear warm-up, a flat stretch, then half a cosine. `by_epoch=False` makes it smooth.

    Times are shares of the whole run and rates are shares of the optimiser's, so a shorter run or
    another rate keeps the shape.

    Args:
        warmup: when the rise from ``start`` ends.
        flat: when the flat stretch ends, and the cosine from ``peak`` to ``floor`` begins.
    """

    def __init__(
        self,
        optimizer: Any,
        warmup: float,
        flat: float,
        start: float = 0.01,
        peak: float = 1.0,
        floor: float = 0.0,
        **kwargs: Any,
    ) -> None:
        self.shape = (warmup, flat, start, peak, floor)
        super().__init__(optimizer, "lr", **kwargs)

    def _get_value(self) -> list[float]:
        warmup, flat, start, peak, floor = self.shape
        time = self.last_step / (self.end - self.begin)
        if time < warmup:
            share = start + (1 - start) * time / warmup
        elif time < flat:
            share = 1
        else:
            share = floor + (peak - floor) * (1 + math.cos(math.pi * (time - flat) / (1 - flat))) / 2
        return [share * value for value in self.base_values]
