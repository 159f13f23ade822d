"""Reading files of weights, ours or anyone's, without running code from them."""

import collections
import io
import pickle
import types
import zipfile
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike

_DAMAGED = (RuntimeError, EOFError, OSError, LookupError, ValueError, TypeError, AttributeError)


def read_tensors(path: PathLike) -> dict[str, Any]:
    """The tensors and plain data of a PyTorch or safetensors file, on the CPU.

    MMEngine pickles its log buffers into checkpoints. Such objects come back as inert placeholders.
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        content = load_file(path) if Path(path).suffix == ".safetensors" else _read_pickled(Path(path))
    except InputError:
        raise
    except (*_DAMAGED, pickle.UnpicklingError, zipfile.BadZipFile, SafetensorError) as error:
        raise InputError(f"{path}: cut off, or not a file of weights") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: not a dictionary of weights")
    return content


def _read_pickled(path: Path) -> Any:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise InputError(f"{path}: a TorchScript program, not a checkpoint")
    try:
        return torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        reader = types.ModuleType("tensors_only")
        vars(reader).update(Unpickler=_TensorsOnly, load=lambda file, **kw: _TensorsOnly(file, **kw).load())
        # From memory, because PyTorch would first try to unpack a file as a tar archive.
        content = torch.load(io.BytesIO(path.read_bytes()), "cpu", pickle_module=reader, weights_only=False)
    if not isinstance(content, dict) or "format_version" in content:  # we never write an object
        raise InputError(f"{path}: holds more than tensors and plain data, so it is not opened")
    return content


class _Inert:
    """Stands in for every class and function that a file names, and does nothing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    def __call__(self, *args: Any, **kwargs: Any) -> "_Inert":
        return self

    def __setstate__(self, state: Any) -> None: ...

    def __setitem__(self, key: Any, value: Any) -> None: ...

    def extend(self, items: Any) -> None: ...


def _tensor(
    storage: Any, offset: int, size: tuple[int, ...], stride: tuple[int, ...], *_: Any
) -> torch.Tensor:
    return torch.empty(0, dtype=storage.dtype).set_(storage, offset, size, stride)


class _TensorsOnly(pickle.Unpickler):
    """Imports and calls nothing that the file names. It builds tensors and dictionaries."""

    def find_class(self, module: str, name: str) -> Any:
        return {
            "torch._utils._rebuild_tensor_v2": lambda *args: _tensor(*args),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "collections.OrderedDict": collections.OrderedDict,
            "collections.Counter": dict,  # a schedule's milestones
        }.get(f"{module}.{name}", _Inert)
