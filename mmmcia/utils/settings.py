"""Settings of the whole process that we change only while we need them."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ContextDecorator, ExitStack
from functools import cache

from threadpoolctl import ThreadpoolController


class SharedSetting(ContextDecorator):
    """A context that the first thread in enters and the last one out leaves.

    If each thread saved and restored the setting for itself, the last could restore another's change.
    """

    def __init__(self, context: Callable[[], AbstractContextManager]) -> None:
        self._context, self._entered = context, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._entered.enter_context(self._context())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._entered.close()


_libraries = cache(ThreadpoolController)  # finding them takes milliseconds

# A scene's products are too small to share out, and idle BLAS threads spin on cores that other work needs.
one_blas_thread = SharedSetting(lambda: _libraries().limit(limits=1, user_api="blas"))
