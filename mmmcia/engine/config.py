"""Loading configs, and filling in what they leave to the data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.utils import digit_version

import mmmcia.registry  # noqa: F401 (it teaches `_base_` the name mmmcia)
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike
from mmmcia.utils.hardware import usable_cores
from mmmcia.utils.stack import SHIPPED_CONFIGS

_MAX_WORKERS = 12


def load_config(path: PathLike, options: Mapping[str, Any] | None = None) -> Config:
    """Load a file, or else the shipped config of that name, and apply ``--cfg-options``."""
    name = str(path).removeprefix("configs/").removesuffix(".py")
    found = next((file for file in (Path(path), SHIPPED_CONFIGS / f"{name}.py") if file.is_file()), None)
    if found is None:
        shipped = ", ".join(sorted(file.stem for file in SHIPPED_CONFIGS.glob("*.py")))
        raise InputError(f"{path}: no such config. Shipped ones include {shipped}")
    try:
        config = Config.fromfile(found)
        config.merge_from_dict(dict(options or {}))
    except (SyntaxError, NameError, TypeError, KeyError) as error:
        raise InputError(f"{path}: {error}") from error
    return config


def fill(config: Any, values: Mapping[str, Any], replace: bool = False) -> None:
    """In place and at any depth, give each key that is None and is named in ``values`` its value.

    Unlike a variable in a config file, this follows what a child config or ``--cfg-options`` changed.

    Args:
        replace: also set the keys that already have a value.
    """
    if isinstance(config, Config | dict):
        for key, value in list(config.items()):
            if key in values and (replace or value is None):
                config[key] = values[key]
            else:
                fill(value, values, replace)
    elif isinstance(config, list | tuple):
        for item in config:
            fill(item, values, replace)


def fill_from_top_level(config: Config) -> None:
    """Fill in what the config states once at its top level, and what depends on the machine."""
    if not config.get("data_root") and "data_root" in config:
        raise InputError("this config names no data: add --data-root")
    size = config.patch.get("size", 224)
    on_gpu = torch.cuda.is_available()
    # Slurm and containers can allow a process fewer cores than its GPU's share of the machine.
    cores = min(usable_cores(), (os.cpu_count() or 1) // max(torch.cuda.device_count(), 1))
    values = {name: config.get(name) for name in ("data_root", "layout", "calibration", "patch")}
    values |= {"img_size": size, "crop_size": size, "pin_memory": on_gpu}
    # On a CPU, workers would only take cores from the model.
    values["num_workers"] = min(cores, _MAX_WORKERS) if on_gpu else 0
    values["fused"] = on_gpu or digit_version(torch.__version__) >= digit_version("2.4")
    fill(config, values)
