"""Distances and ranks on a GPU, which holds the gallery and one block of distances at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from mmmcia.retrieval.distances import split_evenly, to_distances
from mmmcia.retrieval.embedded import Vectors
from mmmcia.retrieval.measures import Counts
from mmmcia.retrieval.products import as_tensor
from mmmcia.retrieval.targets import Targets
from mmmcia.utils.errors import InputError

_BLOCK_ENTRIES = 2**24


def distance_blocks(
    query: Vectors, gallery: Vectors, metric: str, device: str, which: np.ndarray
) -> Iterator[tuple[list[int], torch.Tensor]]:
    """Runs of the queries in ``which``, each with its (B, G) distances on the device."""
    usable = _usable(device)
    entries = _moved(gallery, usable)
    for block in filter(len, split_evenly(which, _BLOCK_ENTRIES // len(gallery))):
        queries = _moved(query[block], usable)
        dots = queries.values @ entries.values.T
        yield block.tolist(), to_distances(dots, queries, np.s_[:, None], entries, metric)


def counted_on_device(query: Vectors, gallery: Vectors, targets: Targets, metric: str, device: str) -> Counts:
    """Each row is sorted whole on the device, and only the counts leave it."""
    for block, distances in distance_blocks(query, gallery, metric, device, targets.scored):
        order = distances.argsort(dim=1, stable=True)
        errors = torch.ones_like(distances, dtype=torch.int32)
        errors[_cells([targets.same_identity(index) for index in block])] = 0
        ahead = errors.scatter(1, order, errors.gather(1, order).cumsum(1, dtype=torch.int32))
        own = [targets.of(index) for index in block]
        ends = np.cumsum(list(map(len, own)))
        yield from zip(block, np.split(ahead[_cells(own)].cpu().numpy(), ends[:-1]), strict=True)


def _cells(columns: list[np.ndarray]) -> tuple[torch.Tensor, torch.Tensor]:
    """An index into a matrix, from the columns of each of its rows."""
    rows = np.arange(len(columns)).repeat(list(map(len, columns)))
    return torch.from_numpy(rows), torch.from_numpy(np.concatenate(columns))


def _moved(vectors: Vectors, device: torch.device) -> Vectors:
    parts: list[Any] = [as_tensor(part).to(device) for part in vars(vectors).values()]
    return Vectors(*parts)


def _usable(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {name!r} cannot be used: {str(error).splitlines()[0]}") from error
