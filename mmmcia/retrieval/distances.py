"""Distances from one query at a time to a whole gallery, computed in blocks of bounded size.

Euclidean distances are squared throughout, which keeps their order.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from mmmcia.retrieval.embedded import Vectors, row_dots
from mmmcia.utils.blocks import blocks
from mmmcia.utils.errors import InputError
from mmmcia.utils.hardware import resolve_device

METRICS = ("cosine", "euclidean")
BLOCK_BYTES = 2**29
_BLOCK_QUERIES = 1024
_TILE_ROWS = 2048
_DEVICE_BLOCK_BYTES = 2**26  # a GPU sorts its block, which takes several times the block's memory
TORCH_FROM = 2e11  # multiply-adds from which PyTorch's faster product pays for importing it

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
    for block, distances in distance_blocks(query, gallery, metric, device, which):
        rows = distances if isinstance(distances, np.ndarray) else distances.cpu().numpy()
        yield from zip(block, rows, strict=True)


def distance_blocks(
    query: Vectors, gallery: Vectors, metric: str, device: str, which: np.ndarray
) -> Iterator[tuple[list[int], Any]]:
    """Runs of the queries in ``which``, each with its (B, G) distances, which the next run overwrites.

    They are tensors on ``device``, or arrays if the work is too small to import PyTorch for.
    """
    place, product = _arithmetic(device, len(which) * gallery.values.size)
    most_bytes = BLOCK_BYTES if device == "cpu" else _DEVICE_BLOCK_BYTES
    query_blocks = split_evenly(which, min(_BLOCK_QUERIES, most_bytes // (4 * len(gallery))))
    distances = place(np.empty((len(query_blocks[0]), len(gallery)), np.float32))
    # Tiles all have one shape, with no ragged edge, so that equal gallery rows are rounded alike and tie.
    tile_rows = min(_TILE_ROWS, -(-len(gallery) // 64) * 64)
    tiles = [(span, gallery[span].padded(tile_rows).map(place)) for span in blocks(len(gallery), tile_rows)]
    for block in filter(len, query_blocks):
        queries = query[block].map(place)
        for span, tile in tiles:
            part = to_distances(product(queries.values, tile.values), queries, np.s_[:, None], tile, metric)
            distances[: len(block), span] = part[:, : len(gallery) - span.start]
        yield block.tolist(), distances[: len(block)]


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


def _arithmetic(device: str, multiply_adds: int) -> tuple[Callable[[np.ndarray], Any], Callable[..., Any]]:
    """How to put an array where the work is done, and all dot products (Q, G) of (Q, D) with (G, D) there."""
    if device == "cpu" and multiply_adds < TORCH_FROM:
        return np.asarray, lambda queries, tile: queries @ tile.T
    from mmmcia.retrieval import products

    return partial(products.as_tensor, device=resolve_device(device)), products.product
