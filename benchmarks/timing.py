"""Clocks, peak memory, and a fresh process for each side of a comparison."""

import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Figures = dict[str, Any]


@contextmanager
def timed() -> Iterator[Figures]:
    """Fill in the block's wall and CPU seconds, and the process's peak resident memory so far (Linux)."""
    figures: Figures = {}
    wall, cpu = time.perf_counter(), time.process_time()
    yield figures
    figures.update(seconds=time.perf_counter() - wall, cpu_seconds=time.process_time() - cpu)
    # getrusage would carry over the peak of the process that started this one.
    (peak,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    figures["peak_gb"] = int(peak) * 1024 / 1e9


def fresh(job: Callable[..., Figures], *arguments: Any) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def median_of(job: Callable[[], object], repeats: int = 3) -> Figures:
    """The median wall time of a job, after one run to warm up."""
    job()
    runs = []
    for _ in range(repeats):
        with timed() as figures:
            job()
        runs.append(figures)
    return {**runs[-1], "seconds": statistics.median(run["seconds"] for run in runs)}


def beside(baseline: Figures, **ours: Figures) -> Figures:
    ratios = {name: {**side, "speedup": baseline["seconds"] / side["seconds"]} for name, side in ours.items()}
    return {"baseline": baseline, **ratios}
