"""Reusing a training step's memory in the next one."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from mmmcia.utils.settings import SharedSetting

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # see `man mallopt`
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# The settings cannot be read. These are where glibc's own tuning ends in a program with large arrays.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}


@SharedSetting
@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """glibc hands each large tensor back to the kernel, which zeroes it again, a page at a time.

    On a CPU, that is over a third of HRCN's step. Here the memory is handed back once, at the end.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
