"""Checkpoints: tensors and plain data that say everything needed to use the model.

docs/architecture.md describes the format.
"""

import copy
import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS as ROOT_MODELS
from mmengine.registry import DefaultScope

from mmmcia.models.backbones.timm_model import is_timm
from mmmcia.models.build import build_part
from mmmcia.models.encoder import Encoder
from mmmcia.models.tensor_files import read_tensors
from mmmcia.models.weights import load_whole
from mmmcia.registry import MODELS
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, atomic_write
from mmmcia.version import __version__

FORMAT_VERSION = 1
_ONLY_FOR_TRAINING = ("pretrained", "checkpoint_path", "init_cfg", "_scope_", "trained", "cuda_graphs")
_LIBRARIES = ("torch", "mmengine", "mmcv", "mmpretrain", "mmdet")
_HARMLESS = (  # what a checkpoint may build of those libraries
    *("torch.nn.", "mmcv.cnn.bricks.", "mmpretrain.models.utils."),
    *(f"mmpretrain.models.{kind}." for kind in ("backbones", "necks", "losses")),
    *(
        f"mmpretrain.models.heads.{kind}_head"
        for kind in ("margin", "linear", "stacked", "vision_transformer")
    ),
)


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
    stored = plain(config, _ONLY_FOR_TRAINING)
    for backbone in _timm_backbones(stored):
        backbone.setdefault("global_pool", None)
    return stored


def _timm_backbones(config: Any) -> Iterator[dict[str, Any]]:
    if isinstance(config, dict):
        yield from (
            [config] if is_timm(config) else (b for part in config.values() for b in _timm_backbones(part))
        )


def without_folders(value: Any) -> Any:
    """`plain` data for a file that may be shared: of each absolute path, only the last part is left."""
    if isinstance(value, Mapping):
        return {key: without_folders(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_folders, value))
    path = value.removeprefix("local-dir:") if isinstance(value, str) else ""
    return PureWindowsPath(path).name if Path(path).is_absolute() or PureWindowsPath(path).drive else value


def versions() -> dict[str, str]:
    libraries = ("torch", "numpy", "mmengine", "mmcv", "mmpretrain")
    return {"mmmcia": __version__} | {name: str(import_module(name).__version__) for name in libraries}


def write_checkpoint(
    path: PathLike,
    state_dict: dict[str, torch.Tensor],
    model: Mapping[str, Any] | None = None,
    patch: Mapping[str, Any] | None = None,
    **rest: Any,
) -> None:
    """Write whole or not at all. Weights that are not finite never replace good ones.

    Without a ``model`` and its ``patch``, the file is MMEngine's kind, which needs its config.
    """
    if broken := [name for name, value in state_dict.items() if not value.isfinite().all()]:
        raise InputError(
            f"{path} is not written: {broken[0]} is no longer finite. The last checkpoint is kept"
        )
    content = plain({"state_dict": state_dict, "fitted": {}, "meta": {}, "versions": versions(), **rest})
    if model is not None and patch is not None:
        content |= {
            "format_version": FORMAT_VERSION,
            "model": stored_model(model),
            "patch": stored_model(patch),
        }
    else:  # MMPretrain renames the weights of layers that do not state their version
        versioned = copy.copy(state_dict)  # PyTorch keeps the versions in an attribute, which a copy has too
        versioned.update(content["state_dict"])
        content["state_dict"] = versioned
    with atomic_write(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # the zip writer's own failure hides that of the disk
            raise error.__context__ or error from None


def read_checkpoint(path: PathLike, stock: bool = False) -> dict[str, Any]:
    """Our checkpoint or, with ``stock``, also one that holds only a model's weights, as MMEngine's do."""
    content = read_tensors(path)
    if "state_dict" in content and "model" not in content:
        if stock:
            return {"meta": {}, "fitted": {}, **content}
        raise InputError(
            f"{path}: holds weights, but not the mmmcia.Encoder and patch that they belong to. "
            "Name it as load_from or model.pretrained in one of our configs, and train"
        )
    if "format_version" not in content:
        raise InputError(
            f"{path}: not an mmmcia checkpoint; for the authors' released files, use mmmcia convert"
        )
    if content["format_version"] != FORMAT_VERSION:
        raise InputError(f"{path}: format {content['format_version']} needs a newer mmmcia")
    for name in ("model", "patch", "state_dict", "fitted", "meta"):
        if not isinstance(content.get(name), dict):
            raise InputError(f"{path}: the checkpoint has no {name}")
    for backbone in _timm_backbones(content["model"]):
        backbone.setdefault("global_pool", "")  # where none is stored, it was trained on the last map
    return content


def check_buildable(checkpoint: Mapping[str, Any], source: object) -> None:
    """Refuse a stored config that could do more than build a network.

    MMEngine imports and calls any dotted name that it finds where a type belongs, and some layers
    take a type or a path under other keys, so no other text may look like either.
    """

    def check(key: object, value: Any) -> None:
        if key in _ONLY_FOR_TRAINING or not str(key).isidentifier():
            raise InputError(f"{source}: a checkpoint's config may not hold {key}")
        if key in ("type", "conv_type", "norm_layer") and value is not None:
            if not _is_allowed(value):
                raise InputError(
                    f"{source}: will not build {value!r} from a checkpoint. For a module of your own, "
                    "add --import with the file or package that registers it"
                )
        elif isinstance(value, dict):
            for name, item in value.items():
                # timm reads a dot in a model's name as the start of a tag, and never as a module.
                tagged = name == "model_name" and is_timm(value)
                check(name, str(item).replace(".", "_") if tagged else item)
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
    """Whether it names a layer, or what mmmcia or the user's program has registered. Nothing is imported."""
    scope, _, key = str(name).rpartition(".")
    children = ROOT_MODELS.children
    if scope:
        registries = [children[scope]] if scope in children else []
    else:
        registries = [MODELS, ROOT_MODELS, children["mmpretrain"]]
    found = next((r.module_dict[key] for r in registries if key in r.module_dict), None)
    if found is None:
        return False
    return found.__module__.startswith(_HARMLESS) or found.__module__.partition(".")[0] not in _LIBRARIES


def build_encoder(checkpoint: Mapping[str, Any], source: object) -> Encoder:
    """The checkpoint's model with its weights, ready to embed."""
    check_buildable(checkpoint, source)
    try:
        with DefaultScope.overwrite_default_scope("mmmcia"):  # the one in which it was vetted
            encoder = build_part(rebuildable(checkpoint["model"]))
    except (TypeError, KeyError, ValueError, AssertionError, RuntimeError) as error:
        raise InputError(f"{source}: its model cannot be built: {error}") from error
    load_whole(encoder, checkpoint["state_dict"], source)
    encoder.eval()
    return encoder


def rebuildable(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The config that builds a stored model."""
    return {**stored, "trained": True} if stored["type"] in ("Encoder", "mmmcia.Encoder") else dict(stored)
