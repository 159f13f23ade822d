"""Embeddings from any model, with one row for each row of a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmmcia.datasets.readers.embeddings import read_embeddings
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike


def read_row_embeddings(path: PathLike, rows: int) -> np.ndarray:
    """(rows, D) from an ``.npy``, which stays on disk until it is indexed, or from an embedding ``.npz``."""
    if Path(path).suffix.lower() == ".npz":
        vectors = read_embeddings(path)["embedding"]
    else:
        try:
            vectors = np.lib.format.open_memmap(path, "r")
        except (ValueError, EOFError) as error:
            raise InputError(f"{path}: not a whole .npy file of numbers, as numpy.save writes it") from error
    if vectors.ndim != 2 or vectors.dtype.kind not in "fiu" or not vectors.shape[1]:
        raise InputError(f"{path}: must be (rows, width) numbers, not {vectors.dtype} {vectors.shape}")
    if len(vectors) != rows:
        raise InputError(f"{path}: {len(vectors):,} embeddings for the table's {rows:,} rows")
    return vectors


class SceneEmbeddings(Sequence[np.ndarray]):
    """For each scene, the (boxes, D) rows of ``vectors`` that its views' ``rows`` name, read on demand."""

    def __init__(self, vectors: np.ndarray, scenes: Sequence[Scene], source: object) -> None:
        self._vectors, self._scenes, self._source = vectors, scenes, source

    def __len__(self) -> int:
        return len(self._scenes)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        if isinstance(index, slice):
            return SceneEmbeddings(self._vectors, self._scenes[index], self._source)
        rows = self._scenes[index].rows
        vectors = np.asarray(self._vectors[rows])
        for row in rows[~np.isfinite(vectors).all(axis=1)]:
            raise InputError(f"{self._source}, row {row}: the embedding holds NaN or infinite values")
        return vectors
