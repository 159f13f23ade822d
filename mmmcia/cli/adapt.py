"""``mmmcia adapt``."""

from argparse import Namespace

from mmengine import dist

from mmmcia.apis.adapt import adapt as adapt_encoder
from mmmcia.cli.output import print_table
from mmmcia.cli.run import distributed_run, options_of
from mmmcia.cli.table import table_of
from mmmcia.utils.errors import InputError

_TRACKING = ("boxes", "detector", "classes", "step", "frame_rate", "calibration", "rig")
_READING = ("images", "pattern", "box_format", "box_units")
_TABLES = (".csv", ".tsv", ".txt")


def adapt(args: Namespace) -> None:
    tracking, reading = ({k: v for k in names if (v := getattr(args, k))} for names in (_TRACKING, _READING))
    first, *others = args.sources
    if others or not (first.is_dir() or first.suffix.lower() in _TABLES) or args.boxes:
        if args.split:
            raise InputError("--split is for a table of crops")
        sources, tracking = args.sources, {"step": 1 if args.boxes else 5, "reading": reading, **tracking}
    else:
        sources = table_of(args, first)
    settings = {name: getattr(args, name) for name in ("model", "split", "work_dir", "resume", "launcher")}
    with distributed_run(args):
        rounds = adapt_encoder(sources, args.out, options=options_of(args), **settings, **tracking)
        if dist.is_main_process():
            names = [
                name
                for name in ("step", "identities", "linked", "stability", "mAP", "CMC@1")
                if name in rounds[-1]
            ]
            print_table(
                "Progress, measured without labels", names, ([*map(own.get, names)] for own in rounds)
            )
            print(args.out)
