"""Finding pretrained weights: a file, a folder, an address or a repository on the Hugging Face hub."""

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch

from mmmcia.utils.errors import InputError
from mmmcia.utils.files import read_json

# A gallery knows its model by its weights, so those of the shipped configs must never change.
# All of them expect ImageNet's pixel statistics.
REVISIONS = {
    "timm/deit_tiny_patch16_224.fb_in1k": "80e968688553f219e4a86f940ed945a23709c16f",
    "timm/deit_small_patch16_224.fb_in1k": "91327a9c99f98fe6b524cd4d397b7226b80e1365",
    "timm/deit_base_patch16_224.fb_in1k": "b78cc5532a69df6bcad9c3a8d76653fd20b31ac6",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_SUFFIXES = (".pth", ".pt", ".bin", ".tar", ".safetensors")


def weights_file(source: str) -> Path:
    """The file on this machine, downloaded once if need be."""
    if urlparse(source).scheme in ("http", "https"):
        return _downloaded(source)
    path = Path(source).expanduser()
    if not _on_hub(source) and not path.is_dir():
        return path
    if found := next(filter(None, (_file_of(source, name) for name in _WEIGHTS)), None):
        return found
    raise InputError(f"{source}: holds neither {' nor '.join(_WEIGHTS)}")


def timm_card(source: str) -> dict[str, Any]:
    """The ``config.json`` that timm publishes beside its weights; empty where there is none."""
    if "://" in source:
        return {}
    folder = str(Path(source).parent) if Path(source).expanduser().is_file() else source
    card = read_json(file, dict) if (file := _file_of(folder, "config.json")) else {}
    return card if "architecture" in card else {}


def _on_hub(source: str) -> bool:
    return not (
        Path(source).expanduser().exists() or source.endswith(_SUFFIXES) or Path(source).is_absolute()
    )


def _file_of(source: str, name: str) -> Path | None:
    """A file of a folder, or of ``repository`` or ``repository@revision``. A cached one needs no network."""
    if not _on_hub(source):
        return path if (path := Path(source, name).expanduser()).is_file() else None
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import EntryNotFoundError, LocalEntryNotFoundError

    repository, _, given = source.partition("@")
    revision = given or REVISIONS.get(repository)
    try:
        cached = try_to_load_from_cache(repository, name, revision=revision)
        if cached is not None:  # it also remembers a file that the repository lacks
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the kinds depend on which HTTP client the hub's version uses
        if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
            return None
        raise InputError(
            f"{source}: cannot get {name} from the Hugging Face hub ({type(error).__name__}). "
            "Check the name and the connection, or set model.pretrained to a local file or folder"
        ) from error


def _downloaded(address: str) -> Path:
    name = f"{hashlib.sha256(address.encode()).hexdigest()[:8]}-{Path(urlparse(address).path).name}"
    path = Path(torch.hub.get_dir(), "checkpoints", name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(address, str(path))
        except OSError as error:
            raise InputError(f"{address}: cannot be downloaded ({error})") from error
    return path
