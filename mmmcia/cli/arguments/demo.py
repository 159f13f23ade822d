"""The arguments of ``demo`` and ``generate``."""

from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import command, count


def add(commands: Any) -> None:
    demo = command(commands, "demo", "demo:demo", "generate data, train a small model and show the result")
    demo.add_argument("task", nargs="?", choices=("association", "retrieval"), default="association")
    demo.add_argument("--out", "--work-dir", type=Path, default=Path("work_dirs/demo"), metavar="DIR")
    demo.add_argument("--size", type=count, default=300, help="scenes or identities to train on")

    generate = command(commands, "generate", "demo:generate", "write table scenes in MessyTable's format")
    generate.add_argument("out", type=Path, metavar="DIR")
    for split, scenes in (("train", 400), ("val", 30), ("test", 60)):
        generate.add_argument(f"--{split}", type=count, default=scenes, help=f"scenes (default: {scenes})")
    generate.add_argument("--image-size", type=count, nargs=2, default=(1920, 1080), metavar=("W", "H"))
    generate.add_argument("--seed", type=int, default=0)
