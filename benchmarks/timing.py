"""Clocks, peak memory, and a fresh process for each side of a comparison."""

import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

Figures = dict[str, Any]
T = TypeVar("T")


@cache
def device() -> str:
    """Where both sides of a comparison run: on a GPU if there is one."""
    if "torch" not in sys.modules and multiprocessing.parent_process() is None:
        return fresh(device)  # imported here, PyTorch would count in the peak memory of each command
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _wait_for_gpu() -> Figures:
    """Its peak memory, once its queued work is done. Nothing if this process has not used one."""
    if (torch := sys.modules.get("torch")) is None or not torch.cuda.is_initialized():
        return {}
    torch.cuda.synchronize()
    return {"gpu_peak_gb": torch.cuda.max_memory_allocated() / 1e9}


@contextmanager
def timed() -> Iterator[Figures]:
    """Fill in the block's wall and CPU seconds, and the process's peak resident memory so far (Linux)."""
    figures: Figures = {}
    _wait_for_gpu()
    wall, cpu = time.perf_counter(), time.process_time()
    yield figures
    figures.update(_wait_for_gpu())
    figures.update(seconds=time.perf_counter() - wall, cpu_seconds=time.process_time() - cpu)
    # getrusage would carry over the peak of the process that started this one.
    (peak,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    figures["peak_gb"] = int(peak) * 1024 / 1e9


def peaks(figures: Figures) -> Figures:
    return {name: value for name, value in figures.items() if name.endswith("peak_gb")}


def fresh(job: Callable[..., T], *arguments: Any) -> T:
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
