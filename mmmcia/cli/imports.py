"""What a command imports once it runs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from mmmcia.utils.errors import InputError
from mmmcia.utils.stack import import_mmpretrain

# OpenMMLab imports these at once. With SymPy and TorchDynamo, which they bring, they take as long as PyTorch.
_UNUSED_IN_EMBEDDING = (
    "transformers",
    "torchvision",
    "torchvision.ops.boxes",
    "mmengine.optim.optimizer.zero_optimizer",
    "mmengine.model.wrappers.fully_sharded_distributed",
    "mmengine._strategy.fsdp",
)


@contextmanager
def quick_imports() -> Iterator[None]:
    """Import PyTorch and MMPretrain without the garbage collector's passes, which add half a second.

    What the block imports lasts as long as the command, so it is left out of later passes too.
    """
    loaded = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > loaded:
            gc.freeze()
        gc.enable()


def import_for_embedding_only() -> None:
    """Import MMPretrain with placeholders for `_UNUSED_IN_EMBEDDING`. Later imports get the real modules.

    OpenMMLab keeps the placeholders: it then lacks Adafactor, ZeRO, FSDP and the multimodal models. So this
    suits only a process that ends with its command, and runs no user's code.
    """
    import_module("torch")  # it must see no placeholder
    loaded = {"transformers", "torchvision", "mmengine.optim"} & sys.modules.keys()
    placeholders = {} if loaded else {name: _Placeholder(name) for name in _UNUSED_IN_EMBEDDING}
    sys.modules.update(placeholders)
    try:
        vars(import_module("mmpretrain.utils.dependency"))["WITH_MULTIMODAL"] = False
        import_mmpretrain()
    finally:
        for name in placeholders:
            del sys.modules[name]


class _Placeholder(ModuleType):
    """Whatever is imported from it is an empty class, or another placeholder."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {}) if name[0].isupper() else _Placeholder(name)


def import_users_module(name: str) -> None:
    """``--import``: a file, or a module that is installed or in the current folder."""
    import_module("mmmcia.models")  # first, since a plain import of MMPretrain can fail
    folder, module = (Path(name).parent, Path(name).stem) if name.endswith(".py") else (Path(), name)
    sys.path.insert(0, str(folder.resolve()))
    try:
        import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"--import {name}: {error}") from error
