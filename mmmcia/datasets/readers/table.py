"""A user's table: one row for each box, frame or crop. docs/formats.md is the reference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from mmmcia.datasets.readers import table_checks as checks
from mmmcia.datasets.readers.boxes import check_box_options, corner_problems, to_corners, unit_problems
from mmmcia.datasets.readers.coco import read_coco
from mmmcia.datasets.readers.columns import BOX_COLUMNS, NAME_COLUMNS, Columns, column_key, find_columns
from mmmcia.datasets.readers.delimited import (
    MISSING,
    Cells,
    as_cell,
    number_cells,
    parse_numbers,
    read_cells,
    write_table,
)
from mmmcia.datasets.readers.names import read_names
from mmmcia.datasets.readers.paths import locate_image, names_by_pattern, views_by_rule
from mmmcia.datasets.readers.table_checks import Problem
from mmmcia.structures import Camera, Crops, Scene, View, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, relative_path

__all__ = ["Table", "read_table", "with_calibration", "write_table"]

MIN_SCORE = 0.3
_PROBLEMS_SHOWN = 5


def read_table(path: PathLike, *, images: PathLike | None = None, **options: Any) -> "Table":
    """Read a CSV table or a COCO ``.json``, with the options of :func:`sources.open_table`.

    Only the table's shape is checked here; see :meth:`Table.problems` for its content.
    """
    path = Path(path)
    if path.suffix.lower() == ".json":
        return Table.of(path, *read_coco([path], images), **options)
    if images is not None and not Path(images).is_dir():
        raise InputError(f"{images}: no folder of images; a file of them goes only with a detector's .json")
    return Table.of(path, read_cells(path), Path(images or path.parent), **options)


class _Content(NamedTuple):
    scenes: list[Scene]
    boxes: np.ndarray  # (rows, 4) corners in pixels; NaN in a row without a box
    problems: list[Problem]


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The user's header and cells as typed, and the scenes or crops that they describe."""

    path: Path
    header: list[str]
    cells: list[list[str]]  # one list for each name in the header
    lines: np.ndarray | Sequence[str]  # each row's line number in a CSV file, or else its place in words
    folder: Path  # where relative image paths start
    delimiter: str = ","
    stated_sizes: np.ndarray | None = None  # (rows, 2): what the file claims for the image, or NaN
    box_format: str | None = None  # as the user states it, which puts an end to suspicion
    box_units: str | None = None  # likewise
    usual_units: str = "pixels"  # in this kind of file
    min_score: float = MIN_SCORE  # a weaker detection that is empty or off its image is left out

    @classmethod
    def of(
        cls, path: Path, cells: Cells, folder: Path, pattern: str | None = None, **options: Any
    ) -> "Table":
        """The table of what a reader found, with the columns that the images' paths give."""
        header, columns, lines, delimiter, sizes = cells
        if not len(lines):
            raise InputError(f"{path}: the table has no rows")
        places, box, _ = find_columns(header, path)
        names = {}
        if "image" not in places:
            if pattern is not None or not box:
                raise InputError(f"{path}: no column named image; the table has {','.join(header)[:200]}")
        elif pattern is not None:
            start = str(folder.absolute())
            names = names_by_pattern(
                [locate_image(c, start) for c in columns[places["image"]]], pattern, path
            )
            if both := names.keys() & places.keys():
                raise InputError(f"{path}: has its own {min(both)}, so --pattern cannot give one")
        elif (box or sizes is not None) and not {"scene", "camera"} & places.keys():
            names = views_by_rule(columns[places["image"]], path)
        header, columns = [*names, *header], [*names.values(), *columns]
        return cls(path, header, columns, lines, folder.absolute(), delimiter, sizes, **options)

    def __post_init__(self) -> None:
        check_box_options(self.box_format, self.box_units)
        places, box, implied = self._columns
        framed = box or self.stated_sizes is not None  # only a file of whole frames states their sizes
        if framed and (missing := [name for name in ("scene", "camera") if name not in places]):
            raise InputError(
                f"{self.path}: no column named {' or '.join(missing)}, which boxes and frames need; "
                f"this one has {','.join(self.header)[:200]}. --pattern can take it from the images' paths"
            )
        if box and not (implied or self.box_format):
            x, y = (self.header[place].strip() for place in box[:2])
            raise InputError(
                f"{self.path}: {x},{y} may be a box's top-left corner or its centre. Give --box-format xywh "
                "or --box-format cxcywh, or name the columns left,top,width,height or cx,cy,w,h"
            )

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def kind(self) -> Literal["scenes", "frames", "crops"]:
        """Box columns make "scenes", an unlabelled scene and camera "frames", anything else "crops"."""
        if self._columns.box:
            return "scenes"
        framed = {"scene", "camera"} <= self._columns.places.keys()
        return "frames" if framed and not any(self.text("identity") or ()) else "crops"

    def where(self, row: int) -> str:
        """The file and the place in it of a row, for a message."""
        place = self.lines[row]
        return f"{self.path}, {place if isinstance(place, str) else f'line {place}'}"

    def read_as(self) -> dict[str, str]:
        """For each column that is used, and for "box", the names that the header gives it."""
        places, box, implied = self._columns
        names = {name: self.header[place].strip() for name, place in places.items()}
        four = ",".join(self.header[place].strip() for place in box)
        return names | ({"box": f"{four} as {self.box_format or implied}, in {self._units}"} if box else {})

    def text(self, name: str) -> list[str] | None:
        """A column's cells without the spaces around them, or None if there is no such column."""
        if (cells := self._typed(name)) is None:
            return None
        if name in NAME_COLUMNS:
            return read_names(cells, MISSING if name in ("identity", "class") else ())
        return list(map(str.strip, cells))

    def column(self, name: str) -> np.ndarray | None:
        """:meth:`text` as a (rows,) array, in which every entry takes the room of the longest."""
        cells = self.text(name)
        return None if cells is None else np.array(cells, str)

    def problems(self) -> list[str]:
        """Everything that is wrong with the table, in the order of its rows. Opens each image's header."""
        return [f"{self.where(row)}: {cause}" for row, cause in self._content.problems]

    def scenes(self, calibration: Mapping[str, Camera] | None = None) -> list[Scene]:
        """Scenes in the order of their first rows, with views in natural camera order."""
        if self.kind == "crops":
            raise InputError(
                f"{self.path}: these are crops; scenes need scene,camera,image,x1,y1,x2,y2. "
                "For whole frames, give a pattern such as --pattern '{camera}/{scene}'"
            )
        self._raise_problems()
        return with_calibration(self._content.scenes, calibration)

    def crops(self, rows: Iterable[int] | None = None) -> Crops:
        """One crop for each row, or for each of ``rows``, with absolute image paths."""
        if self.kind == "scenes":
            raise InputError(f"{self.path}: these are boxes in scenes; a table of crops has no x1,y1,x2,y2")
        self._raise_problems()
        blank, rows = [""] * len(self), range(len(self)) if rows is None else list(rows)
        columns = (self.image_paths, self.text("identity") or blank, self.text("camera") or blank)
        return Crops(*(np.array([column[row] for row in rows], str) for column in columns))

    @cached_property
    def has_images(self) -> bool:
        """Boxes may come without: their views then have no image, and a size only if one is stated."""
        return self.kind != "scenes" or any(self.image_paths)

    @cached_property
    def image_paths(self) -> list[str]:
        """Each row's absolute image path, or "" for a blank cell."""
        cells, folder = self._typed("image") or [""] * len(self), str(self.folder)
        paths = {cell: locate_image(cell, folder) for cell in set(cells)}
        return [paths[cell] for cell in cells]

    def portable_path(self, image: PathLike, output: PathLike) -> str:
        """How the file ``output`` should name one of this table's images.

        A path that the user typed as absolute stays so. Any other is relative to the output's folder, so
        that the file shows no more of the disk than it must, and moves with its images.
        """
        typed = self._typed_absolute.get(str(image)) or self._typed_absolute.get(str(Path(image)))
        return typed or relative_path(image, Path(output).parent)

    def as_written(self, output: PathLike) -> tuple[list[str], list[list[str]]]:
        """The header and columns with which the result table ``output`` starts.

        A CSV table's are as typed. Any other input becomes a table that reads back with no option.
        """
        header, cells = list(self.header), list(self.cells)
        if not isinstance(self.lines, np.ndarray):
            if self.has_images:
                names = {image: self.portable_path(image, output) for image in set(self.image_paths) if image}
                cells[self._columns.places["image"]] = [names.get(image, "") for image in self.image_paths]
            if self._columns.box and self._columns.box_format != "xyxy":
                for place, name, values in zip(
                    self._columns.box, BOX_COLUMNS, self._content.boxes.T, strict=True
                ):
                    header[place], cells[place] = name, number_cells(values)
        return header, cells

    def write_with(self, path: PathLike, columns: Mapping[str, Sequence | np.ndarray]) -> None:
        """Write the same rows, with the same delimiter and decimal mark, and ``columns`` after them.

        A column that already has one of the new names stays in its place as ``<name>_previous``.
        """
        if Path(path).exists() and self.path.exists() and self.path.samefile(path):
            raise InputError(f"{path}: this is the input table; choose another file for the output")
        if wrong := [name for name, values in columns.items() if len(values) != len(self)]:
            raise ValueError(f"{', '.join(wrong)} must have one value for each of {len(self)} rows")
        new = {column_key(name): name for name in columns}
        header, cells = self.as_written(path)
        for index, key in enumerate(map(column_key, header)):
            if key in new:
                taken = {*new, *map(column_key, header)}
                names = (f"{new[key]}_previous{f'_{number}' * (number > 1)}" for number in count(1))
                header[index] = next(name for name in names if column_key(name) not in taken)
        added = [map(self._as_typed, values) for values in columns.values()]
        write_table(path, [*header, *columns], zip(*cells, *added, strict=True), delimiter=self.delimiter)

    @cached_property
    def _columns(self) -> Columns:
        return find_columns(self.header, self.path)

    @cached_property
    def _typed_absolute(self) -> dict[str, str]:
        cells = set(self.text("image") or ())
        return {path: path for cell in cells if Path(path := locate_image(cell, "")).is_absolute()}

    def _as_typed(self, value: object) -> str:
        cell = as_cell(value)
        return cell.replace(".", self._decimal_mark) if isinstance(value, float | np.floating) else cell

    def _typed(self, name: str) -> list[str] | None:
        keys = list(map(column_key, self.header))
        if name in self._columns.places:
            return self.cells[self._columns.places[name]]
        return self.cells[keys.index(column_key(name))] if column_key(name) in keys else None

    def _raise_problems(self) -> None:
        if problems := self._content.problems:
            shown = [f"{self.where(row)}: {cause}" for row, cause in problems[:_PROBLEMS_SHOWN]]
            if len(problems) > 1:
                shown.append(f"{len(problems):,} problems in all; mmmcia check lists them")
            raise InputError("\n".join(shown))

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark that most of the table's numbers use."""
        columns = (self._typed("score") or (), *(self.cells[place] for place in self._columns.box))
        numbers = "".join(chain.from_iterable(columns))
        return "," if numbers.count(",") > numbers.count(".") else "."

    @cached_property
    def _content(self) -> _Content:
        names = {name: cells for name in NAME_COLUMNS if (cells := self.text(name)) is not None}
        sizes = self.stated_sizes
        if sizes is None:
            sides = (self._typed(name) for name in ("image_width", "image_height"))
            parsed = [parse_numbers(s, self._decimal_mark)[0] for s in sides if s and self.kind != "crops"]
            sizes = np.column_stack(parsed) if len(parsed) == 2 else np.broadcast_to(np.nan, (len(self), 2))
        sizes, problems = checks.image_sizes(self.image_paths, sizes) if self.has_images else (sizes, [])
        problems += checks.name_problems(names)
        if self.kind == "crops":
            problems += checks.split_problems(names, "identity")
            problems += checks.repeated_crops(self.image_paths, names, self.where)
            return _Content([], np.empty((0, 4)), sorted(problems))
        problems += checks.split_problems(names | {"image": self.image_paths}, "scene", "image")
        numbers, scores = self._numbers(problems)
        boxes = self._corners(numbers, scores, sizes, problems)
        return _Content(self._group(names, boxes, scores, sizes, problems), boxes, sorted(problems))

    def _numbers(self, problems: list[Problem]) -> tuple[np.ndarray, np.ndarray | None]:
        """The (rows, 4) box columns, NaN where there is no readable box, and (rows,) scores or None."""
        places, box, _ = self._columns
        if not box:
            return np.full((len(self), 4), np.nan), None
        scored = any(cell not in MISSING for cell in set(self.text("score") or ()))
        used = (*box, places["score"]) if scored else box
        values, blank = zip(*(parse_numbers(self.cells[p], self._decimal_mark) for p in used), strict=True)
        has_box = ~np.all(blank[:4], axis=0)
        for place, column in zip(used, values, strict=True):
            name = self.header[place].strip()
            problems += checks.number_problems(name, self.cells[place], has_box & ~np.isfinite(column))
        if self._units == "pixels" and (self._decimal_mark == "," or self.delimiter != ","):
            problems += checks.thousands_problems([self.cells[place] for place in box], self._decimal_mark)
        numbers = np.column_stack(values[:4])
        numbers[~np.isfinite(numbers).all(axis=1)] = np.nan
        return numbers, values[4] if scored else None

    @property
    def _units(self) -> str:
        return self.box_units or self.usual_units

    def _corners(
        self, numbers: np.ndarray, scores: np.ndarray | None, sizes: np.ndarray, problems: list[Problem]
    ) -> np.ndarray:
        """The box columns as (rows, 4) corners in pixels; all NaN if their format or unit is in doubt."""
        box_format = self.box_format or self._columns.box_format or "xyxy"
        # A detector's weak boxes are noise, which must neither raise a doubt nor hide one.
        weak = np.zeros(len(self), bool) if scores is None else scores < self.min_score
        firm = np.where(weak[:, None], np.nan, numbers)
        doubts = [] if self.box_units else unit_problems(firm, sizes, self.text("camera") or (), self._units)
        if self._units == "pixels":
            doubts = doubts or (
                corner_problems(firm, sizes) if box_format == "xywh" and not self.box_format else []
            )
        elif not self.has_images:
            unsized = np.flatnonzero(np.isfinite(numbers[:, 0]) & np.isnan(sizes).any(axis=1))[:1].tolist()
            doubts += [
                (row, f"{self._units} need an image, or image_width and image_height") for row in unsized
            ]
        problems += doubts  # whatever else seems wrong with the boxes would follow from these
        return numbers * np.nan if doubts else to_corners(numbers, sizes, box_format, self._units)

    def _group(
        self,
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
                problems += checks.second_images(cameras[camera], self.image_paths)
                rows = np.array(cameras[camera])
                image, (width, height) = self.image_paths[rows[0]], sizes[rows[0]].tolist()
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
                views.append(self._usable(view, problems))
            try:
                scenes.append(Scene(scene, tuple(views)))
            except InputError as error:
                problems.append((next(iter(cameras.values()))[0], str(error)))
        return scenes

    def _usable(self, view: View, problems: list[Problem]) -> View:
        """The view without the weak detections that cannot be cut out. Any other such box is a problem."""
        found = view.problems()
        if found and view.scores is not None:
            weak = [index for index, _ in found if view.scores[index] < max(self.min_score, MIN_SCORE)]
            view = view.select(np.delete(np.arange(len(view)), weak))
            found = view.problems()
        problems += [(int(np.asarray(view.rows)[index]), cause) for index, cause in found]
        return view


def with_calibration(scenes: Iterable[Scene], calibration: Mapping[str, Camera] | None) -> list[Scene]:
    """The scenes with each view's camera taken from ``calibration``, or as they are if that is None."""
    if calibration is None:
        return list(scenes)
    try:
        return [
            Scene(scene.name, tuple(replace(v, calibration=calibration[v.camera]) for v in scene.views))
            for scene in scenes
        ]
    except KeyError as error:
        raise InputError(f"no calibration for camera {error}; found {', '.join(calibration)}") from error
