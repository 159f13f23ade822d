"""Every command, from the start of its process to its end, on a small and a large generated input."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.encoders import Inputs
from benchmarks.timing import Figures, fresh
from mmmcia.datasets.generated.videos import generate_recording
from mmmcia.datasets.generated.walkers import Yard

_GOLDEN = Path(__file__).resolve().parent.parent / "tests" / "golden"
_SEED = 7
SIZES = {
    "small": {"walkers": 5, "cameras": 2, "box_seconds": 15, "video_seconds": 2, "entries": 1000},
    "large": {"walkers": 10, "cameras": 4, "box_seconds": 300, "video_seconds": 30, "entries": 100_000},
}
# They run in this order, in a folder that `prepare` has filled. `_names` gives what stands in braces.
COMMANDS = {
    "generate": "generate out/scenes --train {count} --val 1 --test 1",
    "track, boxes": "track boxes/detections.csv --frame-rate 10 --out out/tracks.csv",
    "track, boxes, online": "track boxes/detections.csv --frame-rate 10 --online --out out/online.csv",
    "track, boxes, report": "track boxes/detections.csv --frame-rate 10 --out out/t.csv --report out/t.html",
    "track, videos with boxes": "track {videos} --boxes videos/detections.csv --out out/t.csv",
    "track, video and report": "track {videos} --boxes videos/detections.csv --out out/t.csv "
    "--video out/t.mp4 --report out/t.html",
    "track, detector": "track {videos} --step 20 --out out/t.csv",
    "score tracking": "score tracking boxes/labels.csv out/tracks.csv",
    "check, boxes": "check boxes/detections.csv --out out/check",
    "check, scenes": "check {scenes} --out out/check",
    "rig": "rig boxes/detections.csv --out out/rig.json",
    "check, with a rig": "check boxes/detections.csv --rig out/rig.json --out out/check",
    "associate, boxes": "associate boxes/detections.csv --out out/ids.csv",
    "associate, boxes, with a rig": "associate boxes/detections.csv --rig out/rig.json --out out/ids.csv",
    "associate, scenes": "associate {scenes} --model {fast} --uncalibrated --out out/ids.csv",
    "associate, scenes, report": "associate {scenes} --model {fast} --out out/ids.csv --report out/ids.html",
    "embed, scenes": "embed {scenes} --model {fast} --out out/boxes.npz",
    "score association": "score association {scenes} out/boxes.npz --esc",
    "index, crops": "index {crops} --model {fast} --gallery out/crops",
    "search, crops, report": "search {crops} --model {fast} --gallery out/crops --report out/found.html",
    "index, embeddings": "index gallery.npz --gallery out/gallery",
    "search, embeddings": "search query.npz --gallery out/gallery --out out/found.csv",
    "score retrieval": "score retrieval query.npz gallery.npz",
    "list": "list --gallery out/gallery",
    "list, to a table": "list --gallery out/gallery --out out/entries.csv",
    "remove": "remove --gallery out/gallery --identity 0",
    "train, one step": "train fast_messytable --data-root {root} --work-dir out/train "
    "--cfg-options train_cfg.max_iters=1 val_dataloader.dataset.split={split}",
    "test": "test fast_messytable {fast} --data-root {root} --work-dir out/test "
    "--cfg-options test_dataloader.dataset.split={split}",
    "adapt, one step": "adapt {unlabelled} --out out/adapted.pth --work-dir out/adapt "
    "--cfg-options train_cfg.max_iters=1",
    "convert": "convert released.pth --out out/released.pth",
    "export": "export out/released.pth --out out/model.onnx",
    "explain": "explain {crop} {crop} --model out/released.pth --out out/pair.png",
}


def run_python(*arguments: object, **options: Any) -> Figures:
    """Time a new interpreter and its children. ``options`` are those of ``Popen``."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return {
        "seconds": time.perf_counter() - started,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gb": usage.ru_maxrss * 1024 / 1e9,
    }


def start_up(inputs: Inputs) -> Figures:
    """Medians of five rounds, and their shares of ``python -c "import torch"``."""
    crop, gallery = min(inputs.crops.parent.rglob("*.jpg")), inputs.folder / "start_up_gallery"
    run_python("-m", "mmmcia", "index", inputs.crops, "--split", "test", "--gallery", gallery)
    association, retrieval = _GOLDEN / "association", _GOLDEN / "retrieval"
    commands = {
        "--help": [],
        "score association": [association / "labels.json", association / "embeddings.npz"],
        "score retrieval": [retrieval / "query.npz", retrieval / "gallery.npz"],
        "search": [crop, "--gallery", gallery],
    }
    programs = {"import torch": ["-c", "import torch"]}
    programs |= {name: ["-m", "mmmcia", *name.split(), *rest] for name, rest in commands.items()}
    rounds = [{name: run_python(*program) for name, program in programs.items()} for _ in range(5)]

    def median(name: str, clock: str) -> float:
        return statistics.median(each[name][clock] for each in rounds)

    return {
        name: {
            clock: {
                "median": median(name, clock),
                "share": median(name, clock) / median("import torch", clock),
            }
            for clock in ("seconds", "cpu_seconds")
        }
        for name in programs
    }


def whole_commands(inputs: Inputs, size: str) -> Figures:
    """`COMMANDS` on the inputs of one of `SIZES`. The demos only put some of them in a row."""
    folder, names = prepare(inputs, size), _names(inputs, size)
    shutil.rmtree(folder / "out", ignore_errors=True)
    return {
        name: run_python("-W", "ignore", "-m", "mmmcia", *shlex.split(command.format(**names)), cwd=folder)
        for name, command in COMMANDS.items()
    }


def _names(inputs: Inputs, size: str) -> dict[str, str]:
    """Small is 3 scenes, one crop and the released ViT-T; large is 12 scenes, 336 crops and HRCN."""
    small, crop = size == "small", min(inputs.crops.parent.rglob("*.jpg"))
    split = "val" if small else "test"
    paths = {
        "root": inputs.scenes,
        "scenes": inputs.scenes / "labels" / f"{split}.json",
        "fast": inputs.model("fast_messytable"),
        "crop": crop,
        "crops": crop if small else inputs.crops,
        "unlabelled": inputs.crops,
    }
    names = {name: shlex.quote(str(path.resolve())) for name, path in paths.items()}
    names["unlabelled"] += " --split test" * small
    videos = " ".join(f"videos/cam{n + 1}.mp4" for n in range(SIZES[size]["cameras"]))
    return names | {"split": split, "count": "1" if small else "22", "videos": videos}


def prepare(inputs: Inputs, size: str) -> Path:
    folder = inputs.folder / f"commands_{size}"
    if not (folder / "released.pth").exists():
        fresh(_write_inputs, folder, size)  # a command's peak memory starts from this process's
    return folder


def _write_inputs(folder: Path, size: str) -> None:
    import runpy

    import torch

    counts, rng = SIZES[size], np.random.default_rng(_SEED)
    yard = Yard(counts["walkers"], counts["cameras"], turnover=60, seed=_SEED)
    for name in ("boxes", "videos"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    generate_recording(folder / "boxes", yard, counts["box_seconds"], videos=False)
    generate_recording(folder / "videos", yard, counts["video_seconds"])
    looks = rng.standard_normal((counts["entries"] // 10, 384), np.float32)
    for name, count in (("gallery", counts["entries"]), ("query", counts["entries"] // 100)):
        identities = np.arange(count) % len(looks)
        np.savez(
            folder / f"{name}.npz",
            embedding=looks[identities] + 2 * rng.standard_normal((count, 384), np.float32),
            identity=identities,
            camera=rng.integers(8, size=count),
            image=[f"{name}/{row}.jpg" for row in range(count)],
            model="generated",
        )
    stand_in = runpy.run_path(str(_GOLDEN / "released/standin.py"))["state_dict"]
    layout = "vit_p3de_tiny.json" if size == "small" else "hrcn_veri776.json"
    torch.save(stand_in(_GOLDEN / "released" / layout), folder / "released.pth")
