"""How a command names its input, and ``mmmcia check``."""

from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import Parser, command

SCENES = "a CSV table, COCO JSON, MessyTable label file, or WILDTRACK or MultiviewX folder"
CROPS = "a CSV table, a folder of crops, one image, or an .npz from mmmcia embed"


def add_input(parser: Parser, what: str) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help=what)
    parser.add_argument(
        "--images", type=Path, help="for MMDetection's results: the COCO file of their images"
    )


def add(commands: Any) -> None:
    check = command(commands, "check", "check:check", "summarise a data set and list every problem in it")
    add_input(check, f"{SCENES}; or a folder of crops")
    check.add_argument("--calibration", type=Path)
    check.add_argument("--out", type=Path, default=Path("work_dirs/check"), metavar="DIR", help="for samples")
