"""A gallery on disk: a folder of segments that never change, and a manifest that names the current ones.

Replacing the manifest is the only step that changes what a reader sees.
"""

import re
import uuid
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from mmmcia.utils.errors import InputError
from mmmcia.utils.files import atomic_write, read_json

FORMAT_VERSION = 1
MANIFEST = "gallery.json"
LOCK = "gallery.lock"
_STORED = np.dtype("<f4")
_OUR_FILES = re.compile(r"[0-9a-f]{32}\.(f32|json)|\.([0-9a-f]{32}\.(f32|json)|gallery\.json)\.\w+\.partial")


class Labels(msgspec.Struct):
    images: list[str]
    identities: list[str]
    cameras: list[str]


class Segment(msgspec.Struct):
    """``name``.f32 holds unit embeddings and ``name``.json their labels. ``replaced`` rows do not count."""

    # The pattern keeps a name from pointing out of the folder.
    name: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]
    rows: Annotated[int, msgspec.Meta(ge=1, le=2**40)]
    embeddings_crc32: int
    labels_crc32: int
    replaced: list[int]

    def __post_init__(self) -> None:
        if len({row for row in self.replaced if 0 <= row < self.rows}) != len(self.replaced):
            raise ValueError("a replaced row is repeated or out of range")
        if not self.size:
            raise ValueError("every row of a segment is replaced")

    @property
    def size(self) -> int:
        return self.rows - len(self.replaced)

    def live_rows(self) -> np.ndarray:
        return np.delete(np.arange(self.rows), self.replaced)


class Manifest(msgspec.Struct):
    format_version: int
    model: str
    cut: Annotated[float, msgspec.Meta(ge=-1, le=1)] | None
    width: Annotated[int, msgspec.Meta(ge=1)]
    segments: list[Segment]

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)


class _Version(msgspec.Struct):
    format_version: int


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder}: not a gallery, which is a folder that holds {MANIFEST}")
    if (version := read_json(path, _Version).format_version) != FORMAT_VERSION:
        raise InputError(f"{path}: format {version} needs a newer mmmcia")
    return read_json(path, Manifest)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with atomic_write(folder / MANIFEST) as file:
        file.write(msgspec.json.encode(manifest))


def read_labels(folder: Path, segment: Segment) -> Labels:
    """The labels of every row, replaced ones included."""
    path = folder / f"{segment.name}.json"
    try:
        content = path.read_bytes()
        labels = msgspec.json.decode(content, type=Labels)
    except (OSError, ValueError, RecursionError) as error:
        raise _damaged(path, error) from error
    lengths = {len(column) for column in msgspec.structs.astuple(labels)}
    if zlib.crc32(content) != segment.labels_crc32 or lengths != {segment.rows}:
        raise _damaged(path, "it does not match the manifest")
    return labels


def read_embeddings(folder: Path, segment: Segment, width: int) -> np.ndarray:
    """The (rows, width) embeddings of every row, mapped read-only."""
    path = folder / f"{segment.name}.f32"
    try:
        values = np.asarray(np.memmap(path, _STORED, "r")).reshape(segment.rows, width)
    except (OSError, ValueError) as error:
        raise _damaged(path, error if isinstance(error, OSError) else "it has the wrong size") from error
    if zlib.crc32(values.data) != segment.embeddings_crc32:
        raise _damaged(path, "it does not match the manifest")
    return values


def live_labels(parts: Iterable[tuple[Labels, np.ndarray]]) -> Labels:
    """Join the given rows, which ascend, of several segments' labels."""
    joined = Labels([], [], [])
    for labels, rows in parts:
        for column, part in zip(*map(msgspec.structs.astuple, (joined, labels)), strict=True):
            column.extend(part if len(rows) == len(part) else map(part.__getitem__, rows.tolist()))
    return joined


def write_segment(folder: Path, blocks: Iterable[np.ndarray], labels: Labels) -> Segment:
    """Store ``blocks`` of unit embeddings, each (n, D), which together have one row for each label."""
    name, checksum = uuid.uuid4().hex, 0
    try:
        content = msgspec.json.encode(labels)
    except UnicodeEncodeError as error:
        raise InputError(f"{folder}: the name {error.object!r} is not valid Unicode text") from error
    with atomic_write(folder / f"{name}.f32") as file:
        for block in blocks:
            stored = np.ascontiguousarray(block, _STORED).data
            checksum = zlib.crc32(stored, checksum)
            file.write(stored)
    with atomic_write(folder / f"{name}.json") as file:
        file.write(content)
    return Segment(name, len(labels.images), checksum, zlib.crc32(content), [])


def is_unused(folder: Path) -> bool:
    """Whether a folder holds nothing but what a writer makes before its first manifest."""
    return all(path.name == LOCK or path.name.startswith(f".{MANIFEST}.") for path in folder.iterdir())


def leftovers(folder: Path, manifest: Manifest) -> list[Path]:
    """Segments that were merged away, and the files of writers that were killed."""
    current = {segment.name for segment in manifest.segments}
    return [path for path in folder.iterdir() if _OUR_FILES.fullmatch(path.name) and path.stem not in current]


def _damaged(path: Path, cause: object) -> InputError:
    cause = getattr(cause, "strerror", cause)
    return InputError(f"{path}: the gallery is damaged ({cause}); restore it, or index the images again")
