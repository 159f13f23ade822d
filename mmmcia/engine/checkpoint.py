"""Checkpoints: tensors and plain data that say everything needed to use the model.

docs/architecture.md describes the format.
"""

import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS as ROOT_MODELS

from mmmcia.models import Encoder
from mmmcia.models.build import build_part
from mmmcia.models.weights import load_whole, read_tensors
from mmmcia.registry import MODELS
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, atomic_write
from mmmcia.version import __version__

FORMAT_VERSION = 1
_ONLY_FOR_TRAINING = ("pretrained", "init_cfg", "_scope_")
_LAYERS = ("torch.nn.", "mmcv.cnn.bricks.", "mmpretrain.models.utils.")
_PARTS = ("mmpretrain.models.backbones.", "mmpretrain.models.necks.", "mmpretrain.models.losses.", *_LAYERS)


def plain(value: Any, without: tuple[str, ...] = ()) -> Any:
    """A copy made only of what ``weights_only=True`` loads on every PyTorch. Other objects become text."""
    if isinstance(value, Mapping):
        return {key: plain(item, without) for key, item in value.items() if key not in without}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(plain(item, without) for item in value)
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if value is None or isinstance(value, int | float | str):
        return value
    return getattr(value, "__name__", None) or str(value)


def stored_model(config: Mapping[str, Any]) -> dict[str, Any]:
    """A model's config as checkpoints hold it: what to build, and not where its first weights came from."""
    return plain(config, _ONLY_FOR_TRAINING)


def versions() -> dict[str, str]:
    libraries = ("torch", "numpy", "mmengine", "mmcv", "mmpretrain")
    return {"mmmcia": __version__} | {name: str(import_module(name).__version__) for name in libraries}


def write_checkpoint(
    path: PathLike,
    state_dict: Mapping[str, torch.Tensor],
    model: Mapping[str, Any],
    patch: Mapping[str, Any],
    **rest: Any,
) -> None:
    """Write whole or not at all. Weights that are not finite never replace good ones."""
    if broken := [name for name, value in state_dict.items() if not value.isfinite().all()]:
        raise InputError(
            f"{path} is not written: {broken[0]} is no longer finite. The last checkpoint is kept"
        )
    content = {"format_version": FORMAT_VERSION, "model": stored_model(model), "patch": stored_model(patch)}
    content |= plain({"state_dict": state_dict, "fitted": {}, "meta": {}, "versions": versions(), **rest})
    with atomic_write(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # the zip writer's own failure hides that of the disk
            raise error.__context__ or error from None


def read_checkpoint(path: PathLike) -> dict[str, Any]:
    content = read_tensors(path)
    if "format_version" not in content:
        raise InputError(
            f"{path}: not an mmmcia checkpoint; for the authors' released files, use mmmcia convert"
        )
    if content["format_version"] != FORMAT_VERSION:
        raise InputError(f"{path}: format {content['format_version']} needs a newer mmmcia")
    for name in ("model", "patch", "state_dict", "fitted", "meta"):
        if not isinstance(content.get(name), dict):
            raise InputError(f"{path}: the checkpoint has no {name}")
    return content


def check_buildable(checkpoint: Mapping[str, Any], source: object) -> None:
    """Refuse a stored config that could do more than build a network.

    MMEngine imports and calls any dotted name that it finds where a type belongs, and some layers
    take a type or a path under other keys, so no other text may look like either.
    """

    def check(key: object, value: Any) -> None:
        if key in _ONLY_FOR_TRAINING or not str(key).isidentifier():
            raise InputError(f"{source}: a checkpoint's config may not hold {key}")
        if key in ("type", "conv_type"):
            if not _is_allowed(value):
                raise InputError(
                    f"{source}: will not build {value!r} from a checkpoint. Allowed are mmpretrain's "
                    "backbones and necks, and what mmmcia or your program has put in mmmcia.registry.MODELS"
                )
        elif isinstance(value, dict):
            for item in value.items():
                check(*item)
        elif isinstance(value, list | tuple):
            for item in value:
                check(key, item)
        elif isinstance(value, str) and key != "cameras" and not re.fullmatch(r"[\w-]*", value):
            raise InputError(f"{source}: a checkpoint's config may not hold {key}={value!r}")

    check("model", checkpoint["model"])
    if checkpoint["patch"].get("type") not in ("mmmcia.JointPatchGeneration", "JointPatchGeneration"):
        raise InputError(f"{source}: a checkpoint's patch must be a JointPatchGeneration")
    check("patch", {key: value for key, value in checkpoint["patch"].items() if key != "type"})


def _is_allowed(name: object) -> bool:
    scope, _, key = str(name).rpartition(".")
    if scope in ("", "mmmcia") and key in MODELS.module_dict:
        return True
    if scope not in ("", "mmpretrain") or key == "TIMMBackbone":  # it downloads and opens files
        return False
    found = ROOT_MODELS.children["mmpretrain"].module_dict.get(key) or ROOT_MODELS.module_dict.get(key)
    return found is not None and found.__module__.startswith(_PARTS)


def build_encoder(checkpoint: Mapping[str, Any], source: object) -> Encoder:
    """The checkpoint's model with its weights, ready to embed."""
    check_buildable(checkpoint, source)
    try:
        encoder = build_part(checkpoint["model"])
    except (TypeError, KeyError, ValueError, AssertionError, RuntimeError) as error:
        raise InputError(f"{source}: its model cannot be built: {error}") from error
    load_whole(encoder, checkpoint["state_dict"], source)
    encoder.eval()
    return encoder
