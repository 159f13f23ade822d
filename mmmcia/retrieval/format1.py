"""Reading a gallery of format 1: a manifest, and segments that each hold embeddings and their labels."""

import re
import zlib
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from mmmcia.retrieval.entries import Entry, Header, ImagePaths
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import read_json

MANIFEST = "gallery.json"
FILES = re.compile(r"\.?([0-9a-f]{32}\.(f32|json)|gallery\.(json|lock))(\.\w+\.partial)?")


class _Labels(msgspec.Struct):
    images: list[str]
    identities: list[str]
    cameras: list[str]


class _Segment(msgspec.Struct):
    """``name``.f32 holds unit embeddings and ``name``.json their labels. ``replaced`` rows do not count."""

    # The pattern keeps a name from pointing out of the folder.
    name: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]
    rows: Annotated[int, msgspec.Meta(ge=1, le=2**40)]
    embeddings_crc32: int
    labels_crc32: int
    replaced: list[int]


class _Manifest(msgspec.Struct):
    format_version: Annotated[int, msgspec.Meta(ge=1, le=1)]
    model: str
    cut: Annotated[float, msgspec.Meta(ge=-1, le=1)] | None
    width: Annotated[int, msgspec.Meta(ge=1, le=2**20)]
    segments: list[_Segment]


def read_header(folder: Path) -> Header:
    manifest = read_json(folder / MANIFEST, _Manifest)
    return Header(manifest.model, manifest.width, manifest.cut)


def read_entries(folder: Path) -> tuple[list[Entry], np.ndarray]:
    """The entries that count, in order, and their (n, D) embeddings. Every checksum is verified."""
    manifest, paths = read_json(folder / MANIFEST, _Manifest), ImagePaths(folder)
    entries, parts = [], []
    for segment in manifest.segments:
        values = _verified(folder / f"{segment.name}.f32", segment.embeddings_crc32)
        text = _verified(folder / f"{segment.name}.json", segment.labels_crc32)
        try:
            labels = msgspec.structs.astuple(msgspec.json.decode(text.data, type=_Labels))
            live = np.delete(np.arange(segment.rows), segment.replaced)
            parts.append((values.view("<f4").reshape(segment.rows, manifest.width), live))
            images, identities, cameras = labels
            entries += [Entry(*paths.split(images[n]), identities[n], cameras[n], "") for n in live.tolist()]
        except (ValueError, IndexError, MemoryError) as error:
            raise damaged(folder / MANIFEST, f"it does not fit segment {segment.name}") from error
    embeddings, start = np.empty((len(entries), manifest.width), np.float32), 0
    for values, live in parts:
        values.take(live, axis=0, out=embeddings[start : start + len(live)], mode="clip")  # with no buffer
        start += len(live)
    return entries, embeddings


def _verified(path: Path, checksum: int) -> np.ndarray:
    try:
        content = np.asarray(np.memmap(path, np.uint8, "r"))
    except (OSError, ValueError) as error:
        raise damaged(path, getattr(error, "strerror", error)) from error
    if zlib.crc32(content.data) != checksum:
        raise damaged(path, "it does not match the manifest")
    return content


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: the gallery is damaged ({cause}); restore it, or index the images again")
