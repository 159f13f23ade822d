"""Sharing work among the processes that ``torchrun`` starts.

Rank 0 runs the ordinary program, and alone decides, writes and prints. The others wait in `run_shared` for
the tasks that it sends. Outside `run_shared` nothing is shared, and PyTorch is not imported.

Tasks and results are pickled, so a function here is a module's, a `Replica`'s, or a ``partial`` of one.
"""

import os
import socket
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import count
from typing import Any, Generic, TypeVar

from mmmcia.utils.blocks import batched
from mmmcia.utils.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
Task = Callable[[], Iterable[Any]]

_ITEMS_A_ROUND = 16  # for each process: enough to even out the items' sizes, and few enough to hold
_JOIN_WITHIN = timedelta(minutes=5)
_IDLE_AT_MOST = timedelta(days=7)  # rank 0 may work alone for long; a process that dies is noticed at once


def launched() -> bool:
    """Whether this is one of several processes of ``torchrun``."""
    return "LOCAL_RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def sharing() -> bool:
    """Whether the caller has other processes to give work to."""
    return _led.get() is not None


def use_own_gpu() -> None:
    """Make ``cuda`` mean the GPU of this process's local rank, going round if there are too few."""
    import torch

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())


def run_shared(program: Callable[[], R]) -> R:
    """Run ``program`` on rank 0 with the others' help. All must call this, and all get its result or error.

    Without ``torchrun``, it is just called.
    """
    if not launched():
        return program()
    with _joined() as team:
        if team.rank:
            while not isinstance(message := team.scatter(None), _Outcome):
                team.gather(_attempt(message).sendable(team.rank))
            if message.error:
                raise message.error
            return message.results[0]
        try:
            with _leading(team):
                result = program()
        except Exception as error:
            team.dismiss(_Outcome(error=error).sendable(team.rank))
            raise
        team.dismiss(_Outcome([result]))
        return result


def shared_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """``map``, with the items dealt out to the processes. Results and errors come in the items' order."""
    return shared_stream(partial(map, function), items)


def shared_stream(stage: Callable[[Iterable[T]], Iterator[R]], items: Iterable[T]) -> Iterator[R]:
    """`shared_map` for a stage that reads ahead, and yields one result for each item."""
    team = _led.get()
    return stage(items) if team is None else _in_rounds(team, stage, items)


def _in_rounds(team: "_Team", stage: Callable[[Iterable[T]], Iterator[R]], items: Iterable[T]) -> Iterator[R]:
    for batch in batched(items, _ITEMS_A_ROUND * team.size):
        yield from team.run([partial(stage, batch[rank :: team.size]) for rank in range(team.size)])


def everywhere(function: Callable[[], R]) -> list[R]:
    """Call it in every process at once. The results are by rank."""
    team = _led.get()
    return [function()] if team is None else list(team.run([partial(_once, function)] * team.size))


def _once(function: Callable[[], R]) -> list[R]:
    return [function()]


class Replica(Generic[T]):
    """An object that each process makes for itself, such as a model. In a task it stands for that one.

    Attributes:
        own: this process's.
    """

    own: T

    def __init__(self, make: Callable[[], T]) -> None:
        self._key = next(_replica_keys)
        if sharing():
            everywhere(partial(_make_replica, self._key, make))
        self.own = _replicas[self._key] if sharing() else make()

    def method(self, name: str) -> Callable[..., Any]:
        return partial(self._call, name)

    def _call(self, name: str, *arguments: Any) -> Any:
        return getattr(self.own, name)(*arguments)

    def __getstate__(self) -> int:
        return self._key

    def __setstate__(self, key: int) -> None:
        self._key, self.own = key, _replicas[key]


_replica_keys = count(1)
_replicas: dict[int, Any] = {}


def _make_replica(key: int, make: Callable[[], Any]) -> None:
    _replicas[key] = make()


@dataclass
class _Outcome:
    """What a task yielded, up to its error if it had one."""

    results: list[Any] = field(default_factory=list)
    error: Exception | None = None
    warned: list[tuple[str, type[Warning]]] = field(default_factory=list)

    def sendable(self, rank: int) -> "_Outcome":
        """With its error as text that says where it arose: not every exception survives pickling."""
        place = f"rank {rank}, on {socket.gethostname()}"
        if isinstance(self.error, InputError | OSError):
            return _Outcome(self.results, InputError(f"{self.error} ({place})"), self.warned)
        if self.error:
            trace = "".join(traceback.format_exception(self.error))
            return _Outcome(self.results, RuntimeError(f"{place}:\n{trace}"), self.warned)
        return self


def _attempt(task: Task) -> _Outcome:
    outcome = _Outcome()
    with warnings.catch_warnings(record=True) as caught, _leading(None):  # a task shares no further
        try:
            outcome.results.extend(task())
        except Exception as error:
            outcome.error = error
    outcome.warned = [(str(warning.message), warning.category) for warning in caught]
    return outcome


class _Team:
    """The processes, on a gloo group of their own. Rank 0 scatters tasks and gathers their outcomes."""

    def __init__(self, group: Any) -> None:
        self._group, self.rank, self.size = group, group.rank(), group.size()
        self._warned: set[tuple[str, type[Warning]]] = set()
        self._in_step = True  # false while a round is open, and so for good once one has broken off

    def run(self, tasks: Sequence[Task]) -> Iterator[Any]:
        """Run one task in each process, and yield their results in turn, as items were dealt."""
        self._in_step = False
        self.scatter([None, *tasks[1:]])
        own = _attempt(tasks[0])
        outcomes: list[_Outcome] = [own, *self.gather(None)[1:]]
        self._in_step = True
        for warning in (warning for outcome in outcomes for warning in outcome.warned):
            if warning not in self._warned:
                self._warned.add(warning)
                warnings.warn(*warning, stacklevel=1)
        for turn in range(1 + max(len(outcome.results) for outcome in outcomes)):
            for outcome in outcomes:
                if turn < len(outcome.results):
                    yield outcome.results[turn]
                elif outcome.error:
                    raise outcome.error

    def dismiss(self, outcome: _Outcome) -> None:
        if self._in_step:
            self.scatter([outcome] * self.size)

    def scatter(self, messages: list[Any] | None) -> Any:
        from torch import distributed

        received = [None]
        with _connection("another process has ended"):
            distributed.scatter_object_list(received, messages, group=self._group)
        return received[0]

    def gather(self, outcome: _Outcome | None) -> list[Any]:
        from torch import distributed

        received: list[Any] = [None] * self.size
        with _connection("another process has ended"):
            distributed.gather_object(outcome, None if self.rank else received, group=self._group)
        return received


_led: ContextVar[_Team | None] = ContextVar("led", default=None)


@contextmanager
def _leading(team: _Team | None) -> Iterator[None]:
    token = _led.set(team)
    try:
        yield
    finally:
        _led.reset(token)


@contextmanager
def _joined() -> Iterator[_Team]:
    """A program's own process group is left as it is."""
    from torch import distributed

    with ExitStack() as cleanup:
        with _connection("the other processes did not join; to run alone, unset WORLD_SIZE"):
            if not distributed.is_initialized():
                distributed.init_process_group("gloo", timeout=_JOIN_WITHIN)
                cleanup.callback(distributed.destroy_process_group)
            group = distributed.new_group(backend="gloo", timeout=_IDLE_AT_MOST)
        cleanup.callback(distributed.destroy_process_group, group)
        cleanup.callback(_replicas.clear)
        yield _Team(group)


@contextmanager
def _connection(failure: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # gloo has no class of its own
        raise ConnectionError(f"{failure}: {str(error).splitlines()[0]}") from error
