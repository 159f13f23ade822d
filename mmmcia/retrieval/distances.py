"""Distances from one query at a time to a whole gallery, computed in blocks of bounded size.

Euclidean distances are squared throughout, which keeps their order.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mmmcia.retrieval.embedded import Vectors, row_dots
from mmmcia.utils.errors import InputError

METRICS = ("cosine", "euclidean")
BLOCK_BYTES = 2**29
_BLOCK_QUERIES = 1024
_TILE_ROWS = 2048
# Multiply-adds from which PyTorch's faster product pays for the call, and for importing PyTorch too.
_WORTH_CALLING = 2e9
_WORTH_IMPORTING = 4e11

Rows = Iterator[tuple[int, np.ndarray]]
"""Pairs of a query's index and its (G,) float32 distances. The reader may change a row, but not keep it."""


def check_metric(metric: str) -> None:
    if metric not in METRICS:
        raise InputError(f"unknown metric {metric!r}: choose {' or '.join(METRICS)}")


def distance_rows(
    query: Vectors, gallery: Vectors, metric: str, device: str = "cpu", which: np.ndarray | None = None
) -> Rows:
    """Yield the row of each query in ``which`` (by default all), in that order. The gallery is not empty."""
    which = np.arange(len(query)) if which is None else which
    if device != "cpu":
        from mmmcia.retrieval.on_device import distance_blocks

        for indices, rows in distance_blocks(query, gallery, metric, device, which):
            yield from zip(indices, rows.cpu().numpy(), strict=True)
        return
    product = _choose_product(len(which) * gallery.values.size)
    blocks = split_evenly(which, min(_BLOCK_QUERIES, BLOCK_BYTES // (4 * len(gallery))))
    dots = np.empty((len(blocks[0]), len(gallery)), np.float32)
    # Tiles all have one shape, with no ragged edge, so that equal gallery rows are rounded alike and tie.
    tile_rows = min(_TILE_ROWS, -(-len(gallery) // 64) * 64)
    for block in filter(len, blocks):
        queries = query.values[block]
        for start in range(0, len(gallery), tile_rows):
            tile = gallery.values[start : start + tile_rows]
            padded = tile if len(tile) == tile_rows else np.pad(tile, ((0, tile_rows - len(tile)), (0, 0)))
            dots[: len(block), start : start + len(tile)] = product(queries, padded)[:, : len(tile)]
        for index, row in zip(block.tolist(), dots, strict=False):
            yield index, to_distances(row, query, index, gallery, metric)


def distances_to(query: Vectors, index: int, gallery: Vectors, metric: str) -> np.ndarray:
    """Distances (G,) from one query to a few gallery entries."""
    return to_distances(row_dots(gallery.values, query.values[index]), query, index, gallery, metric)


def to_distances(dots: Any, query: Vectors, index: Any, gallery: Vectors, metric: str) -> Any:
    """Turn one query's dot products (G,) into 1 − cosine or the squared Euclidean distance, in place.

    Scaling the products, not the embeddings, needs no normalised copy and keeps whole numbers' ties exact.
    Tensors serve too, and so do (Q, G) products with an ``index`` that makes the queries a column.
    """
    if metric == "cosine":
        dots *= gallery.scales
        dots *= -query.scales[index]
        dots += 1
    else:
        dots *= -2
        dots += gallery.squares
        dots += query.squares[index]
    return dots


def split_evenly(indices: np.ndarray, most: int) -> list[np.ndarray]:
    """The fewest runs of at most ``most`` indices, the longest first. No indices give one empty run."""
    return np.array_split(indices, max(1, -(-len(indices) // max(1, most))))


def worth_torch(multiply_adds: int) -> bool:
    return multiply_adds >= (_WORTH_CALLING if "torch" in sys.modules else _WORTH_IMPORTING)


def _choose_product(multiply_adds: int) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    if not worth_torch(multiply_adds):
        return lambda queries, tile: queries @ tile.T
    from mmmcia.retrieval.products import array_product

    return array_product
