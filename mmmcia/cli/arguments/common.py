"""What several commands take."""

import argparse
from pathlib import Path
from typing import Any

Parser = argparse.ArgumentParser


def command(commands: Any, name: str, run: str, summary: str) -> Parser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    return parser


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def add_device(parser: Parser) -> None:
    parser.add_argument("--device", help="such as cpu, cuda:1 or mps (default: CUDA if there is a GPU)")


def add_import(parser: Parser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="run this .py file or module first, to register a part of your own",
    )


def add_model(parser: Any, default: str = "a pretrained general encoder") -> None:
    parser.add_argument("--model", type=Path, help=f"a checkpoint (default: {default})")
    add_device(parser)
    add_import(parser)
    parser.add_argument("--precision", choices=("auto", "bf16", "fp32"), default="auto")
    parser.add_argument("--runtime", choices=("torch", "openvino"), default="torch")
