"""Finding bad data, and parts that do not suit each other, before the first step and not hours in."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import dist
from mmengine.dataset import ConcatDataset
from mmengine.hooks import Hook
from mmengine.model import BaseTTAModel

from mmmcia.datasets.base import PatchDataset, is_grouped, parts_of
from mmmcia.datasets.crops import CropDataset
from mmmcia.datasets.samplers.base import StepSampler
from mmmcia.engine.state import unwrapped
from mmmcia.evaluation.base import reporting
from mmmcia.models import EmbeddingHead, Encoder
from mmmcia.registry import HOOKS
from mmmcia.structures.sample import packed_samples
from mmmcia.utils.blocks import blocks
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import read_image
from mmmcia.utils.progress import progress

_CROPS_AT_ONCE = 256


@HOOKS.register_module()
class CheckHook(Hook):
    """Our samplers and metrics add this hook to their runner; list it only to change its setting.

    Args:
        images: decode each training and validation image of our data sets once, unless the run resumes.
    """

    priority = "HIGHEST"

    def __init__(self, images: bool = True) -> None:
        self.images = images

    def before_train(self, runner: Any) -> None:
        model, loaders = unwrapped(runner.model), [runner.train_dataloader]
        _check_model(model, runner.train_dataloader.dataset)
        _check_batches(runner.train_dataloader)
        if runner.val_loop is not None:
            loaders.append(runner.val_dataloader)
            _check_scoring(model, runner.val_dataloader.dataset, runner.val_evaluator)
        for number, loader in enumerate(loaders):
            for dataset in parts_of(loader.dataset):
                if isinstance(dataset, PatchDataset):
                    if dataset is loader.dataset:
                        dataset.check_labels(scored=number > 0 and bool(reporting(runner.val_evaluator)))
                    if self.images and not runner.iter:
                        _check_images(dataset)

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if isinstance(unwrapped(runner.model), Encoder) and not outputs["loss"].isfinite():
            raise InputError(
                "the loss is no longer finite, so training stops; the last checkpoint is kept. "
                "Try a lower learning rate, or model.precision=fp32"
            )

    def before_test(self, runner: Any) -> None:
        _check_scoring(unwrapped(runner.model), runner.test_dataloader.dataset, runner.test_evaluator)
        wrapper = getattr(runner.model, "module", None) if runner.distributed else runner.model
        stock = isinstance(wrapper, BaseTTAModel) and type(wrapper).__module__.startswith("mmpretrain.")
        if stock and reporting(runner.test_evaluator):
            raise InputError(f"{type(wrapper).__name__} merges no embeddings: use mmmcia.AverageEmbeddingTTA")


def _check_model(model: Any, dataset: Any) -> None:
    if is_grouped(dataset) and not isinstance(model, Encoder):
        raise InputError(f"{type(model).__name__} reads ordinary samples: give the data set a pipeline")


def _check_batches(loader: Any) -> None:
    sampler, dataset = loader.sampler, loader.dataset
    if isinstance(sampler, StepSampler):
        if loader.batch_size != sampler.items_in_step:
            why = (
                "an item is a whole step"
                if sampler.whole_steps
                else f"{sampler.processes} process(es) share it"
            )
            raise InputError(
                f"{type(sampler).__name__} draws a batch of {sampler.batch_size}, and {why}: set "
                f"train_dataloader.batch_size={sampler.items_in_step}, not {loader.batch_size}"
            )
    elif isinstance(dataset, PatchDataset):
        if isinstance(dataset, CropDataset) and loader.batch_size == 1:
            raise InputError(
                f"with {type(sampler).__name__}, set train_dataloader.batch_size to the crops of a batch"
            )
        if (dataset.labels < 0).any():
            raise InputError(
                f"{dataset.source}: some boxes have no identity; use a sampler of ours, which skips them"
            )
    joined = vars(dataset).get("dataset", dataset)  # perhaps repeated
    if type(joined) is ConcatDataset and any(isinstance(part, PatchDataset) for part in joined.datasets):
        raise InputError("MMEngine's ConcatDataset would merge identities: use mmmcia.ConcatDataset")


def _check_scoring(model: Any, dataset: Any, evaluator: Any) -> None:
    _check_model(model, dataset)
    if ours := reporting(evaluator):
        info = {} if is_grouped(dataset) else dataset.get_data_info(0)
        for metric in ours:
            metric.check(packed_samples(dataset[0])[0], info)
    head = getattr(model, "head", None)
    if isinstance(head, EmbeddingHead) and not hasattr(model, "prototype"):
        for metric in evaluator.metrics:
            if type(metric).__module__.startswith("mmpretrain.") and (
                is_grouped(dataset) or not head.classifies
            ):
                raise InputError(
                    f"{type(metric).__name__} reads class scores, which need a head with loss_id "
                    "and num_classes, and a data set with a pipeline; for embeddings, use mmmcia.CGMMetric"
                )


def _check_images(dataset: PatchDataset) -> None:
    """Decode every image that has a box, at an eighth of its size. Processes share the work."""

    def check(crops: slice) -> None:
        for view in dataset.views(np.arange(*crops.indices(len(dataset.labels)))):
            if isinstance(view.image, Path):
                read_image(view.image, reduction=8)

    runs = blocks(len(dataset.labels), _CROPS_AT_ONCE)[dist.get_rank() :: dist.get_world_size()]
    with ThreadPoolExecutor() as pool:
        for _ in progress(pool.map(check, runs), "Checking images", len(runs)):
            pass
