"""``mmmcia associate`` and ``mmmcia rig``."""

from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mmmcia.association.detections import detection_scores, label_detections
from mmmcia.association.scores import solution_scores
from mmmcia.association.solver import EstimatedGeometry, Rig, Solution
from mmmcia.cli.imports import quick_imports
from mmmcia.cli.model import model_of
from mmmcia.cli.output import print_figures
from mmmcia.cli.table import table_of
from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.datasets.readers.sources import read_scenes
from mmmcia.datasets.readers.table import Table, with_calibration, write_table
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import write_json
from mmmcia.utils.progress import progress

_WORLD = ("world_x", "world_y", "world_z")


def associate(args: Namespace) -> None:
    table = table_of(args)
    if table.kind == "frames" and not args.detector:
        raise InputError(f"{args.input} has no boxes: add the columns x1,y1,x2,y2, or use --detector")
    given = table.scenes()
    if args.calibration:
        cameras = [view.camera for scene in given for view in scene.views]
        given = with_calibration(given, read_calibration(args.calibration, cameras))
    labels = _labels(args, given)
    geometry = Rig.load(args.rig) if args.rig else EstimatedGeometry() if args.uncalibrated else None

    with quick_imports():
        from mmmcia.apis import Detector, associate_scenes
        from mmmcia.apis.associate import associate_fixed

    found: Iterable[Scene] = (_confident(scene, args.min_score) for scene in given)
    if args.detector:
        config, checkpoint = args.detector
        found = map(Detector(config, checkpoint, args.device, args.min_score).detect, given)
    model = model_of(args)
    if args.fixed_cameras:
        solved = associate_fixed(model, list(progress(found, "Finding boxes", len(given))))
    else:
        solved = associate_scenes(model, found, geometry)
    scenes, solutions = zip(*progress(solved, "Associating", len(given)), strict=True)
    (_write_detections if args.detector else _write_rows)(args, table, scenes, solutions)
    objects = sum(len(np.unique(solution.object_ids)) for solution in solutions)
    print(f"{args.out}: {sum(map(len, scenes)):,} boxes of {objects:,} objects in {len(scenes):,} scenes")
    if not args.detector and (unsure := sum(map(len, given)) - sum(map(len, scenes))):
        print(f"{unsure:,} more boxes score under --min-score {args.min_score}; their rows have no id")
    alone = geometry is None and not args.fixed_cameras
    if alone and len(scenes) > 1 and not all(scene.calibrated for scene in scenes):
        print("Each scene was solved alone. If the cameras never move, --fixed-cameras is far more reliable")
    _judge(args, scenes, solutions, labels)


def _judge(
    args: Namespace, scenes: Sequence[Scene], solutions: Sequence[Solution], labels: Sequence[Scene] | None
) -> None:
    """Score the ids if there is anything to score them against, and write the report."""
    ids = [solution.object_ids for solution in solutions]
    scores = None
    if labels is not None:
        scores = detection_scores(scenes, ids, labels)
        scenes = tuple(label_detections(*pair)[0] for pair in zip(scenes, labels, strict=True))
    elif known := [pair for pair in zip(scenes, ids, strict=True) if pair[0].labelled]:
        scores = solution_scores(*zip(*known, strict=True))
    if scores is not None:
        print_figures("Against the identities given", {"%": scores})
        if args.scores:
            write_json(args.scores, scores)
    if args.report:
        from mmmcia.visualization.report import write_association_report

        write_association_report(args.report, scenes, ids, [s.confidence for s in solutions], scores)


def _confident(scene: Scene, min_score: float) -> Scene:
    views = (view if view.scores is None else view.select(view.scores >= min_score) for view in scene.views)
    return Scene(scene.name, tuple(views))


def _labels(args: Namespace, scenes: Sequence[Scene]) -> list[Scene] | None:
    """The labelled boxes that detections are scored against, scene for scene and view for view."""
    labelled = any(scene.labelled for scene in scenes)
    if args.labels is None:
        if args.scores and not labelled:
            raise InputError(f"--scores needs identities in {args.input}, or --labels")
        return list(scenes) if args.detector and labelled else None
    views = {(scene.name, view.camera): view for scene in read_scenes(args.labels) for view in scene.views}
    try:
        return [replace(s, views=tuple(views[s.name, view.camera] for view in s.views)) for s in scenes]
    except KeyError as error:
        raise InputError(f"{args.labels}: no labels for scene and camera {error.args[0]}") from error


def _added(solutions: Sequence[Solution]) -> list[str]:
    located = any(solution.positions is not None for solution in solutions)
    return ["object_id", "confidence", *(_WORLD if located else ())]


def _cells(solution: Solution, width: int) -> list[list[Any]]:
    """For each box, the first ``width`` of its id, confidence and position."""
    ids = solution.object_ids
    positions = np.full((len(ids), 3), np.nan) if solution.positions is None else solution.positions[ids]
    numbers = np.column_stack([solution.confidence, positions]).round(4).tolist()
    return [
        [i, *("" if np.isnan(x) else x for x in row)][:width]
        for i, row in zip(ids.tolist(), numbers, strict=True)
    ]


def _write_rows(
    args: Namespace, table: Table, scenes: Sequence[Scene], solutions: Sequence[Solution]
) -> None:
    """The table's own rows. One without a box, or under the minimum score, stays with no id."""
    names = _added(solutions)
    cells = np.full((len(table), len(names)), "", object)
    for scene, solution in zip(scenes, solutions, strict=True):
        if len(scene):
            cells[np.concatenate([np.asarray(view.rows) for view in scene.views])] = _cells(
                solution, len(names)
            )
    table.write_with(args.out, dict(zip(names, cells.T, strict=True)))


def _write_detections(
    args: Namespace, table: Table, scenes: Sequence[Scene], solutions: Sequence[Solution]
) -> None:
    """A row for each detection, and one without a box for a frame that has none."""
    names = _added(solutions)
    header = ["scene", "camera", "image", "x1", "y1", "x2", "y2", "class", "score", *names]

    def rows() -> Iterator[list[Any]]:
        for scene, solution in zip(scenes, solutions, strict=True):
            added = iter(_cells(solution, len(names)))
            for view in scene.views:
                frame = [scene.name, view.camera, str(view.image)]
                assert view.classes is not None and view.scores is not None
                for box, name, score in zip(
                    view.boxes.round(2).tolist(), view.classes, view.scores, strict=True
                ):
                    yield [*frame, *box, name, round(float(score), 4), *next(added)]
                if not len(view):
                    yield frame + [""] * (len(header) - len(frame))

    write_table(args.out, header, rows())


def rig(args: Namespace) -> None:
    scenes = read_scenes(args.input, images=args.images)
    if any(scene.labelled for scene in scenes):
        learned = Rig.from_labels(scenes)
    else:
        from mmmcia.apis import learn_rig

        learned = learn_rig(model_of(args), scenes)
    learned.save(args.out)
    print(f"{args.out}: cameras {', '.join(learned.sizes)}")
