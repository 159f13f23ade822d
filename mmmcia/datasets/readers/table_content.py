"""From a table's cells to its boxes and scenes, and to everything that is wrong with them."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmmcia.datasets.readers import table_checks as checks
from mmmcia.datasets.readers.boxes import corner_problems, to_corners, unit_problems
from mmmcia.datasets.readers.columns import NAME_COLUMNS
from mmmcia.datasets.readers.delimited import MISSING, parse_numbers
from mmmcia.datasets.readers.table_checks import Problem
from mmmcia.structures import Scene, View, natural_key
from mmmcia.utils.errors import InputError

if TYPE_CHECKING:
    from mmmcia.datasets.readers.table import Table

MIN_SCORE = 0.3


class Content(NamedTuple):
    scenes: list[Scene]
    boxes: np.ndarray  # (rows, 4) corners in pixels; NaN in a row without a box
    problems: list[Problem]


def read_content(table: "Table") -> Content:
    """Opens each image's header."""
    names = {name: cells for name in NAME_COLUMNS if (cells := table.text(name)) is not None}
    sizes = table.stated_sizes
    if sizes is None:
        sides = (table.typed(name) for name in ("image_width", "image_height"))
        parsed = [parse_numbers(s, table.decimal_mark)[0] for s in sides if s and table.kind != "crops"]
        sizes = np.column_stack(parsed) if len(parsed) == 2 else np.broadcast_to(np.nan, (len(table), 2))
    sizes, problems = checks.image_sizes(table.image_paths, sizes) if table.has_images else (sizes, [])
    problems += checks.name_problems(names)
    if table.kind == "crops":
        problems += checks.split_problems(names, "identity")
        problems += checks.repeated_crops(table.image_paths, names, table.where)
        return Content([], np.empty((0, 4)), sorted(problems))
    problems += checks.split_problems(names | {"image": table.image_paths}, "scene", "image")
    numbers, scores = _numbers(table, problems)
    boxes = _corners(table, numbers, scores, sizes, problems)
    return Content(_group(table, names, boxes, scores, sizes, problems), boxes, sorted(problems))


def _numbers(table: "Table", problems: list[Problem]) -> tuple[np.ndarray, np.ndarray | None]:
    """The (rows, 4) box columns, NaN where there is no readable box, and (rows,) scores or None."""
    places, box, _ = table.columns
    if not box:
        return np.full((len(table), 4), np.nan), None
    scored = any(cell not in MISSING for cell in set(table.text("score") or ()))
    used = (*box, places["score"]) if scored else box
    values, blank = zip(*(parse_numbers(table.cells[p], table.decimal_mark) for p in used), strict=True)
    has_box = ~np.all(blank[:4], axis=0)
    for place, column in zip(used, values, strict=True):
        name = table.header[place].strip()
        problems += checks.number_problems(name, table.cells[place], has_box & ~np.isfinite(column))
    if table.units == "pixels" and (table.decimal_mark == "," or table.delimiter != ","):
        problems += checks.thousands_problems([table.cells[place] for place in box], table.decimal_mark)
    numbers = np.column_stack(values[:4])
    numbers[~np.isfinite(numbers).all(axis=1)] = np.nan
    return numbers, values[4] if scored else None


def _corners(
    table: "Table", numbers: np.ndarray, scores: np.ndarray | None, sizes: np.ndarray, problems: list[Problem]
) -> np.ndarray:
    """The box columns as (rows, 4) corners in pixels; all NaN if their format or unit is in doubt."""
    box_format = table.box_format or table.columns.box_format or "xyxy"
    # A detector's weak boxes are noise, which must neither raise a doubt nor hide one.
    weak = np.zeros(len(table), bool) if scores is None else scores < table.min_score
    firm = np.where(weak[:, None], np.nan, numbers)
    doubts = [] if table.box_units else unit_problems(firm, sizes, table.text("camera") or (), table.units)
    if table.units == "pixels":
        doubts = doubts or (
            corner_problems(firm, sizes) if box_format == "xywh" and not table.box_format else []
        )
    elif not table.has_images:
        unsized = np.flatnonzero(np.isfinite(numbers[:, 0]) & np.isnan(sizes).any(axis=1))[:1].tolist()
        doubts += [(row, f"{table.units} need an image, or image_width and image_height") for row in unsized]
    problems += doubts  # whatever else seems wrong with the boxes would follow from these
    return numbers * np.nan if doubts else to_corners(numbers, sizes, box_format, table.units)


def _group(
    table: "Table",
    names: dict[str, list[str]],
    boxes: np.ndarray,
    scores: np.ndarray | None,
    sizes: np.ndarray,
    problems: list[Problem],
) -> list[Scene]:
    """Build the scenes, and add what is wrong with them to ``problems``."""
    fields = {"identities": "identity", "classes": "class"}
    # Objects, so that one long name widens the text of its own view alone.
    labels = {field: np.array(names[name], object) for field, name in fields.items() if name in names}
    readable = np.isfinite(boxes).all(axis=1)
    grouped: dict[str, dict[str, list[int]]] = {}
    for row, (scene, camera) in enumerate(zip(names["scene"], names["camera"], strict=True)):
        if scene and camera:
            grouped.setdefault(scene, {}).setdefault(camera, []).append(row)
        else:
            problems.append((row, f"{'camera' if scene else 'scene'} is blank"))
    scenes = []
    for scene, cameras in grouped.items():
        views = []
        for camera in sorted(cameras, key=natural_key):
            problems += checks.second_images(cameras[camera], table.image_paths)
            rows = np.array(cameras[camera])
            image, (width, height) = table.image_paths[rows[0]], sizes[rows[0]].tolist()
            rows = rows[readable[rows]]
            view = View(
                camera,
                boxes[rows],
                Path(image) if image else None,
                (int(width), int(height)) if 0 < width * height < np.inf else None,
                scores=None if scores is None else scores[rows],
                rows=rows,
                **{field: column[rows].astype(str) for field, column in labels.items()},
            )
            views.append(_usable(table, view, problems))
        try:
            scenes.append(Scene(scene, tuple(views)))
        except InputError as error:
            problems.append((next(iter(cameras.values()))[0], str(error)))
    return scenes


def _usable(table: "Table", view: View, problems: list[Problem]) -> View:
    """The view without the weak detections that cannot be cut out. Any other such box is a problem."""
    found = _box_problems(view)
    if found and view.scores is not None:
        weak = [index for index, _ in found if view.scores[index] < max(table.min_score, MIN_SCORE)]
        view = view.select(np.delete(np.arange(len(view)), weak))
        found = _box_problems(view)
    problems += [(int(np.asarray(view.rows)[index]), cause) for index, cause in found]
    return view


def _box_problems(view: View) -> list[Problem]:
    """Without an image or its size there is no edge for a box to be past, not even the one at 0."""
    found = view.problems()
    if found and view.image is None and view.size is None:
        return replace(view, boxes=view.boxes - view.boxes.min()).problems()
    return found
