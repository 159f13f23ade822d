"""Overlapping the stages of a stream."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def prefetched(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """``map``, computing each result in a thread while the caller uses the one before."""
    with ThreadPoolExecutor(1) as pool:
        waiting = None
        for item in items:
            started = pool.submit(function, item)
            if waiting is not None:
                yield waiting.result()
            waiting = started
        if waiting is not None:
            yield waiting.result()
