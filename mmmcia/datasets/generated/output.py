"""What both generators do around their rendering: take over a folder, and share the work among the cores."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from mmmcia.utils.errors import InputError
from mmmcia.utils.files import write_json
from mmmcia.utils.hardware import usable_cores
from mmmcia.utils.progress import progress

T = TypeVar("T")


def prepare_folder(marker: Path, labels: Iterable[Path], counts: Mapping[str, int], seed: int) -> None:
    """Check the request, and remove an earlier run's labels, which the new images would contradict.

    Labels are only ever removed where an earlier run left the ``marker`` file, so real ones are safe.
    """
    for name, value in {**counts, "seed": seed}.items():
        if value < 0:
            raise InputError(f"{name} must be 0 or more, not {value}")
    for path in labels:
        if path.exists() and not marker.exists():
            raise InputError(f"{path}: exists and was not generated; choose another folder")
        path.unlink(missing_ok=True)
    write_json(marker, {"seed": seed, **counts})


def for_each_item(
    work: Callable[[str, int], T], counts: Mapping[str, int], description: str
) -> list[tuple[str, T]]:
    """Call ``work(split, index)`` for every item, and return (split, result) in order.

    Threads suffice because OpenCV releases the GIL, and they ask nothing of the caller's ``__main__``.
    """
    jobs = [(split, index) for split, count in counts.items() for index in range(count)]
    pool = ThreadPoolExecutor(usable_cores())
    try:
        return list(progress(pool.map(lambda job: (job[0], work(*job)), jobs), description, len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the whole queue
