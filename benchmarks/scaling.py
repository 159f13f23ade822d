"""``embed`` on two processes of one core each, against one process on one core (Linux)."""

import os
import shutil
from functools import partial
from itertools import cycle

import numpy as np

from benchmarks.commands import run_python
from benchmarks.encoders import Inputs
from benchmarks.timing import Figures, beside

_TORCHRUN = "-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--nproc-per-node", "2"


def embed(inputs: Inputs, count: int = 1500) -> Figures:
    """HRCN on a folder of crops, by whole commands.

    Two things keep the speed-up under 2: ``idle_seconds``, for which a core waits, and the growth of
    ``cpu_seconds``, from starting twice and from cores that slow each other down.
    """
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise RuntimeError("this job needs two cores")
    folder, outputs = inputs.folder / f"scaling_{count}", [inputs.folder / f"scaling{n}.npz" for n in (1, 2)]
    folder.mkdir(parents=True, exist_ok=True)
    for number, crop in zip(range(count), cycle(sorted(inputs.crops.parent.rglob("*.jpg")))):
        shutil.copyfile(crop, folder / f"{number}.jpg")
    command = "-m", "mmmcia", "embed", folder, "--model", inputs.model("hrcn_veri776"), "--device", "cpu"
    one = _timed(cores[:1], *command, "--out", outputs[0])
    two = _timed(cores[:2], *_TORCHRUN, *command, "--out", outputs[1])
    np.testing.assert_array_equal(*(np.load(output)["embedding"] for output in outputs))
    return beside(one, torchrun=two)


def _timed(cores: list[int], *arguments: object) -> Figures:
    environment, pin = os.environ | {"OMP_NUM_THREADS": "1"}, partial(os.sched_setaffinity, 0, cores)
    figures = run_python(*arguments, env=environment, preexec_fn=pin)
    return figures | {"idle_seconds": len(cores) * figures["seconds"] - figures["cpu_seconds"]}
