"""``mmmcia associate`` and ``mmmcia rig``."""

import warnings
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

from mmmcia.apis.associate_table import associate_table, rig_of_table
from mmmcia.cli.cameras import print_health
from mmmcia.cli.imports import quick_imports
from mmmcia.cli.model import model_of
from mmmcia.cli.output import print_figures
from mmmcia.cli.provenance import provenance
from mmmcia.cli.table import table_of
from mmmcia.structures import natural_key

if TYPE_CHECKING:
    from mmmcia.apis import Detector


def associate(args: Namespace) -> None:
    result = associate_table(
        table_of(args),
        args.out,
        partial(model_of, args),
        embeddings=args.embeddings,
        load_detector=partial(_detector_of, args) if args.detector else None,
        min_score=args.min_score,
        calibration=args.calibration,
        rig=args.rig,
        uncalibrated=args.uncalibrated,
        cameras="fixed" if args.fixed_cameras else "moving" if args.moving_cameras else "auto",
        match_classes=not args.ignore_classes,
        load_tie_breaker=None if args.model else partial(model_of, args, "tie_breaker"),
        labels=args.labels,
        scores=args.scores,
        report=args.report,
        provenance=provenance(args),
    )
    boxes = sum(map(len, result.scenes))
    objects = sum(int(solution.object_ids.max(initial=-1)) + 1 for solution in result.solutions)
    print(f"{args.out}: {boxes:,} boxes of {objects:,} objects in {len(result.scenes):,} scenes")
    if result.left_out:
        print(
            f"{result.left_out:,} more boxes score under --min-score {args.min_score}; their rows have no id"
        )
    print(result.decision)
    print_health(result.health)
    if result.scores is not None:
        print_figures("Against the identities given", {"%": result.scores})


def rig(args: Namespace) -> None:
    learned, health = rig_of_table(
        table_of(args),
        partial(model_of, args),
        embeddings=args.embeddings,
        min_score=args.min_score,
        match_classes=not args.ignore_classes,
    )
    learned.save(args.out)
    print(f"{args.out}: cameras {', '.join(sorted(learned.sizes, key=natural_key))}")
    print_health(health)
    for camera in health:
        if camera.problem:
            warnings.warn(camera.problem, stacklevel=1)


def _detector_of(args: Namespace) -> "Detector":
    with quick_imports():
        from mmmcia.apis import Detector

    config, checkpoint = args.detector
    return Detector(config, checkpoint, args.device, args.min_score)
