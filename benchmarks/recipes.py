"""Accuracy on generated scenes, at sizes that two cores can finish.

python -m benchmarks.recipes compare SCENES     the fast recipe and the paper's, for equal training time
python -m benchmarks.recipes ablation SCENES    the paper's Table 3

SCENES comes from `mmmcia generate SCENES --image-size 960 540`.
"""

import argparse
import time
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook

from mmmcia.cli.output import print_figures
from mmmcia.engine import run
from mmmcia.engine.runner import Runner
from mmmcia.engine.state import last_checkpoint

TABLE_3 = {
    "Base.": "association/vit_baseline_t",
    "Base.+3E": "association/ablation_3e",
    "Base.+SIE": "association/ablation_sie",
    "ViT-P3DE": "association/ablation_p3de",
    "Base.+SPG": "association/ablation_spg",
    "Base.+JPG": "association/ablation_jpg",
    "ViT-P3DE*": "vit_p3de_messytable",
}


class Clock(Hook):
    """Processor time of the steps and their loading, which other work on the machine hardly changes."""

    def before_train(self, runner: Runner) -> None:
        self.started = time.process_time()

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self.seconds = time.process_time() - self.started


def trained(name: str, steps: int, args: argparse.Namespace, options: dict[str, Any]) -> dict[str, Any]:
    """Test scores after so many steps. The paper's recipe still drops its rate for the last seventh."""
    folder = args.work_dir / f"{Path(name).name}_{steps}"
    options = {"log_level": "ERROR", "train_cfg.max_iters": steps, "train_cfg.val_interval": 10**6, **options}
    options |= {"test_dataloader.dataset.limit": args.test_scenes, "default_hooks.checkpoint.interval": 10**6}
    if name != "fast_messytable":
        options |= {"param_scheduler.by_epoch": False, "param_scheduler.milestones": [steps * 6 // 7]}
        options |= {
            "val_dataloader": None,
            "val_cfg": None,
            "val_evaluator": None,
            "test_evaluator.solve": False,
        }

    def config() -> Any:
        return run.configure(name, options, data_root=args.scenes, work_dir=folder)

    runner, clock = Runner.from_cfg(config()), Clock()
    runner.register_hook(clock)
    runner.train()
    scores = run.test(config(), str(last_checkpoint(str(folder))))
    row = {"steps": float(steps), "CPU s": clock.seconds} | {
        k: scores[k] for k in ("AP", "FPR-95", "IPAA-100")
    }
    row |= {
        f"solver {k}": v for k, v in scores.get("solver", {}).items() if k in ("IPAA-100", "whole scenes")
    }
    print_figures(name, {"": row})
    return row


def compare(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    paper = trained("vit_p3de_messytable", args.steps, args, {})
    # A first, short run measures the fast recipe's pace. The margin keeps the others within their time.
    rows = {
        "paper": paper,
        "fast, to measure its pace": (pace := trained("fast_messytable", args.steps, args, {})),
    }
    for label, share in (("fast, a quarter of the time", 0.25), ("fast, equal time", 1)):
        steps = int(0.9 * share * paper["CPU s"] * pace["steps"] / pace["CPU s"])
        rows[label] = trained("fast_messytable", steps, args, {})
    return rows


def ablation(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    return {label: trained(name, args.steps, args, {"patch.size": 64}) for label, name in TABLE_3.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", choices=("compare", "ablation"))
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--steps", type=int, default=200, help="of the paper's recipe")
    parser.add_argument("--test-scenes", type=int, default=30)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/recipes"))
    args = parser.parse_args()
    args.work_dir /= args.experiment
    print_figures(
        "Generated scenes, not MessyTable", (compare if args.experiment == "compare" else ablation)(args)
    )


if __name__ == "__main__":
    main()
