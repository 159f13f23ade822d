"""The arguments of ``demo`` and ``generate``."""

import argparse
from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import command, count


class _Task(argparse.Action):
    """Tracking has a demo of its own, which trains nothing."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, task: Any, option: str | None = None
    ) -> None:
        namespace.task = task
        if task == "tracking":
            namespace.run = "demo_tracking:demo"


def add(commands: Any) -> None:
    demo = command(commands, "demo", "demo:demo", "generate data, work on it and show the result")
    demo.add_argument(
        "task",
        nargs="?",
        choices=("association", "retrieval", "tracking"),
        default="association",
        action=_Task,
    )
    demo.add_argument("--out", "--work-dir", type=Path, default=Path("work_dirs/demo"), metavar="DIR")
    demo.add_argument("--size", type=count, default=300, help="scenes or identities to train on")

    generate = command(commands, "generate", "demo:generate", "write table scenes in MessyTable's format")
    generate.add_argument("out", type=Path, metavar="DIR")
    for split, scenes in (("train", 400), ("val", 30), ("test", 60)):
        generate.add_argument(f"--{split}", type=count, default=scenes, help=f"scenes (default: {scenes})")
    generate.add_argument("--image-size", type=count, nargs=2, default=(1920, 1080), metavar=("W", "H"))
    generate.add_argument("--seed", type=int, default=0)
