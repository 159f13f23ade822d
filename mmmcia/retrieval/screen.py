"""Cosine rows for scoring at bf16 speed, with the ranks that fp32 gives.

A target's rank depends only on which side of it each error lies. A bf16 product, whose error has a known
bound, settles that for most entries; the rest get a second look in fp32.
"""

import numpy as np
import torch

from mmmcia.retrieval.distances import (
    BLOCK_BYTES,
    Rows,
    distance_rows,
    distances_to,
    split_evenly,
    to_distances,
)
from mmmcia.retrieval.embedded import Vectors, row_dots
from mmmcia.retrieval.products import as_tensor, product
from mmmcia.retrieval.targets import Targets

_BF16_ROUNDING, _FP32_ROUNDING = 2.0**-8, 2.0**-24
_TILE_ROWS = 1024
_SAMPLE_ROWS = 1024
# Screening saves half of an fp32 row, which is the cost of a second look at this share of the gallery.
_MAX_SECOND_LOOKS = 1 / 100
_SIFTS_PER_LOOK = 32


def screened_rows(query: Vectors, gallery: Vectors, targets: Targets) -> Rows:
    """Rows of ``targets.scored``, in no set order, on which each entry is on the right side of each target.

    Queries whose targets lie deep among the errors, going by a sample of the gallery, take plain fp32 rows.
    """
    query_error, gallery_error = _rounding_errors(query), _rounding_errors(gallery).max()
    # Cauchy-Schwarz on the operands' rounding, then the fp32 sums and scalings of both products.
    bounds = query_error + gallery_error + query_error * gallery_error
    bounds += 2 * (query.width + 4) * _FP32_ROUNDING

    sample = gallery[np.random.default_rng(0).permutation(len(gallery))[:_SAMPLE_ROWS]]
    bands = {}
    for index, row in _rough_rows(query, sample, targets.scored):
        band = _bands(distances_to(query, index, gallery[targets.of(index)], "cosine"), bounds[index])
        unsure, sifted = _unsure(row, *band)
        if len(unsure) + sifted / _SIFTS_PER_LOOK <= _MAX_SECOND_LOOKS * len(sample):
            bands[index] = band

    screened = np.array(list(bands), np.int64)
    for index, row in _rough_rows(query, gallery, screened):
        unsure, _ = _unsure(row, *bands[index])  # the targets are among them
        for part in split_evenly(unsure, 64):  # few enough to be gathered within the cache
            row[part] = distances_to(query, index, gallery[part], "cosine")
        yield index, row
    yield from distance_rows(query, gallery, "cosine", which=np.setdiff1d(targets.scored, screened))


def _rounding_errors(vectors: Vectors) -> np.ndarray:
    """How far bf16 moves each vector, as a share of its length: (n,)."""
    squares = []
    for start in range(0, len(vectors), 64):
        tile = as_tensor(vectors.values[start : start + 64])
        moved = (tile - tile.bfloat16().float()).numpy()
        squares.append(row_dots(moved, moved))
    return np.sqrt(np.concatenate(squares)) * vectors.scales


def _rough_rows(query: Vectors, gallery: Vectors, which: np.ndarray) -> Rows:
    blocks = split_evenly(which, min(2048, BLOCK_BYTES // (2 * len(gallery))))
    dots = torch.empty((len(blocks[0]), len(gallery)), dtype=torch.bfloat16)
    for block in filter(len, blocks):
        queries = as_tensor(query.values[block]).bfloat16()
        for start in range(0, len(gallery), _TILE_ROWS):
            tile = as_tensor(gallery.values[start : start + _TILE_ROWS]).bfloat16()
            dots[: len(block), start : start + len(tile)] = product(queries, tile)
        # A bf16 number is the upper half of an fp32 one; widening it in NumPy wakes no threads for each row.
        for index, bits in zip(block.tolist(), dots.view(torch.int16).numpy().view(np.uint16), strict=False):
            row = np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)
            yield index, to_distances(row, query, index, gallery, "cosine")


def _bands(distances: np.ndarray, bound: float) -> tuple[np.ndarray, np.ndarray]:
    """Ascending lower and upper edges (T,) around the targets, between which a rough distance is unsure."""
    distances = np.sort(distances)
    # The product itself is returned in bf16, which adds an error in proportion to the cosine.
    margins = (bound + _BF16_ROUNDING * np.abs(1 - distances)) * (1 + 4 * _BF16_ROUNDING)
    return np.sort(distances - margins), np.sort(distances + margins)


def _unsure(row: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, int]:
    """Indices of the entries within some band, and how many entries were sifted to find them."""
    near = np.flatnonzero(row <= upper[-1])
    distances = row[near]
    return near[lower.searchsorted(distances, "right") > upper.searchsorted(distances, "left")], len(near)
