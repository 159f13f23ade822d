"""Keeping every core busy: one queue of work, which all stages of a stream share."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """``map`` on as many threads as PyTorch may use, each of which runs PyTorch's operators alone.

    Threads that share an operator wait for each other at its end, and all stall when another stage
    takes one of their cores. These never wait. The work is queued at once, behind that of earlier calls.
    """
    count = torch.get_num_threads()
    return map(function, items) if count == 1 else _pool(count).map(function, items)


@cache
def _pool(count: int) -> ThreadPoolExecutor:
    pool, all_started = ThreadPoolExecutor(count), threading.Barrier(count)

    def run_alone(_: int) -> None:
        torch.get_num_threads()  # a thread's first call takes the process's setting, and would undo the next
        torch.set_num_threads(1)
        all_started.wait()

    list(pool.map(run_alone, range(count)))
    torch.set_num_threads(count)  # each of those calls also set what later threads start with
    return pool


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
