"""``mmmcia demo`` and ``mmmcia generate``."""

import time
from argparse import Namespace
from itertools import count
from pathlib import Path
from typing import Any

from mmmcia.cli.output import print_figures
from mmmcia.datasets.generated import generate_crops, generate_scenes


def generate(args: Namespace) -> None:
    counts = {split: getattr(args, split) for split in ("train", "val", "test")}
    generate_scenes(args.out, **counts, seed=args.seed, size=tuple(args.image_size))
    print(f"{args.out}: {sum(counts.values()):,} scenes")


def new_folder(parent: Path, task: str) -> Path:
    """The first of ``task_1``, ``task_2``, … that no earlier demo has made."""
    return next(path for n in count(1) if not (path := parent / f"{task}_{n}").exists())


def demo(args: Namespace) -> None:
    folder = new_folder(args.out, args.task)
    started = time.monotonic()

    def say(text: str) -> None:
        minutes, seconds = divmod(round(time.monotonic() - started), 60)
        print(f"[{minutes}:{seconds:02d}] {text}", flush=True)

    say(f"Generating data in {folder / 'data'}")
    prepare = _association if args.task == "association" else _retrieval
    name, data_root, options = prepare(folder / "data", args.size)

    from mmmcia.engine import run
    from mmmcia.engine.runner import Runner
    from mmmcia.engine.state import last_checkpoint
    from mmmcia.evaluation.base import reporting

    def config() -> Any:
        brief = {"log_level": "ERROR", "default_hooks.checkpoint.interval": 10**6}  # only the last is saved
        return run.configure(name, options | brief, data_root=data_root, work_dir=folder / "run")

    say("Scoring the pretrained model on the test split")
    untrained = Runner.from_cfg(config())
    untrained.model.init_weights()
    untrained.test()
    before = reporting(untrained.test_evaluator)[0].report

    say(f"Training {name}")
    training = config()
    training.custom_hooks = [*training.get("custom_hooks", []), {"type": "mmmcia.ProgressHook"}]
    checkpoint = str(last_checkpoint(run.train(training).work_dir))

    say("Scoring the trained model")
    after = run.test(config(), checkpoint, show_dir=folder / "results")
    rows = {"before": before, "after": after}
    print_figures(f"Generated data, not a public benchmark. Protocol: {after['protocol']}", rows)
    if "solver" in after:
        print_figures("Scene solver, without calibration", {when: s["solver"] for when, s in rows.items()})
    print()
    picture = min((folder / "results").glob("*_00.png"))
    say(
        f"Done.\n  picture: {picture}\n  report:  {picture.with_name('report.html')}\n  model:   {checkpoint}"
    )


def _association(root: Path, size: int) -> tuple[str, Path, dict[str, Any]]:
    held_out = max(size // 15, 2)
    generate_scenes(root, train=size, val=held_out, test=held_out, size=(960, 540))
    return "fast_messytable", root, {"train_cfg.max_epochs": 2}


def _retrieval(root: Path, size: int) -> tuple[str, Path, dict[str, Any]]:
    generate_crops(root, train=size, test=max(size // 5, 2))
    options = {"patch.size": 64, "train_cfg.max_epochs": 6, "train_cfg.val_interval": 6}
    return (
        "reid/hrcn_small_table",
        root / "crops.csv",
        options | {"train_dataloader.sampler.identities": min(size, 24)},
    )
