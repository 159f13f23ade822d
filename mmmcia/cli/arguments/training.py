"""The arguments of ``train`` and ``test``."""

from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import Parser, add_device, add_import, command


def add(commands: Any) -> None:
    train = command(commands, "train", "run:train", "train a config")
    test = command(commands, "test", "run:test", "score a checkpoint on a config's test data")
    for parser in (train, test):
        parser.add_argument("config", type=Path, metavar="CONFIG", help="a file, or a shipped config's name")
        parser.add_argument("--data-root", type=Path, help="the data set's folder, or a table")
        add_run_options(parser, "work_dirs/CONFIG")
    train.add_argument(
        "--resume", nargs="?", const=True, default=False, help="from the last checkpoint, or this one"
    )
    train.add_argument("--amp", action="store_true", help="fp16 with loss scaling, for a GPU without bf16")
    train.add_argument("--auto-scale-lr", action="store_true", help="by the batch over base_batch_size")
    train.add_argument("--no-validate", action="store_true", help="nothing is then fitted")
    test.add_argument("--tta", action="store_true", help="average over each crop and its mirror image")
    test.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    test.add_argument("--out", type=Path, metavar="METRICS.json")
    test.add_argument("--show-dir", type=Path, metavar="DIR", help="for plots, pictures and a report")


def add_run_options(parser: Parser, work_dir: str) -> None:
    parser.add_argument("--work-dir", help=f"for logs and checkpoints (default: {work_dir})")
    parser.add_argument("--cfg-options", nargs="+", action="extend", default=[], metavar="KEY=VALUE")
    parser.add_argument("--precision", choices=("auto", "bf16", "fp32"))
    add_device(parser)
    add_import(parser)
    parser.add_argument("--launcher", choices=("none", "pytorch", "slurm", "mpi"), default="none")
    parser.add_argument("--local-rank", "--local_rank", type=int, default=0, help="set by the launcher")
