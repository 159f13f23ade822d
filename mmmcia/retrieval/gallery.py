"""A saved gallery that can be added to and searched."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock

from mmmcia.retrieval import segments
from mmmcia.retrieval.distances import split_evenly
from mmmcia.retrieval.embedded import Vectors, row_dots
from mmmcia.retrieval.search import best_rows
from mmmcia.retrieval.segments import Labels, Manifest
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike

Column = Sequence[str] | np.ndarray
_WRITTEN_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Matches:
    """Each query's best entries, best first, with ties in gallery order. All are (Q, min(top_k, size)).

    Attributes:
        indices: int64 positions in the gallery's label columns.
        scores: float32 cosine similarities.
        matched: Whether each score reaches the cut; all true in a gallery without one.
    """

    indices: np.ndarray
    scores: np.ndarray
    matched: np.ndarray


class Gallery:
    """A gallery as it stood when it was opened. Embeddings are mapped from disk, not loaded.

    Attributes:
        model: The fingerprint of the model that made the embeddings.
        cut: The cosine similarity under which an entry is no match, or None.
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.model, self.cut = manifest.model, manifest.cut
        self._folder, self._manifest = folder, manifest
        self._embeddings = [
            segments.read_embeddings(folder, part, manifest.width) for part in manifest.segments
        ]
        self._labels = segments.live_labels(
            (segments.read_labels(folder, part), part.live_rows()) for part in manifest.segments
        )

    @classmethod
    def open(cls, path: PathLike) -> "Gallery":
        """Open and verify a gallery. This takes no lock, so the folder may be read-only or being added to."""
        folder = Path(path)
        while True:
            manifest = segments.read_manifest(folder)
            try:
                return cls(folder, manifest)
            except InputError:
                # A writer may have merged a segment away since the manifest was read.
                if segments.read_manifest(folder) == manifest:
                    raise

    def __len__(self) -> int:
        return self._manifest.size

    @cached_property
    def images(self) -> np.ndarray:
        """(size,) objects of type str, like ``identities`` and ``cameras``, where "" is unknown."""
        return np.array(self._labels.images, object)

    @cached_property
    def identities(self) -> np.ndarray:
        return np.array(self._labels.identities, object)

    @cached_property
    def cameras(self) -> np.ndarray:
        return np.array(self._labels.cameras, object)

    def search(self, embeddings: np.ndarray, *, model: str, top_k: int = 5) -> Matches:
        """Find the entries most like each of ``embeddings`` (Q, D), which ``model`` made."""
        if top_k < 1:
            raise InputError(f"the number of results must be at least 1, not {top_k}")
        vectors = Vectors.checked(embeddings, "query embeddings")
        _check_model(self._folder, self._manifest, model, vectors.width)
        queries = vectors.values * vectors.scales[:, None]
        indices, scores = np.empty((len(queries), 0), np.int64), np.empty((len(queries), 0), np.float32)
        start = 0
        for part, entries in zip(self._manifest.segments, self._embeddings, strict=True):
            replaced = np.sort(np.array(part.replaced, np.int64))
            rows = best_rows(queries, entries, replaced, min(top_k, part.size))
            # Scored again one by one, so that copies of an embedding tie across segments too.
            found = [row_dots(entries[best], query) for best, query in zip(rows, queries, strict=True)]
            scores = np.hstack([scores, np.array(found, np.float32).reshape(rows.shape)])
            indices = np.hstack([indices, start + rows - replaced.searchsorted(rows)])
            start += part.size
        order = np.lexsort((indices, -scores))[:, :top_k]
        scores = np.take_along_axis(scores, order, axis=1).clip(-1, 1)
        matched = scores >= (-1 if self.cut is None else self.cut)
        return Matches(np.take_along_axis(indices, order, axis=1), scores, matched)


def add_to_gallery(
    path: PathLike,
    embeddings: np.ndarray,
    images: Column,
    identities: Column | None,
    cameras: Column | None,
    *,
    model: str,
    cut: float | None,
) -> int:
    """Add entries to the gallery in the folder ``path``, creating it if need be, and return its new size.

    Either all entries are added or none. Writers take turns.

    Args:
        embeddings: (n, D), stored at unit length.
        images: (n,) names, compared as text. An entry replaces any earlier one of its name, and goes last.
        identities, cameras: (n,) labels, or None if unknown.
        model: The fingerprint of the model. A gallery takes one model's embeddings only.
        cut: The cosine similarity under which an entry is no match. None keeps the gallery's.
    """
    folder = Path(path)
    vectors = Vectors.checked(embeddings, "embeddings")
    columns = {"images": images, "identities": identities, "cameras": cameras}
    labels = Labels(**{name: _as_text(name, column, len(vectors)) for name, column in columns.items()})
    if cut is not None and not -1 <= cut <= 1:
        raise InputError(f"the cut is a cosine similarity, from -1 to 1, not {cut}")
    # The manifest is looked for last: another writer may be creating this gallery, and writes it first.
    if folder.exists() and not (folder.is_dir() and segments.is_unused(folder)):
        segments.read_manifest(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / segments.LOCK):
        if not (folder / segments.MANIFEST).exists():
            segments.write_manifest(folder, Manifest(segments.FORMAT_VERSION, model, None, vectors.width, []))
        manifest = segments.read_manifest(folder)
        _check_model(folder, manifest, model, vectors.width)
        manifest.cut = manifest.cut if cut is None else float(cut)
        if len(vectors):
            _append(folder, manifest, vectors, labels)
        segments.write_manifest(folder, manifest)
        for leftover in segments.leftovers(folder, manifest):
            with suppress(
                OSError
            ):  # Windows keeps a file that a reader has open; the next writer tries again
                leftover.unlink()
    return manifest.size


def _append(folder: Path, manifest: Manifest, vectors: Vectors, labels: Labels) -> None:
    """Write the entries as the last segment, and update ``manifest`` in memory.

    An older segment is merged into it once it holds no more entries than come after it. That keeps
    log₂(size) segments at most, and fewer replaced rows in each than there are entries after it.
    """
    newest = dict(zip(labels.images, range(len(vectors)), strict=True))
    new_rows = np.sort(np.fromiter(newest.values(), np.int64))
    old = [(part, segments.read_labels(folder, part)) for part in manifest.segments]
    for part, held in old:
        again = np.flatnonzero(np.fromiter(map(newest.__contains__, held.images), bool))
        part.replaced = sorted({*part.replaced, *again.tolist()})
    sizes = [part.size for part, _ in old] + [len(new_rows)]
    kept = next((at for at in range(len(old)) if sizes[at] <= sum(sizes[at + 1 :])), len(old))
    merged = [(part, held, part.live_rows()) for part, held in old[kept:] if part.size]

    def blocks() -> Iterator[np.ndarray]:
        for part, _, rows in merged:
            stored = segments.read_embeddings(folder, part, manifest.width)
            yield from (stored[block] for block in split_evenly(rows, _WRITTEN_ROWS))
        for block in split_evenly(new_rows, _WRITTEN_ROWS):
            yield vectors.values[block] * vectors.scales[block, None]

    joined = segments.live_labels([*((held, rows) for _, held, rows in merged), (labels, new_rows)])
    manifest.segments[kept:] = [segments.write_segment(folder, blocks(), joined)]


def _as_text(name: str, column: Column | None, rows: int) -> list[str]:
    if column is None:
        return [""] * rows
    if len(column) != rows:
        raise InputError(f"{len(column)} {name} were given for {rows} embeddings")
    return list(map(str, column.tolist() if isinstance(column, np.ndarray) else column))


def _check_model(folder: Path, manifest: Manifest, model: str, width: int) -> None:
    if model != manifest.model:
        raise InputError(
            f"{folder}: the gallery holds embeddings of model {manifest.model}, not of {model}. "
            "Use that model, or index the images into a new gallery"
        )
    if width != manifest.width:
        raise InputError(f"{folder}: the gallery's embeddings are {manifest.width} wide, and these {width}")
