"""Ranks on a GPU, which holds the gallery and one block of distances at a time."""

import numpy as np
import torch

from mmmcia.retrieval.distances import distance_blocks
from mmmcia.retrieval.embedded import Vectors
from mmmcia.retrieval.measures import Counts
from mmmcia.retrieval.targets import Targets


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
