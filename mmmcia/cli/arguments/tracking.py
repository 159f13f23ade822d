"""The arguments of ``track``."""

import argparse
import re
from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import add_model, command, count
from mmmcia.cli.arguments.inputs import add_input_options


def add(commands: Any) -> None:
    track = command(commands, "track", "track:track", "give each object one id across cameras and time")
    track.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        action=_Sources,
        help="videos, streams or folders of frames, each maybe as CAMERA=SOURCE; or a table or MOT files "
        "of boxes",
    )
    track.add_argument("--out", type=Path, required=True, metavar="TRACKS.csv")
    track.add_argument("--online", action="store_true", help="use only the past, in bounded memory")
    track.add_argument("--step", type=count, default=1, metavar="N", help="take every Nth frame")
    track.add_argument(
        "--frame-rate", type=float, metavar="FPS", help="of a table's or folder's frame numbers (default: 25)"
    )

    boxes = track.add_argument_group("boxes")
    boxes.add_argument("--classes", nargs="+", metavar="NAME", help="such as person car (default: all)")
    source = boxes.add_mutually_exclusive_group()
    source.add_argument(
        "--detector",
        nargs="+",
        metavar="NAME",
        help="a transformers model's name or folder (default: facebook/detr-resnet-50), or MMDetection's "
        "CONFIG CHECKPOINT",
    )
    source.add_argument(
        "--boxes",
        type=Path,
        nargs="+",
        metavar="BOXES.csv",
        help="the videos' boxes, in the place of a detector",
    )
    boxes.add_argument(
        "--detector-size", type=count, metavar="PIXELS", help="the shorter side of the detector's input"
    )
    boxes.add_argument(
        "--min-score",
        type=float,
        help="weaker boxes are ignored (default: 0.3 for a detector's, 0.1 for given ones)",
    )
    boxes.add_argument(
        "--start-score",
        type=float,
        help="weaker boxes start no track (default: 0.5 to 0.9, to suit the detector)",
    )
    boxes.add_argument(
        "--max-fill",
        type=float,
        default=2.0,
        metavar="SECONDS",
        help="the longest gap that gets added boxes (default: 2)",
    )

    looks = track.add_argument_group("appearance")
    add_model(looks, "none, and the boxes' colours alone")
    looks.add_argument("--embeddings", type=Path, metavar="ROWS.npy", help="one for each row of the table")

    cameras = track.add_argument_group("cameras (default: calibrated from motion)")
    geometry = cameras.add_mutually_exclusive_group()
    geometry.add_argument("--calibration", type=Path, help="one JSON file, or a folder of OpenCV files")
    geometry.add_argument("--rig", type=Path, help="a file from --save-rig or mmmcia rig")
    cameras.add_argument(
        "--offsets",
        type=_offset,
        nargs="+",
        action="extend",
        metavar="CAMERA=SECONDS",
        help="how late recordings start; others get 0 (default: found from motion, and 0 online)",
    )

    outputs = track.add_argument_group("more outputs")
    outputs.add_argument("--video", type=Path, metavar="OUT.mp4", help="all views beside a map")
    outputs.add_argument("--report", type=Path, metavar="PAGE.html")
    outputs.add_argument("--mot", type=Path, metavar="DIR", help="a MOT file for each camera")
    outputs.add_argument("--save-boxes", type=Path, metavar="BOXES.csv", help="the detections, for --boxes")
    outputs.add_argument("--save-rig", type=Path, metavar="RIG.json", help="for --rig, here and in associate")
    add_input_options(track)


class _Sources(argparse.Action):
    """Sets ``sources``, as paths or addresses, and their ``names``, with None where none is given."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None
    ) -> None:
        namespace.sources, namespace.names = [], []
        for text in values:
            named = re.fullmatch(r"([^=/\\:]+)=(.+)", text)
            name, source = named.groups() if named and not Path(text).exists() else (None, text)
            namespace.names.append(name)
            namespace.sources.append(source if "://" in source else Path(source))


def _offset(text: str) -> tuple[str, float]:
    camera, _, seconds = text.rpartition("=")
    try:
        if camera:
            return camera, float(seconds)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not CAMERA=SECONDS, such as right=2.5")
