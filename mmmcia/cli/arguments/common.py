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


def add_model(parser: Parser) -> None:
    parser.add_argument("--model", type=Path, help="a checkpoint (default: a pretrained general encoder)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--precision", choices=("auto", "bf16", "fp32"), default="auto")
    parser.add_argument("--runtime", choices=("torch", "openvino"), default="torch")
