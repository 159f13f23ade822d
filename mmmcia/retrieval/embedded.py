"""Embeddings with their labels, and the checks that they pass before any distance is taken."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmmcia.utils.errors import InputError

# A squared Euclidean distance is at most four times the larger squared length, and must stay finite.
_MAX_SQUARED_LENGTH = np.finfo(np.float32).max / 8
_MIN_LENGTH = np.float32(1e-12)


@dataclass(frozen=True, eq=False)
class Embedded:
    """Crops as a model sees them. Labels are compared as text, so 7 and "7" are the same.

    Attributes:
        embeddings: (n, D) float32.
        identities: (n,) text or integers. "" matches nothing, not even another "".
        cameras: (n,) text or integers, or None. "" is an unknown camera, which is never junk.
    """

    embeddings: np.ndarray
    identities: np.ndarray
    cameras: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name, labels in (("identities", self.identities), ("cameras", self.cameras)):
            if labels is not None and np.shape(labels) != (len(self),):
                raise InputError(f"{name} has shape {np.shape(labels)}, for {len(self)} embeddings")

    def __len__(self) -> int:
        return len(self.embeddings)


@dataclass(frozen=True, eq=False)
class Vectors:
    """Finite float32 ``values`` (n, D), their squared lengths (n,) and the ``scales`` (n,) to unit length."""

    values: np.ndarray
    squares: np.ndarray
    scales: np.ndarray

    @classmethod
    def checked(cls, embeddings: np.ndarray, name: str) -> "Vectors":
        """Wrap (n, D) numbers, with no copy if they are contiguous float32. Errors start with ``name``."""
        values = np.asarray(embeddings)
        if values.ndim != 2 or values.dtype.kind not in "fiub" or not values.shape[1]:
            raise InputError(f"{name} must be (rows, width) numbers, not {values.dtype} {values.shape}")
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.ascontiguousarray(values, np.float32)
            squares = row_dots(values, values)
        if (bad := ~(squares < _MAX_SQUARED_LENGTH)).any():
            raise InputError(f"{name}, row {bad.argmax()}: NaN, infinite or huge values")
        return cls(values, squares, 1 / np.maximum(np.sqrt(squares), _MIN_LENGTH))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: np.ndarray | slice) -> "Vectors":
        return Vectors(self.values[index], self.squares[index], self.scales[index])

    def map(self, function: Callable[[np.ndarray], Any]) -> "Vectors":
        return Vectors(function(self.values), function(self.squares), function(self.scales))

    def padded(self, rows: int) -> "Vectors":
        """With zeros up to ``rows``."""
        if rows == len(self):
            return self
        return self.map(lambda part: np.pad(part, [(0, rows - len(self)), (0, 0)][: part.ndim]))

    @property
    def width(self) -> int:
        return self.values.shape[1]


def checked_pair(query: np.ndarray, gallery: np.ndarray) -> tuple[Vectors, Vectors]:
    """Check (Q, D) and (G, D) embeddings, each alone and against the other."""
    pair = Vectors.checked(query, "query embeddings"), Vectors.checked(gallery, "gallery embeddings")
    if pair[0].width != pair[1].width:
        raise InputError(
            f"query embeddings are {pair[0].width} wide and gallery embeddings {pair[1].width}: "
            "embed both with the same model"
        )
    return pair


def row_dots(rows: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Dot product (n,) of each of ``rows`` (n, D) with ``other``, which is (D,) or (n, D).

    One product a row, so equal rows give equal results; a matrix-vector kernel rounds its last rows
    differently from the rest.
    """
    return np.matmul(rows[:, None, :], other[..., None])[:, 0, 0]
