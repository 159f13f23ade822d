"""A loader's config, completed for the data set and sampler that it names."""

from collections.abc import Mapping
from typing import Any

from mmengine.registry import DATASETS

from mmmcia.datasets.base import is_grouped
from mmmcia.datasets.samplers import IdentitySampler
from mmmcia.datasets.samplers.base import StepSampler
from mmmcia.registry import DATA_SAMPLERS, class_of
from mmmcia.utils.errors import InputError


def built_dataset(dataset: Any) -> Any:
    if not isinstance(dataset, Mapping):
        return dataset
    built = DATASETS.build(dataset)
    getattr(built, "full_init", lambda: None)()
    return built


def completed(loader: Mapping[str, Any], seed: int | None) -> dict[str, Any]:
    """With the data set built. Our samplers size the batch, so there ``batch_size`` may be left at 1."""
    loader = {**loader, "dataset": built_dataset(loader["dataset"])}
    # Without workers the setting is an error, and without the setting each epoch would start them anew.
    loader["persistent_workers"] = bool(loader.get("num_workers")) and loader.get("persistent_workers", True)
    if is_grouped(loader["dataset"]):  # groups differ in size, and MMPretrain's tools would have them stacked
        loader["collate_fn"] = {"type": "pseudo_collate"}
    sampler = loader.get("sampler")
    if isinstance(sampler, Mapping) and issubclass(class_of(sampler, DATA_SAMPLERS), StepSampler):
        if unread := {"batch_sampler", "num_batch_per_epoch"} & {name for name in loader if loader[name]}:
            raise InputError(
                f"{sampler['type']} draws whole batches, so {min(unread)} cannot apply; see max_iters"
            )
        built = DATA_SAMPLERS.build(sampler, default_args={"dataset": loader["dataset"], "seed": seed})
        own_share = built.batch_size // built.processes if isinstance(built, IdentitySampler) else 1
        if loader.get("batch_size", 1) in (1, own_share):
            loader["batch_size"] = built.items_in_step
        loader["sampler"] = built
    return loader
