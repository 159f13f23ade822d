"""Hooks, which any runner can take."""

from mmmcia.engine.hooks.check import CheckHook
from mmmcia.engine.hooks.checkpoint import CheckpointHook
from mmmcia.engine.hooks.feature import FeatureHook
from mmmcia.engine.hooks.fit import FitHook
from mmmcia.engine.hooks.progress import ProgressHook
from mmmcia.engine.hooks.rounds import PseudoLabelHook
from mmmcia.engine.hooks.warmup import FrozenWarmupHook

__all__ = [
    "CheckHook",
    "CheckpointHook",
    "FeatureHook",
    "FitHook",
    "FrozenWarmupHook",
    "ProgressHook",
    "PseudoLabelHook",
]
