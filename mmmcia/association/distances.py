"""Distances between two sets of embeddings, (n, D) and (m, D), as (n, m).

Only operators are used, so the same lines serve NumPy arrays in scores and tensors in losses.
"""

from collections.abc import Callable
from typing import Any

from mmmcia.utils.errors import InputError

Distance = Callable[[Any, Any], Any]
_FLOOR = 1e-12  # keeps the root's gradient finite


def euclidean(first: Any, second: Any) -> Any:
    squared = first @ second.T
    squared *= -2
    squared += (first * first).sum(1)[:, None] + (second * second).sum(1)
    return squared.clip(_FLOOR) ** 0.5


def cosine_similarity(first: Any, second: Any) -> Any:
    first, second = (side / (side * side).sum(1).clip(_FLOOR)[:, None] ** 0.5 for side in (first, second))
    return first @ second.T


def asnet(first: Any, second: Any) -> Any:
    """ASNet: (1 − c)·‖centre difference‖ + c·‖surroundings difference‖, c the cosine of the centres.

    An embedding is the centre's feature followed by the surroundings'.
    """
    half = first.shape[1] // 2
    centres, surroundings = (first[:, :half], second[:, :half]), (first[:, half:], second[:, half:])
    alike = cosine_similarity(*centres)
    return (1 - alike) * euclidean(*centres) + alike * euclidean(*surroundings)


def distance_named(name: str) -> Distance:
    distances: dict[str, Distance] = {"euclidean": euclidean, "asnet": asnet}
    if name not in distances:
        raise InputError(f"unknown distance {name!r}; choose from {', '.join(distances)}")
    return distances[name]
