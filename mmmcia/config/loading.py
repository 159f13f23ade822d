"""A config file with the command line's changes."""

import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner

from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike
from mmmcia.utils.stack import SHIPPED_CONFIGS, mend_mmengine

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
# The top-level names that something reads, besides the runner's arguments.
_TOP_LEVEL = (
    *("data_root", "layout", "calibration", "patch", "patch_cells", "device"),
    *("runner_type", "custom_imports", "compile", "param_scheduler", "model_wrapper_cfg", "sync_bn"),
    *("find_unused_parameters", "activation_checkpointing", "efficient_conv_bn_eval"),
    *("tta_model", "tta_pipeline"),
)


def load_config(path: PathLike, options: Mapping[str, Any] | None = None) -> Config:
    """Load a file, or else the shipped config of that name, and apply ``--cfg-options``."""
    mend_mmengine()
    name = str(path).removeprefix("configs/").removesuffix(".py")
    found = next((file for file in (Path(path), SHIPPED_CONFIGS / f"{name}.py") if file.is_file()), None)
    if found is None:
        shipped = ", ".join(sorted(file.stem for file in SHIPPED_CONFIGS.glob("*.py")))
        raise InputError(f"{path}: no such config. Shipped ones include {shipped}")
    try:
        config = Config.fromfile(found)
        known = {*config, *_TOP_LEVEL, *inspect.signature(Runner).parameters}
        if unread := [option for option in options or {} if option.partition(".")[0] not in known]:
            raise InputError(
                f"{path}: nothing reads the option {unread[0]}; give its whole path in the config"
            )
        for option, value in (options or {}).items():
            if isinstance(value, str) and _is_module(config, option):
                raise InputError(
                    f"{path}: {option} is a dictionary with a type, and {value!r} is text; set {option}.type "
                    "and its arguments one by one, or replace it in a config of your own"
                )
        config.merge_from_dict(dict(options or {}))
    except (SyntaxError, NameError, TypeError, KeyError, ImportError) as error:
        raise InputError(f"{path}: {error}") from error
    return config


def _is_module(config: Any, dotted: str) -> bool:
    for name in dotted.split("."):
        config = config.get(name) if isinstance(config, Config | dict) else None
    return isinstance(config, dict) and "type" in config


def dictionaries(config: Any) -> Iterator[dict[str, Any]]:
    """Each dictionary in a config, at any depth, outer ones first."""
    if isinstance(config, dict):
        yield config
        config = list(config.values())
    if isinstance(config, list | tuple):
        for item in config:
            yield from dictionaries(item)


def set_data_root(config: Config, root: PathLike) -> None:
    """``--data-root``. A data set whose root the config set apart on purpose keeps it."""
    parts = [config.get(name) for name in (*LOADERS, "model")]  # a retriever holds its gallery's loader
    datasets = [part for part in dictionaries(parts) if "data_root" in part]
    stated = [dataset["data_root"] for dataset in datasets]
    old, config.data_root = config.get("data_root"), str(root)
    if None in stated:  # ours: those that leave it open follow the top level
        return
    if old is None and len(set(stated)) == 1:
        old = stated[0]
    following = [d for d in datasets if old is not None and Path(d["data_root"]).is_relative_to(old)]
    if not following:
        raise InputError(
            "--data-root: the config's data sets share no root; set each one's with --cfg-options"
        )
    for dataset in following:
        dataset["data_root"] = str(Path(root, Path(dataset["data_root"]).relative_to(old)))
