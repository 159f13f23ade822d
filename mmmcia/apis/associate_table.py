"""A table in, and the same table with ids out: what ``mmmcia associate`` and ``mmmcia rig`` do."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmcia.apis.associate import associate_geometry_first, associate_runs, learn_rig
from mmmcia.apis.cameras import calibrate, check_cameras
from mmmcia.association.detections import detection_scores
from mmmcia.association.scores import Scores, solution_scores
from mmmcia.association.solver import CameraHealth, EstimatedGeometry, Rig, Run, Solution, SolverConfig
from mmmcia.association.solver.health import merged
from mmmcia.association.solver.recording import Cameras
from mmmcia.datasets.readers.row_embeddings import SceneEmbeddings, read_row_embeddings
from mmmcia.datasets.readers.sources import read_scenes
from mmmcia.datasets.readers.table import MIN_SCORE, Table, write_table
from mmmcia.structures import Scene, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, write_json
from mmmcia.utils.processes import Replica, shared_map
from mmmcia.utils.progress import progress

if TYPE_CHECKING:
    from mmmcia.apis.detector import Detector
    from mmmcia.apis.model import Model

_POSITIONS = {"positions": ("world_x", "world_y", "world_z"), "map_positions": ("map_x", "map_y")}
_RUNS_NAMED = 3


@dataclass(frozen=True, eq=False)
class TableAssociation:
    """What `associate_table` found."""

    scenes: Sequence[Scene]  # with the boxes that were solved
    solutions: Sequence[Solution]
    left_out: int  # boxes under the minimum score
    scores: Scores | None  # against the identities, if there are any
    decision: str  # which geometry was used, in one line
    health: list[CameraHealth]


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
    match_classes: bool = True,
    load_tie_breaker: "Callable[[], Model] | None" = None,
    labels: PathLike | None = None,
    scores: PathLike | None = None,
    report: PathLike | None = None,
    provenance: Mapping[str, str] | None = None,
) -> TableAssociation:
    """Write the table's rows, or a detector's boxes, to ``out`` with ids, confidence and positions.

    The options are those of ``mmmcia associate``. ``load_model`` and ``load_detector`` take seconds, so
    they are called once the input has been checked, and the first only if there are images to embed.
    With ``load_tie_breaker``, fixed cameras are solved by geometry first, and it embeds the scenes in doubt.
    """
    if table.kind == "frames" and not load_detector:
        raise InputError(f"{table.path} has no boxes: add the columns x1,y1,x2,y2, or use --detector")
    if embeddings and load_detector:
        raise InputError("--embeddings belong to the table's rows, and --detector finds other boxes")
    given = calibrate(table.scenes(), calibration)
    labelled = any(scene.labelled for scene in given)
    if scores and not (labels or labelled):
        raise InputError(f"--scores needs identities in {table.path}, or --labels")
    truth = _labels(labels, given) if labels else given if load_detector and labelled else None
    geometry = Rig.load(rig) if rig else EstimatedGeometry() if uncalibrated else None

    # In the order of their names, which is that of time if anything is: the order of rows changes nothing.
    order = sorted(range(len(given)), key=lambda index: natural_key(given[index].name))
    kept = [_confident(given[index], min_score) for index in order]
    found: Iterable[Scene] = kept
    if load_detector:
        found = shared_map(Replica(load_detector).method("detect"), kept)
    config, runs = SolverConfig(match_classes=match_classes), None
    if load_tie_breaker and cameras != "moving" and not (embeddings or load_detector) and _pictured(kept):
        runs = associate_geometry_first(load_tie_breaker, kept, geometry, config)
    if runs is None:
        model, vectors = _appearance(table, kept, load_model, embeddings)
        found = progress(found, "Associating", len(kept))
        runs = list(associate_runs(model, found, geometry, vectors, cameras, config, known_length=True))
    solved = [pair for run in runs for pair in zip(run.scenes, run.solutions, strict=True)]
    scenes, solutions = zip(*(solved[place] for place in np.argsort(order)), strict=True)
    rows = None
    if load_detector:
        rows = _write_detections(out, table, scenes, solutions)
    else:
        _write_rows(out, table, scenes, solutions)

    ids, figures = [solution.object_ids for solution in solutions], None
    if truth is not None:
        figures = detection_scores(scenes, ids, truth)
    elif known := [pair for pair in zip(scenes, ids, strict=True) if pair[0].labelled]:
        figures = solution_scores(*zip(*known, strict=True))
    if scores and figures is not None:
        write_json(scores, figures)
    if report:
        from mmmcia.visualization.report import write_association_report

        stated, about = [s.confidence for s in solutions], {**(provenance or {}), "geometry": decision(runs)}
        write_association_report(
            report, scenes, ids, stated, figures, labels=truth, rows=rows, provenance=about
        )
    left_out = 0 if load_detector else sum(map(len, given)) - sum(map(len, kept))
    return TableAssociation(
        scenes, solutions, left_out, figures, decision(runs), merged(run.health for run in runs)
    )


def decision(runs: Sequence[Run]) -> str:
    """Where the scenes' geometry came from, in one line."""
    total = sum(len(run.scenes) for run in runs)
    counts = {
        source: sum(len(run.scenes) for run in runs if run.source == source)
        for source in ("calibration", "rig", "alone")
    }
    learned = [run for run in runs if run.source == "learned"]
    if counts["calibration"] + counts["rig"] == total:
        return f"The cameras are those of the {'rig' if counts['rig'] else 'calibration'}"
    if not learned:
        return "Each scene was solved alone" + ": no fixed cameras were found or assumed" * (total > 1)
    if len(learned) == 1 and len(learned[0].scenes) == total:
        return f"The cameras stay put: one rig was learned from all {total:,} scenes"
    spans = [f"{run.scenes[0].name} to {run.scenes[-1].name}" for run in learned[:_RUNS_NAMED]]
    named = ", ".join(spans) + ", …" * (len(learned) > _RUNS_NAMED)
    rest = f"; {counts['alone']:,} scenes were solved alone" * bool(counts["alone"])
    count = f"{len(learned):,} run{'s' * (len(learned) > 1)}"
    return f"The cameras stay put in {count} of scenes ({named}), and a rig was learned for each{rest}"


def rig_of_table(
    table: Table,
    load_model: "Callable[[], Model]",
    *,
    embeddings: PathLike | None = None,
    min_score: float = MIN_SCORE,
    match_classes: bool = True,
) -> tuple[Rig, list[CameraHealth]]:
    """A rig, and how its cameras agree. It is learned from the table's identities if it has any."""
    scenes = sorted(
        (_confident(s, min_score) for s in table.scenes()), key=lambda scene: natural_key(scene.name)
    )
    config = SolverConfig(match_classes=match_classes)
    if any(scene.labelled for scene in scenes):
        rig = Rig.from_labels(scenes, config=config)
    else:
        model, vectors = _appearance(table, scenes, load_model, embeddings)
        rig = learn_rig(model, scenes, vectors, config)
    known = [replace(s, views=tuple(view for view in s.views if view.camera in rig.sizes)) for s in scenes]
    return rig, check_cameras(known, rig=rig)


def _appearance(
    table: Table, scenes: Sequence[Scene], load_model: "Callable[[], Model]", embeddings: PathLike | None
) -> "tuple[Model | None, Sequence[np.ndarray] | None]":
    """The embeddings from a file, or else a model if there are images, or else neither."""
    if embeddings:
        return None, SceneEmbeddings(read_row_embeddings(embeddings, len(table)), scenes, embeddings)
    return load_model() if _pictured(scenes) else None, None


def _pictured(scenes: Sequence[Scene]) -> bool:
    return any(view.image is not None for scene in scenes for view in scene.views)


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


def _added(solutions: Sequence[Solution]) -> dict[str, tuple[str, ...]]:
    """The positions that any solution has, each with its columns."""
    return {
        kind: names
        for kind, names in _POSITIONS.items()
        if any(getattr(s, kind) is not None for s in solutions)
    }


def _header(added: Mapping[str, Sequence[str]]) -> list[str]:
    return ["object_id", "confidence", *(name for names in added.values() for name in names)]


def _cells(solution: Solution, added: Mapping[str, Sequence[str]]) -> list[list[Any]]:
    """For each box, its id, its confidence and its object's ``added`` positions."""
    ids, columns = solution.object_ids, [solution.confidence]
    for kind, names in added.items():
        values = getattr(solution, kind)
        columns.append(np.full((len(ids), len(names)), np.nan) if values is None else values[ids])
    numbers = np.column_stack(columns).round(4).tolist()
    return [[i, *("" if x != x else x for x in row)] for i, row in zip(ids.tolist(), numbers, strict=True)]


def _write_rows(out: PathLike, table: Table, scenes: Sequence[Scene], solutions: Sequence[Solution]) -> None:
    """The table's own rows. One without a box, or under the minimum score, stays with no id."""
    names = _header(added := _added(solutions))
    cells = np.full((len(table), len(names)), "", object)
    for scene, solution in zip(scenes, solutions, strict=True):
        if len(scene):
            cells[scene.rows] = _cells(solution, added)
    table.write_with(out, dict(zip(names, cells.T, strict=True)))


def _write_detections(
    out: PathLike, table: Table, scenes: Sequence[Scene], solutions: Sequence[Solution]
) -> list[np.ndarray]:
    """A row for each detection, and one without a box for a frame that has none. Returns each box's row."""
    added = _added(solutions)
    header = ["scene", "camera", "image", "x1", "y1", "x2", "y2", "class", "score", *_header(added)]
    places: list[list[int]] = [[] for _ in scenes]

    def rows() -> Iterator[list[Any]]:
        count = 0
        for scene, solution, own in zip(scenes, solutions, places, strict=True):
            cells = iter(_cells(solution, added))
            for view in scene.views:
                assert view.classes is not None and view.scores is not None and isinstance(view.image, Path)
                frame = [scene.name, view.camera, table.portable_path(view.image, out)]
                for box, name, score in zip(
                    view.boxes.round(2).tolist(), view.classes, view.scores, strict=True
                ):
                    yield [*frame, *box, name, round(float(score), 4), *next(cells)]
                if not len(view):
                    yield frame + [""] * (len(header) - len(frame))
                own += range(count, count + len(view))
                count += max(len(view), 1)

    write_table(out, header, rows())
    return [np.array(own, int) for own in places]
