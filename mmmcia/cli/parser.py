"""Every command's arguments. Nothing heavy is imported here."""

import argparse
from pathlib import Path
from typing import Any

from mmmcia.version import __version__

Parser = argparse.ArgumentParser
_SCENES = "a CSV table, COCO JSON, MessyTable label file, or WILDTRACK or MultiviewX folder"
_CROPS = "a CSV table, a folder of crops, one image, or an .npz from mmmcia embed"


def build_parser() -> Parser:
    parser = Parser("mmmcia", description="Which of these is the same object, across cameras?")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for add in (_add_first_steps, _add_association, _add_retrieval, _add_training, _add_scoring, _add_models):
        add(commands)
    return parser


def _command(commands: Any, name: str, run: str, summary: str) -> Parser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def _add_input(parser: Parser, what: str) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help=what)
    parser.add_argument(
        "--images", type=Path, help="for MMDetection's results: the COCO file of their images"
    )


def _add_model(parser: Parser) -> None:
    parser.add_argument("--model", type=Path, help="a checkpoint (default: a pretrained general encoder)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument("--precision", choices=("auto", "bf16", "fp32"), default="auto")
    parser.add_argument("--runtime", choices=("torch", "openvino"), default="torch")


def _add_first_steps(commands: Any) -> None:
    demo = _command(commands, "demo", "demo:demo", "generate data, train a small model and show the result")
    demo.add_argument("task", nargs="?", choices=("association", "retrieval"), default="association")
    demo.add_argument("--out", "--work-dir", type=Path, default=Path("work_dirs/demo"), metavar="DIR")
    demo.add_argument("--size", type=_count, default=300, help="scenes or identities to train on")

    generate = _command(commands, "generate", "demo:generate", "write table scenes in MessyTable's format")
    generate.add_argument("out", type=Path, metavar="DIR")
    for split, count in (("train", 400), ("val", 30), ("test", 60)):
        generate.add_argument(f"--{split}", type=_count, default=count, help=f"scenes (default: {count})")
    generate.add_argument("--image-size", type=_count, nargs=2, default=(1920, 1080), metavar=("W", "H"))
    generate.add_argument("--seed", type=int, default=0)

    check = _command(commands, "check", "check:check", "summarise a data set and list every problem in it")
    _add_input(check, f"{_SCENES}; or a folder of crops")
    check.add_argument("--calibration", type=Path)
    check.add_argument("--out", type=Path, default=Path("work_dirs/check"), metavar="DIR", help="for samples")


def _add_association(commands: Any) -> None:
    associate = _command(
        commands, "associate", "associate:associate", "give each object one id across cameras"
    )
    _add_input(associate, _SCENES)
    associate.add_argument("--out", type=Path, required=True, metavar="RESULT.csv")
    associate.add_argument("--report", type=Path, metavar="PAGE.html")
    associate.add_argument("--scores", type=Path, metavar="METRICS.json", help="if the input has identities")
    geometry = associate.add_mutually_exclusive_group()
    geometry.add_argument("--calibration", type=Path, help="one JSON file, or a folder of OpenCV files")
    geometry.add_argument("--rig", type=Path, help="a file from mmmcia rig")
    geometry.add_argument(
        "--fixed-cameras",
        action="store_true",
        help="the cameras never move: first learn a rig from all scenes",
    )
    geometry.add_argument("--uncalibrated", action="store_true", help="ignore the data set's own calibration")
    associate.add_argument(
        "--detector", type=Path, nargs=2, metavar=("CONFIG", "CHECKPOINT"), help="MMDetection's"
    )
    associate.add_argument("--min-score", type=float, default=0.3, help="detections under it get no id")
    associate.add_argument("--labels", type=Path, help="labelled boxes to score detections against")
    _add_model(associate)

    rig = _command(commands, "rig", "associate:rig", "learn how fixed cameras relate, with or without labels")
    _add_input(rig, _SCENES)
    rig.add_argument("--out", type=Path, required=True, metavar="RIG.json")
    _add_model(rig)


def _add_retrieval(commands: Any) -> None:
    embed = _command(commands, "embed", "embed:embed", "save the embedding of each box or crop")
    _add_input(embed, f"{_SCENES}; or a folder of crops")
    embed.add_argument("--out", type=Path, required=True, metavar="EMBEDDINGS.npz")

    index = _command(commands, "index", "search:index", "create a gallery, or add crops to one")
    index.add_argument("input", type=Path, metavar="INPUT", help=_CROPS)
    index.add_argument("--gallery", "--out", type=Path, required=True, metavar="DIR")

    search = _command(commands, "search", "search:search", "find crops in a gallery")
    search.add_argument("input", type=Path, metavar="INPUT", help=_CROPS)
    search.add_argument("--gallery", type=Path, required=True, metavar="DIR")
    search.add_argument("--top-k", type=_count, default=5)
    search.add_argument("--out", type=Path, metavar="RESULT.csv")
    search.add_argument("--report", type=Path, metavar="PAGE.html")
    for parser in (embed, index, search):
        parser.add_argument("--split", help="only this split of a table, such as test, query or gallery")
        _add_model(parser)


def _add_training(commands: Any) -> None:
    train = _command(commands, "train", "run:train", "train a config")
    test = _command(commands, "test", "run:test", "score a checkpoint on a config's test data")
    for parser in (train, test):
        parser.add_argument("config", type=Path, metavar="CONFIG", help="a file, or a shipped config's name")
        parser.add_argument("--data-root", type=Path, help="the data set's folder, or a table")
        parser.add_argument("--work-dir", help="for logs and checkpoints (default: work_dirs/CONFIG)")
        parser.add_argument("--cfg-options", nargs="+", action="extend", default=[], metavar="KEY=VALUE")
        parser.add_argument("--precision", choices=("auto", "bf16", "fp32"))
        parser.add_argument("--launcher", choices=("none", "pytorch", "slurm", "mpi"), default="none")
        parser.add_argument("--local-rank", "--local_rank", type=int, default=0, help="set by the launcher")
    train.add_argument(
        "--resume", nargs="?", const=True, default=False, help="from the last checkpoint, or this one"
    )
    train.add_argument("--amp", action="store_true", help="fp16 with loss scaling, for a GPU without bf16")
    test.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    test.add_argument("--out", type=Path, metavar="METRICS.json")
    test.add_argument("--show-dir", type=Path, metavar="DIR", help="for plots, pictures and a report")


def _add_scoring(commands: Any) -> None:
    score = commands.add_parser("score", help="score any model's embeddings")
    tasks = score.add_subparsers(required=True, metavar="TASK")
    association = _command(tasks, "association", "score:association", "AP, FPR-95 and IPAA-X")
    association.add_argument("labels", type=Path, metavar="LABELS", help=_SCENES)
    association.add_argument("embeddings", type=Path, metavar="EMBEDDINGS.npz")
    association.add_argument("--esc", action="store_true", help="add the epipolar soft constraint")
    association.add_argument("--calibration", type=Path)
    association.add_argument("--solve", action="store_true", help="also score the scene solver")
    association.add_argument("--fit", type=Path, nargs=2, metavar=("VAL_LABELS", "VAL_EMBEDDINGS.npz"))
    association.add_argument("--uncalibrated", action="store_true", help="hide calibration from the solver")

    retrieval = _command(tasks, "retrieval", "score:retrieval", "mCGM, mAP, CMC and mINP")
    retrieval.add_argument("query", type=Path, metavar="QUERY.npz")
    retrieval.add_argument(
        "gallery", type=Path, nargs="?", metavar="GALLERY.npz", help="default: all other queries"
    )
    retrieval.add_argument("--metric", choices=("cosine", "euclidean"), default="cosine")
    retrieval.add_argument("--rerank", action="store_true", help="k-reciprocal re-ranking")
    retrieval.add_argument("--expand", action="store_true", help="query expansion")
    retrieval.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    retrieval.add_argument(
        "--draws", type=_count, help="VehicleID's protocol on one file, with so many draws"
    )
    for parser in (association, retrieval):
        parser.add_argument("--out", type=Path, metavar="METRICS.json")


def _add_models(commands: Any) -> None:
    export = _command(commands, "export", "models:export", "write a model as ONNX, preprocessing included")
    export.add_argument(
        "model", type=Path, nargs="?", metavar="MODEL.pth", help="default: the general encoder"
    )
    export.add_argument("--out", type=Path, required=True, metavar="MODEL.onnx")

    convert = _command(commands, "convert", "models:convert", "make the authors' released checkpoint ours")
    convert.add_argument("released", type=Path, metavar="RELEASED.pth")
    convert.add_argument("--out", type=Path, required=True, metavar="MODEL.pth")

    explain = _command(commands, "explain", "models:explain", "Grad-CAM: what makes two crops alike")
    explain.add_argument("pair", type=Path, nargs=2, metavar="IMAGE")
    explain.add_argument("--boxes", type=float, nargs=8, metavar="N", help="x1 y1 x2 y2 in each image")
    explain.add_argument("--cameras", nargs=2, default=("", ""), metavar="NAME")
    explain.add_argument("--model", type=Path, help="a checkpoint (default: the general encoder)")
    explain.add_argument("--out", type=Path, required=True, metavar="PICTURE.png")
