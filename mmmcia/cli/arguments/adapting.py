"""The arguments of ``adapt``."""

from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import command, count
from mmmcia.cli.arguments.inputs import add_input_options
from mmmcia.cli.arguments.training import add_run_options


def add(commands: Any) -> None:
    adapt = command(commands, "adapt", "adapt:adapt", "train an encoder on your cameras, without labels")
    adapt.add_argument(
        "sources", nargs="+", type=Path, metavar="SOURCE", help="videos; or one table or folder of crops"
    )
    adapt.add_argument("--out", type=Path, required=True, metavar="MODEL.pth")
    adapt.add_argument("--model", type=Path, help="a checkpoint to start from (default: DINOv2-small)")
    adapt.add_argument("--resume", action="store_true", help="from the work folder's last checkpoint")
    adapt.add_argument("--split", help="only this split of a table of crops")
    add_run_options(adapt, "work_dirs/adapt_MODEL")

    videos = adapt.add_argument_group("videos, as in track")
    videos.add_argument(
        "--boxes", type=Path, nargs="+", metavar="BOXES.csv", help="in the place of a detector"
    )
    videos.add_argument("--detector", metavar="NAME", help="a transformers model's name or folder")
    videos.add_argument("--classes", nargs="+", metavar="NAME", help="such as person car (default: all)")
    videos.add_argument(
        "--step", type=count, metavar="N", help="take every Nth frame (default for a detector: 5)"
    )
    videos.add_argument("--frame-rate", type=float, metavar="FPS", help="of folders of frames (default: 25)")
    geometry = videos.add_mutually_exclusive_group()
    geometry.add_argument("--calibration", type=Path)
    geometry.add_argument("--rig", type=Path)
    add_input_options(adapt)
