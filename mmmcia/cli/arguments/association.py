"""The arguments of ``associate`` and ``rig``."""

from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import Parser, add_model, command
from mmmcia.cli.arguments.inputs import SCENES, add_input


def add(commands: Any) -> None:
    associate = command(
        commands, "associate", "associate:associate", "give each object one id across cameras"
    )
    add_input(associate, SCENES)
    associate.add_argument("--out", type=Path, required=True, metavar="RESULT.csv")
    associate.add_argument("--report", type=Path, metavar="PAGE.html")
    associate.add_argument("--scores", type=Path, metavar="METRICS.json", help="if the input has identities")
    geometry = associate.add_mutually_exclusive_group()
    geometry.add_argument("--calibration", type=Path, help="a JSON, OpenCV or ROS file, or a folder of them")
    geometry.add_argument("--rig", type=Path, help="a file from mmmcia rig")
    geometry.add_argument("--uncalibrated", action="store_true", help="ignore the data set's own calibration")
    cameras = associate.add_mutually_exclusive_group()
    cameras.add_argument(
        "--fixed-cameras", action="store_true", help="they never move (default: found out from the boxes)"
    )
    cameras.add_argument("--moving-cameras", action="store_true", help="solve each scene alone")
    associate.add_argument(
        "--detector", type=Path, nargs=2, metavar=("CONFIG", "CHECKPOINT"), help="MMDetection's"
    )
    associate.add_argument("--labels", type=Path, help="labelled boxes to score detections against")
    _add_appearance(associate)

    rig = command(commands, "rig", "associate:rig", "learn how fixed cameras relate, with or without labels")
    add_input(rig, SCENES)
    rig.add_argument("--out", type=Path, required=True, metavar="RIG.json")
    _add_appearance(rig)


def _add_appearance(parser: Parser) -> None:
    parser.add_argument("--min-score", type=float, default=0.3, help="detections under it are left out")
    parser.add_argument(
        "--embeddings", type=Path, metavar="ROWS.npy", help="from any model, one for each row; no model loads"
    )
    parser.add_argument("--ignore-classes", action="store_true", help="let boxes of different classes match")
    add_model(parser)
