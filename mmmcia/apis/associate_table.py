"""A table in, and the same table with ids out: what ``mmmcia associate`` and ``mmmcia rig`` do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmcia.apis.associate import MIN_SCORE, associate_scenes, learn_rig
from mmmcia.association.detections import detection_scores, label_detections
from mmmcia.association.scores import Scores, solution_scores
from mmmcia.association.solver import EstimatedGeometry, Rig, Solution
from mmmcia.association.solver.recording import Cameras
from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.datasets.readers.row_embeddings import SceneEmbeddings, read_row_embeddings
from mmmcia.datasets.readers.sources import read_scenes
from mmmcia.datasets.readers.table import Table, with_calibration, write_table
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, write_json
from mmmcia.utils.progress import progress

if TYPE_CHECKING:
    from mmmcia.apis.detector import Detector
    from mmmcia.apis.model import Model

_WORLD = ("world_x", "world_y", "world_z")


@dataclass(frozen=True, eq=False)
class TableAssociation:
    """What `associate_table` found."""

    scenes: Sequence[Scene]  # with the boxes that were solved
    solutions: Sequence[Solution]
    left_out: int  # boxes under the minimum score
    scores: Scores | None  # against the identities, if there are any


def associate_table(
    table: Table,
    out: PathLike,
    load_model: "Callable[[], Model]",
    *,
    embeddings: PathLike | None = None,
    load_detector: "Callable[[], Detector] | None" = None,
    min_score: float = MIN_SCORE,
    calibration: PathLike | None = None,
    rig: PathLike | None = None,
    uncalibrated: bool = False,
    cameras: Cameras = "auto",
    labels: PathLike | None = None,
    scores: PathLike | None = None,
    report: PathLike | None = None,
) -> TableAssociation:
    """Write the table's rows, or a detector's boxes, to ``out`` with ids, confidence and positions.

    The options are those of ``mmmcia associate``. ``load_model`` and ``load_detector`` take seconds, so
    they are called once the input has been checked, and the first only if there are images to embed.
    """
    if table.kind == "frames" and not load_detector:
        raise InputError(f"{table.path} has no boxes: add the columns x1,y1,x2,y2, or use --detector")
    if embeddings and load_detector:
        raise InputError("--embeddings belong to the table's rows, and --detector finds other boxes")
    given = table.scenes()
    if calibration:
        names = [view.camera for scene in given for view in scene.views]
        given = with_calibration(given, read_calibration(calibration, names))
    labelled = any(scene.labelled for scene in given)
    if scores and not (labels or labelled):
        raise InputError(f"--scores needs identities in {table.path}, or --labels")
    truth = _labels(labels, given) if labels else given if load_detector and labelled else None
    geometry = Rig.load(rig) if rig else EstimatedGeometry() if uncalibrated else None

    kept = [_confident(scene, min_score) for scene in given]
    found: Iterable[Scene] = map(load_detector().detect, given) if load_detector else kept
    model, vectors = _appearance(table, kept, load_model, embeddings)
    solved = associate_scenes(model, found, geometry, embeddings=vectors, cameras=cameras)
    scenes, solutions = zip(*progress(solved, "Associating", len(given)), strict=True)
    if load_detector:
        _write_detections(out, scenes, solutions)
    else:
        _write_rows(out, table, scenes, solutions)

    ids, figures = [solution.object_ids for solution in solutions], None
    if truth is not None:
        figures = detection_scores(scenes, ids, truth)
        scenes = tuple(label_detections(*pair)[0] for pair in zip(scenes, truth, strict=True))
    elif known := [pair for pair in zip(scenes, ids, strict=True) if pair[0].labelled]:
        figures = solution_scores(*zip(*known, strict=True))
    if scores and figures is not None:
        write_json(scores, figures)
    if report:
        from mmmcia.visualization.report import write_association_report

        write_association_report(report, scenes, ids, [s.confidence for s in solutions], figures)
    left_out = 0 if load_detector else sum(map(len, given)) - sum(map(len, kept))
    return TableAssociation(scenes, solutions, left_out, figures)


def rig_of_table(
    table: Table,
    load_model: "Callable[[], Model]",
    *,
    embeddings: PathLike | None = None,
    min_score: float = MIN_SCORE,
) -> Rig:
    """Learn a rig from the table's identities if it has any, and otherwise from its boxes and their looks."""
    scenes = [_confident(scene, min_score) for scene in table.scenes()]
    if any(scene.labelled for scene in scenes):
        return Rig.from_labels(scenes)
    model, vectors = _appearance(table, scenes, load_model, embeddings)
    return learn_rig(model, scenes, vectors)


def _appearance(
    table: Table, scenes: Sequence[Scene], load_model: "Callable[[], Model]", embeddings: PathLike | None
) -> "tuple[Model | None, Sequence[np.ndarray] | None]":
    """The embeddings from a file, or else a model if there are images, or else neither."""
    if embeddings:
        return None, SceneEmbeddings(read_row_embeddings(embeddings, len(table)), scenes, embeddings)
    pictured = any(view.image is not None for scene in scenes for view in scene.views)
    return load_model() if pictured else None, None


def _confident(scene: Scene, min_score: float) -> Scene:
    views = (view if view.scores is None else view.select(view.scores >= min_score) for view in scene.views)
    return Scene(scene.name, tuple(views))


def _labels(path: PathLike, scenes: Sequence[Scene]) -> list[Scene]:
    """The labelled boxes that detections are scored against, scene for scene and view for view."""
    views = {(scene.name, view.camera): view for scene in read_scenes(path) for view in scene.views}
    try:
        return [replace(s, views=tuple(views[s.name, view.camera] for view in s.views)) for s in scenes]
    except KeyError as error:
        raise InputError(f"{path}: no labels for scene and camera {error.args[0]}") from error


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


def _write_rows(out: PathLike, table: Table, scenes: Sequence[Scene], solutions: Sequence[Solution]) -> None:
    """The table's own rows. One without a box, or under the minimum score, stays with no id."""
    names = _added(solutions)
    cells = np.full((len(table), len(names)), "", object)
    for scene, solution in zip(scenes, solutions, strict=True):
        if len(scene):
            cells[scene.rows] = _cells(solution, len(names))
    table.write_with(out, dict(zip(names, cells.T, strict=True)))


def _write_detections(out: PathLike, scenes: Sequence[Scene], solutions: Sequence[Solution]) -> None:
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

    write_table(out, header, rows())
