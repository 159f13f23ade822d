"""``embed`` on two processes of one core each, against one process on one core (Linux, with taskset)."""

import os
import subprocess
import sys
import time
from itertools import cycle, islice

import numpy as np

from benchmarks.encoders import Inputs
from benchmarks.timing import Figures, beside
from mmmcia.datasets.readers.table import read_table, write_table

_TORCHRUN = "-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--nproc-per-node", "2"


def embed(inputs: Inputs, counts: tuple[int, int] = (512, 4096)) -> Figures:
    """HRCN on few and on many crops, by whole commands. ``without start-up`` compares their differences."""
    few, many = (_both(inputs, count) for count in counts)
    rest = [{"seconds": more["seconds"] - less["seconds"]} for less, more in zip(few, many, strict=True)]
    names = *(f"{count} crops" for count in counts), "without start-up"
    return {
        name: beside(one, torchrun=two) for name, (one, two) in zip(names, (few, many, rest), strict=True)
    }


def _both(inputs: Inputs, count: int) -> list[Figures]:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise RuntimeError("this job needs two cores")
    table, outputs = inputs.folder / "scaling.csv", [inputs.folder / f"scaling{n}.npz" for n in (1, 2)]
    images = islice(cycle(read_table(inputs.crops).crops().images.tolist()), count)
    write_table(table, ["image"], ([image] for image in images))
    command = "-m", "mmmcia", "embed", table, "--model", inputs.model("hrcn_veri776"), "--device", "cpu"
    sides = [
        _timed(cores[:1], *command, "--out", outputs[0]),
        _timed(cores[:2], *_TORCHRUN, *command, "--out", outputs[1]),
    ]
    np.testing.assert_array_equal(*(np.load(output)["embedding"] for output in outputs))
    return sides


def _timed(cores: list[int], *arguments: object) -> Figures:
    command = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, *map(str, arguments)]
    started = time.perf_counter()
    subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, stdout=subprocess.DEVNULL, check=True)
    return {"seconds": time.perf_counter() - started}
