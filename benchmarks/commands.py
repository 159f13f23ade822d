"""Whole commands, from the start of the process to its end."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.encoders import Inputs
from benchmarks.timing import Figures

_ROOT = Path(__file__).parent.parent
_GOLDEN = _ROOT / "tests" / "golden"


def _run(*arguments: object, repeats: int = 1) -> Figures:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - started)
        if status:
            raise RuntimeError(f"{arguments} failed")
    return {"seconds": statistics.median(seconds), "peak_gb": usage.ru_maxrss * 1024 / 1e9}


def start_up() -> Figures:
    """Against ``python -c "import torch"``."""
    torch = _run("-c", "import torch", repeats=5)["seconds"]
    commands = {
        "--help": ["--help"],
        "score association": [
            "score",
            "association",
            *(_GOLDEN / "association" / n for n in ("labels.json", "embeddings.npz")),
        ],
        "score retrieval": [
            "score",
            "retrieval",
            *(_GOLDEN / "retrieval" / n for n in ("query.npz", "gallery.npz")),
        ],
    }
    times = {
        name: _run("-m", "mmmcia", *arguments, repeats=5)["seconds"] for name, arguments in commands.items()
    }
    return {"import torch": torch} | {k: {"seconds": v, "share": v / torch} for k, v in times.items()}


def whole_commands(inputs: Inputs) -> Figures:
    """With the fast model on 3 and 12 scenes, and on 1 and 336 crops, against importing mmpretrain."""
    out, model = inputs.folder / "out", ("--model", inputs.model("fast_messytable"))
    small, large = (inputs.scenes / "labels" / f"{split}.json" for split in ("val", "test"))
    gallery, crop = ("--gallery", out / f"gallery{time.time_ns()}"), min(inputs.crops.parent.rglob("*.jpg"))
    commands = {
        "check, 12 scenes": ["check", large, "--out", out],
        "associate, 3 scenes": ["associate", small, *model, "--uncalibrated", "--out", out / "ids.csv"],
        "associate, 12 scenes": ["associate", large, *model, "--uncalibrated", "--out", out / "ids.csv"],
        "associate with a report, 12 scenes": [
            "associate",
            large,
            *model,
            "--out",
            out / "ids.csv",
            "--report",
            out / "r.html",
        ],
        "embed, 12 scenes": ["embed", large, *model, "--out", out / "e.npz"],
        "index, 336 crops": ["index", inputs.crops, *model, *gallery],
        "search, 1 crop": ["search", crop, *model, *gallery],
        "export": ["export", model[1], "--out", out / "m.onnx"],
        "test, 12 scenes": [
            "test",
            "fast_messytable",
            model[1],
            "--data-root",
            inputs.scenes,
            "--work-dir",
            out,
        ],
    }
    floor = {"import mmpretrain.models": _run("-W", "ignore", "-c", "import mmmcia.models")}
    return floor | {
        name: _run("-W", "ignore", "-m", "mmmcia", *arguments) for name, arguments in commands.items()
    }
