"""Progress on standard error, so that standard output holds results alone."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield ``items`` under a bar that vanishes when done, and that logs and pipes never see."""
    console = Console(stderr=True)
    yield from track(
        items, description, total=total, console=console, transient=True, disable=not console.is_terminal
    )
