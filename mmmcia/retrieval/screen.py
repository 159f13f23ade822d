"""Cosine rows for scoring at nearly bf16 speed, with the ranks that fp32 gives.

Entries behind a query's last target change no score. A bf16 product, whose error has a known bound, rules
most of them out, and only the entries that pass are multiplied in fp32.
"""

import warnings

import numpy as np
import torch
from scipy.sparse import csr_matrix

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

_BLOCK_QUERIES = 2048
_TILE_ROWS = 1024
_SAMPLE_ROWS = 1024
# Past this share of the gallery, multiplying the entries that pass costs more than the screen saves.
_MAX_PASSING = 1 / 16


def screened_rows(query: Vectors, gallery: Vectors, targets: Targets) -> Rows:
    """Rows of ``targets.scored``, in no set order. Entries behind the last target may be infinite.

    Queries whose last target lies deep, going by a sample of the gallery, take plain fp32 rows.
    """
    floors = _floors(query, gallery, targets)
    sample = _unit_bf16(gallery[np.random.default_rng(0).permutation(len(gallery))[:_SAMPLE_ROWS]])
    shallow = np.zeros(len(query), bool)
    for block in split_evenly(targets.scored, _BLOCK_QUERIES):
        passing = _bits(product(sample, _unit_bf16(query[block]))) >= floors[block]
        shallow[block] = (floors[block] > 0) & (passing.mean(axis=0) <= _MAX_PASSING)
    # These go first: their block is given back whole, while the screen's small arrays stay in the heap.
    yield from distance_rows(query, gallery, "cosine", which=targets.scored[~shallow[targets.scored]])

    # An entry that passes is held three times over, at eight bytes each.
    most = min(_BLOCK_QUERIES, int(BLOCK_BYTES / (24 * _MAX_PASSING * len(gallery))))
    for block in filter(len, split_evenly(np.flatnonzero(shallow), most)):
        dots = _passing_dots(query[block], gallery, floors[block])
        for place, index in enumerate(block.tolist()):
            span = slice(*dots.indptr[place : place + 2])
            row = np.full(len(gallery), -np.inf, np.float32)
            row[dots.indices[span]] = dots.data[span]
            yield index, to_distances(row, query, index, gallery, "cosine")


def _floors(query: Vectors, gallery: Vectors, targets: Targets) -> np.ndarray:
    """For each query, the bits of a bf16 cosine that every entry as near as its last target must reach."""
    last = np.zeros(len(query), np.float32)
    for index in targets.scored.tolist():
        last[index] = 1 - distances_to(query, index, gallery[targets.of(index)], "cosine").max()
    query_error, gallery_error = _rounding_errors(query), _rounding_errors(gallery).max()
    # Cauchy-Schwarz on what bf16 takes from the operands, then the three fp32 sums that are compared.
    bound = query_error + gallery_error + query_error * gallery_error + 4 * (query.width + 8) * 2.0**-24
    # The product's result is rounded to bf16 as the floor is here, and rounding keeps order.
    return _bits(torch.from_numpy(last - bound).bfloat16())


def _bits(values: torch.Tensor) -> np.ndarray:
    """bf16 numbers as int16, which compare with a positive one as the numbers do, and much faster."""
    return values.view(torch.int16).numpy()


def _unit_bf16(vectors: Vectors) -> torch.Tensor:
    return _unit(vectors).bfloat16()


def _unit(vectors: Vectors) -> torch.Tensor:
    return as_tensor(vectors.values) * as_tensor(vectors.scales)[:, None]


def _rounding_errors(vectors: Vectors) -> np.ndarray:
    """How far bf16 moves each vector at unit length: (n,)."""
    # Filled in place: small results kept between the freed tiles would fragment the heap.
    squares = np.empty(len(vectors), np.float32)
    for start in range(0, len(vectors), 64):
        tile = _unit(vectors[start : start + 64])
        moved = (tile - tile.bfloat16().float()).numpy()
        squares[start : start + 64] = row_dots(moved, moved)
    return np.sqrt(squares)


def _passing_dots(query: Vectors, gallery: Vectors, floors: np.ndarray) -> csr_matrix:
    """Sparse (Q, G) fp32 dot products of the pairs whose bf16 cosine reaches the query's floor."""
    rough, exact = _unit_bf16(query), as_tensor(query.values)
    counts, queries, dots = [], [], []
    # Pairs go in gallery order, so that each is multiplied while both of its vectors are in the cache.
    for start in range(0, len(gallery), _TILE_ROWS):
        tile = gallery[start : start + _TILE_ROWS]
        passing = np.flatnonzero(_bits(product(_unit_bf16(tile), rough)) >= floors).astype(np.int32)
        starts = passing.searchsorted(np.arange(len(tile) + 1, dtype=np.int32) * len(query)).astype(np.int32)
        counts.append(np.diff(starts))
        queries.append(passing % len(query))
        dots.append(_sampled_dots(as_tensor(tile.values), exact, starts, queries[-1]))
    starts = np.concatenate([[0], *counts]).cumsum()
    pairs = csr_matrix((np.concatenate(dots), np.concatenate(queries), starts), (len(gallery), len(query)))
    return pairs.T.tocsr()


def _sampled_dots(
    left: torch.Tensor, right: torch.Tensor, starts: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The entries of ``left @ right.T`` that a compressed sparse row pattern names."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse ")  # notices that the layout is in beta
        pattern = torch.sparse_csr_tensor(
            as_tensor(starts), as_tensor(columns), torch.zeros(len(columns)), (len(left), len(right))
        )
        return torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values().numpy()
