"""What a command imports once it runs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from mmmcia.utils.errors import InputError


@contextmanager
def quick_imports() -> Iterator[None]:
    """Import PyTorch and MMPretrain without the garbage collector's searches, which add half a second.

    What the block imports lasts as long as the command, so it is left out of later searches too.
    """
    loaded = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > loaded:
            gc.freeze()
        gc.enable()


def import_users_module(name: str) -> None:
    """``--import``: a file, or a module that is installed or in the current folder."""
    import_module("mmmcia.models")  # first, since a plain import of MMPretrain can fail
    folder, module = (Path(name).parent, Path(name).stem) if name.endswith(".py") else (Path(), name)
    sys.path.insert(0, str(folder.resolve()))
    try:
        import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"--import {name}: {error}") from error
