"""Working through an array or a stream a part at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def blocks(count: int, size: int) -> list[slice]:
    """Slices that cover ``count`` items, ``size`` at a time. The last may reach past the end."""
    return [slice(start, start + size) for start in range(0, count, size)]


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of ``size`` items, and then the rest; like Python 3.12's ``itertools.batched``."""
    stream = iter(items)
    while batch := list(islice(stream, size)):
        yield batch


def evenly_spaced(count: int, most: int) -> list[int]:
    """At most ``most`` distinct indices into ``count`` items, from the first to the last."""
    chosen = min(count, most)
    return [place * (count - 1) // max(chosen - 1, 1) for place in range(chosen)]
