"""Filling in each ``None`` that a config leaves to its top level, its data or the machine.

Unlike a variable in a config file, this follows what a child config or ``--cfg-options`` changed.
"""

import inspect
import os
from collections.abc import Mapping
from typing import Any

import torch
from mmengine.config import Config
from mmengine.registry import OPTIMIZERS, DefaultScope, Registry
from mmengine.utils import digit_version

from mmmcia.config.loading import LOADERS, dictionaries
from mmmcia.datasets.facts import patch_size_for
from mmmcia.datasets.transforms import JointPatchGeneration
from mmmcia.datasets.uncut import decodes_jpegs
from mmmcia.models import Encoder
from mmmcia.models.backbones.timm_model import is_timm, self_contained
from mmmcia.registry import DATASETS, MODELS, TRANSFORMS, class_of
from mmmcia.utils.errors import InputError
from mmmcia.utils.hardware import resolve_device, usable_cores

FROM_DATA = ("cameras", "num_classes")
_MAX_WORKERS = 12


def in_scope(config: Config) -> Any:
    """A context in which names mean what they will mean to the config's runner."""
    return DefaultScope.overwrite_default_scope(config.get("default_scope") or "mmmcia")


def is_encoder(config: Config) -> bool:
    with in_scope(config):
        return issubclass(class_of(config.model, MODELS), Encoder)


def open_settings(config: Any, names: Any, registry: Registry) -> list[tuple[dict[str, Any], str]]:
    """Each (dictionary, name) at any depth where None asks to be filled.

    It does in our own modules. In MMPretrain's it does unless None is the default, and in anyone else's
    only if there is no default: elsewhere, None has a meaning of its own.
    """
    found = []
    for part in dictionaries(config):
        for name in names:
            if "type" in part and part.get(name, ...) is None and not is_timm(part):
                package, default = _parameter(class_of(part, registry), name)
                if (
                    package == "mmmcia"
                    or default is inspect.Parameter.empty
                    or (package == "mmpretrain" and default)
                ):
                    found.append((part, name))
    return found


def _parameter(kind: Any, name: str) -> tuple[str, Any]:
    """The package and default of the first base that names it; the others pass it on in ``**kwargs``."""
    for base in getattr(kind, "__mro__", ()):
        if "__init__" in vars(base) and (parameter := inspect.signature(base.__init__).parameters.get(name)):
            return base.__module__.partition(".")[0], parameter.default
    return kind.__module__.partition(".")[0], None


def fill(config: Any, values: Mapping[str, Any], registry: Registry = MODELS) -> None:
    """Put ``values`` in the `open_settings` of their names, in place."""
    for part, name in open_settings(config, values, registry):
        part[name] = values[name]


def fill_from_top_level(config: Config) -> None:
    """Fill in what the config states once at its top level, and what depends on the machine."""
    if not config.get("data_root") and "data_root" in config:
        raise InputError("this config names no data: add --data-root")
    with in_scope(config):
        loaders = [config[name] for name in LOADERS if config.get(name)]
        _fill_datasets(config, [loader["dataset"] for loader in loaders])
        if is_encoder(config):
            _fill_model(config)
    on_gpu = resolve_device(config.get("device")).type == "cuda"
    # Slurm and containers can allow a process fewer cores than its GPU's share of the machine.
    cores = min(usable_cores(), (os.cpu_count() or 1) // max(torch.cuda.device_count(), 1))
    for loader in loaders:
        # On a CPU, workers would only take cores from the model.
        machine = {"num_workers": min(cores, _MAX_WORKERS) * on_gpu, "pin_memory": on_gpu}
        loader.update({name: value for name, value in machine.items() if loader.get(name, ...) is None})
    for wrapper in dictionaries(config.get("optim_wrapper")):
        if isinstance(wrapper.get("optimizer"), dict):
            _fill_optimiser(wrapper["optimizer"], str(wrapper.get("constructor")))


def _fill_optimiser(optimiser: dict[str, Any], constructor: str) -> None:
    if optimiser.get("fused") == "auto":
        del optimiser["fused"]
        # Before PyTorch 2.4, fusing needs a GPU, and gradients with their parameters' strides.
        can_fuse = digit_version(torch.__version__) >= digit_version("2.4")
        if can_fuse and optimiser["type"] in ("Adam", "AdamW"):
            optimiser["fused"] = True
    if "LearningRateDecay" in constructor:  # it fails unless the decay is spelled out
        optimiser.setdefault("weight_decay", _parameter(class_of(optimiser, OPTIMIZERS), "weight_decay")[1])


def _fill_datasets(config: Config, datasets: list[dict[str, Any]]) -> None:
    parts = [part for part in dictionaries(datasets) if "type" in part]
    for part in parts:
        if "datasets" in part and config.get("default_scope") == "mmmcia":
            part.update(type=str(part["type"]).replace("mmengine.", "").replace("mmpretrain.", ""))
    ours = [
        part
        for part in parts
        if str(part["type"]).removeprefix("mmmcia.") in ("CropDataset", "SceneDataset", "UnlabelledCrops")
    ]
    values = {name: config.get(name) for name in ("data_root", "layout", "calibration")}
    fill(datasets, values, DATASETS)
    if config.get("patch") and _patch_size(config) is None:
        cells = config.get("patch_cells", {})
        config.patch.size = patch_size_for(config.train_dataloader.dataset, **cells)
    device = resolve_device(config.get("device"))
    left = "decoding" if decodes_jpegs(device, config.model.get("precision", "auto")) else "cutting"
    for part in ours:
        part.setdefault("patch", None)
        if device.type == "cuda":
            part.setdefault("on_device", left)
    for part, _ in open_settings(datasets, ["patch"], DATASETS):
        if not any(inner.get("pipeline") for inner in dictionaries(part)):
            part["patch"] = config.get("patch")
    if values["calibration"] and not any("calibration" in part for part in parts):
        raise InputError("calibration is set, and no data set of this config reads it")
    # A checkpoint must cut patches as the model was scored on them.
    pipelines = [part.get("pipeline") for part in parts]
    for step in dictionaries(pipelines):
        if "type" in step and class_of(step, TRANSFORMS) is JointPatchGeneration:
            config.patch = {**step, "type": "mmmcia.JointPatchGeneration"}
    if config.get("patch"):
        fill(
            [pipelines, [part.get("augment") for part in parts]],
            {"crop_size": _patch_size(config)},
            TRANSFORMS,
        )


def _fill_model(config: Config) -> None:
    top_level = config.pop("data_preprocessor", None)
    if top_level and config.model.setdefault("data_preprocessor", top_level) != top_level:
        raise InputError("data_preprocessor is set both at the top level and in the model; keep one")
    if config.get("patch"):
        fill(config.model, {"img_size": _patch_size(config)})
    for part in dictionaries(config.model):
        if is_timm(part):
            settings = self_contained(part, _patch_size(config) if config.get("patch") else None)
            part.clear()
            part.update(settings)


def _patch_size(config: Config) -> Any:
    return config.patch.get("size", 224)
