"""How a command names its input, and ``mmmcia check``."""

from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import Parser, command

SCENES = "a CSV table, COCO JSON, MOT file, YOLO folder, or MessyTable, WILDTRACK or MultiviewX labels"
CROPS = "a CSV table, a folder of crops, one image, or an .npz from mmmcia embed"


def add_input(parser: Parser, what: str) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help=what)
    add_input_options(parser)


def add_input_options(parser: Parser) -> None:
    """The options that ``table_of`` reads."""
    group = parser.add_argument_group("reading the input")
    group.add_argument(
        "--images", type=Path, help="the folder of the images; for a detector's results, their COCO file"
    )
    group.add_argument(
        "--pattern",
        help="where the images' paths give scene, camera, identity, class or split: '{camera}/frame_{scene}'",
    )
    group.add_argument(
        "--box-format",
        choices=("xyxy", "xywh", "cxcywh"),
        help="two corners, the top-left corner and size, or the centre and size (default: as the file says)",
    )
    group.add_argument(
        "--box-units",
        choices=("pixels", "fractions", "percent"),
        help="default: pixels, or in YOLO labels fractions of the image",
    )


def add(commands: Any) -> None:
    check = command(commands, "check", "check:check", "summarise a data set and list every problem in it")
    add_input(check, f"{SCENES}; or a folder of crops")
    cameras = check.add_mutually_exclusive_group()
    cameras.add_argument("--calibration", type=Path, help="test these cameras against the boxes")
    cameras.add_argument("--rig", type=Path, help="likewise, a file from mmmcia rig")
    check.add_argument("--min-score", type=float, help="as it will be given to the command that follows")
    check.add_argument("--out", type=Path, default=Path("work_dirs/check"), metavar="DIR", help="for samples")
