"""Embeddings for our metrics from MMPretrain's models, which hand on only their scores."""

from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.registry import DATASETS
from torch.utils.data import DataLoader

from mmmcia.engine.state import unwrapped
from mmmcia.evaluation.base import reporting
from mmmcia.evaluation.cgm import CGMMetric, described
from mmmcia.registry import HOOKS
from mmmcia.structures import Crops


@HOOKS.register_module()
class FeatureHook(Hook):
    """Sets ``pred_feature`` to what a stock head classifies, or to what a retriever compares.

    A retriever's prototypes become `CGMMetric`'s gallery. Our metrics add this hook to their runner.
    """

    def __init__(self) -> None:
        self._handles: list[Any] = []

    def before_val(self, runner: Any) -> None:
        self._watch(unwrapped(runner.model), runner.val_evaluator)

    def before_test(self, runner: Any) -> None:
        self._watch(unwrapped(runner.model), runner.test_evaluator)

    def after_val(self, runner: Any) -> None:
        while self._handles:
            self._handles.pop().remove()

    after_test = after_val

    def _watch(self, model: Any, evaluator: Any) -> None:
        from mmpretrain.models import ClsHead, ImageToImageRetriever  # here, after `import_mmpretrain`

        seen: list[Any] = []

        def attach(module: Any, inputs: Any, samples: Any) -> None:
            if isinstance(samples, list):  # and not the tensors of a retriever's prototypes
                for sample, feature in zip(samples, seen[-1], strict=True):
                    sample.pred_feature = feature[None]
            seen.clear()

        if not reporting(evaluator):
            return
        if isinstance(model, ImageToImageRetriever):
            model.prototype_inited = False  # they are those of earlier weights
            for metric in evaluator.metrics:
                if isinstance(metric, CGMMetric):
                    metric.gallery = _gallery(model)
            watched = model.image_encoder.register_forward_hook(
                lambda _, __, out: seen.append(out[-1] if isinstance(out, tuple) else out)
            )
        elif isinstance(getattr(model, "head", None), ClsHead):
            watched = model.head.register_forward_pre_hook(
                lambda head, given: seen.append(head.pre_logits(given[0]))
            )
        else:
            return
        self._handles += [watched, model.register_forward_hook(attach)]


def _gallery(retriever: Any) -> tuple[Crops, np.ndarray]:
    retriever.prepare_prototype()
    embeddings, source = retriever.prototype_vecs.float().cpu().numpy(), retriever.prototype
    rows = [("", "", "")] * len(embeddings)
    if isinstance(source, dict | DataLoader):
        dataset: Any = source.dataset if isinstance(source, DataLoader) else DATASETS.build(source["dataset"])
        rows = [described(dataset.get_data_info(index)) for index in range(len(dataset))]
    return Crops(*map(np.array, zip(*rows, strict=True))), embeddings
