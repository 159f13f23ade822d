"""The arguments of ``export``, ``convert`` and ``explain``."""

from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import add_import, command


def add(commands: Any) -> None:
    export = command(commands, "export", "models:export", "write a model as ONNX, preprocessing included")
    export.add_argument(
        "model", type=Path, nargs="?", metavar="MODEL.pth", help="default: the general encoder"
    )
    export.add_argument("--out", type=Path, required=True, metavar="MODEL.onnx")

    convert = command(commands, "convert", "models:convert", "make the authors' released checkpoint ours")
    convert.add_argument("released", type=Path, metavar="RELEASED.pth")
    convert.add_argument("--out", type=Path, required=True, metavar="MODEL.pth")

    explain = command(commands, "explain", "models:explain", "Grad-CAM: what makes two crops alike")
    explain.add_argument("pair", type=Path, nargs=2, metavar="IMAGE")
    explain.add_argument("--boxes", type=float, nargs=8, metavar="N", help="x1 y1 x2 y2 in each image")
    explain.add_argument("--cameras", nargs=2, default=("", ""), metavar="NAME")
    explain.add_argument("--model", type=Path, help="a checkpoint (default: the general encoder)")
    explain.add_argument("--out", type=Path, required=True, metavar="PICTURE.png")
    for parser in (export, explain):
        add_import(parser)
