"""A user's table: one row for each box, frame or crop. docs/formats.md is the reference."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Literal

import numpy as np

from mmmcia.datasets.readers import table_checks as checks
from mmmcia.datasets.readers.coco import BOX_COLUMNS, read_coco
from mmmcia.datasets.readers.delimited import as_cell, column_key, parse_numbers, read_cells, write_table
from mmmcia.datasets.readers.table_checks import Problem
from mmmcia.structures import Camera, Crops, Scene, View, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, relative_path

__all__ = ["Table", "read_table", "with_calibration", "write_table"]

_NAME_COLUMNS = ("scene", "camera", "identity", "class", "split")
_OTHER_BOX_COLUMN = re.compile(r"(b?box_?)?(x[0-9]?|x_?(min|max|center|centre)|x[ _][12]|left|cx)|b?box")
_PROBLEMS_SHOWN = 5


def read_table(path: PathLike, *, images: PathLike | None = None) -> "Table":
    """Read a CSV table or a COCO ``.json``. A result file needs the COCO file of its ``images``.

    Only the table's shape is checked here; see :meth:`Table.problems` for its content.
    """
    if Path(path).suffix.lower() == ".json":
        header, columns, places, sizes = read_coco(path, images)
        folder = Path(images or path).absolute().parent
        return Table(Path(path), header, columns, places, folder, stated_sizes=sizes)
    if images is not None:
        raise InputError(f"{path}: a file of images goes only with a detector's .json results")
    header, columns, lines, delimiter = read_cells(path, "image", "x1")
    return Table(Path(path), header, columns, lines, Path(path).absolute().parent, delimiter)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The user's header and cells as typed, and the scenes or crops that they describe."""

    path: Path
    header: list[str]
    cells: list[list[str]]  # one list for each name in the header
    lines: np.ndarray | Sequence[str]  # each row's line number, or its place where a file has no lines
    folder: Path  # where relative image paths start
    delimiter: str = ","
    stated_sizes: Mapping[str, tuple[int, int]] | None = None  # what the file claims for each image

    def __post_init__(self) -> None:
        names = Counter(map(column_key, self.header))
        for name in (*_NAME_COLUMNS, *BOX_COLUMNS, "image", "score"):
            if names[name] > 1:
                raise InputError(f"{self.path}: {names[name]} columns are named {name!r}")
        if self.kind == "scenes" or any(map(_OTHER_BOX_COLUMN.fullmatch, names)):
            needed = ("scene", "camera", *BOX_COLUMNS)
            if missing := [name for name in needed if name not in names]:
                raise InputError(
                    f"{self.path}: no column named {', '.join(missing)}; a table of boxes needs "
                    f"{','.join(needed)}, and this one has {','.join(self.header)[:200]}"
                )
        if not len(self):
            raise InputError(f"{self.path}: the table has no rows")

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def kind(self) -> Literal["scenes", "frames", "crops"]:
        """Box columns make "scenes", an unlabelled scene and camera "frames", anything else "crops"."""
        names = set(map(column_key, self.header))
        if names.intersection(BOX_COLUMNS):
            return "scenes"
        return "frames" if {"scene", "camera"} <= names and not any(self._text("identity") or ()) else "crops"

    def where(self, row: int) -> str:
        """The file and the place in it of a row, for a message."""
        place = self.lines[row]
        return f"{self.path}, {place if isinstance(place, str) else f'line {place}'}"

    def column(self, name: str) -> np.ndarray | None:
        """(rows,) text without the spaces around it, or None if there is no such column."""
        cells = self._text(name)
        return None if cells is None else np.array(cells, str)

    def problems(self) -> list[str]:
        """Everything that is wrong with the table, in the order of its rows. Opens each image's header."""
        return [f"{self.where(row)}: {cause}" for row, cause in self._content[1]]

    def scenes(self, calibration: Mapping[str, Camera] | None = None) -> list[Scene]:
        """Scenes in the order of their first rows, with views in natural camera order."""
        if self.kind == "crops":
            raise InputError(f"{self.path}: these are crops; scenes need scene,camera,image,x1,y1,x2,y2")
        self._raise_problems()
        return with_calibration(self._content[0], calibration)

    def crops(self) -> Crops:
        """One crop for each row, with absolute image paths."""
        if self.kind == "scenes":
            raise InputError(f"{self.path}: these are boxes in scenes; a table of crops has no x1,y1,x2,y2")
        self._raise_problems()
        blank = [""] * len(self)
        columns = (self.image_paths, self._text("identity") or blank, self._text("camera") or blank)
        return Crops(*(np.array(column, str) for column in columns))

    def write_with(self, path: PathLike, columns: Mapping[str, Sequence | np.ndarray]) -> None:
        """Write the same rows, with the same delimiter and decimal mark, and ``columns`` after them.

        A column that already has one of the new names stays in its place as ``<name>_previous``.
        """
        if Path(path).exists() and self.path.exists() and self.path.samefile(path):
            raise InputError(f"{path}: this is the input table; choose another file for the output")
        if wrong := [name for name, values in columns.items() if len(values) != len(self)]:
            raise ValueError(f"{', '.join(wrong)} must have one value for each of {len(self)} rows")
        new = set(map(column_key, columns))
        header = list(self.header)
        for index, key in enumerate(map(column_key, self.header)):
            if key in new:
                taken = new.union(map(column_key, header))
                names = (f"{key}_previous{f'_{number}' * (number > 1)}" for number in count(1))
                header[index] = next(name for name in names if name not in taken)
        added = [map(self._as_typed, values) for values in columns.values()]
        cells = list(self.cells)
        if not isinstance(self.lines, np.ndarray) and "image" in header:  # nobody typed these paths
            names = {image: self.portable_path(image, path) for image in set(self.image_paths) if image}
            cells[header.index("image")] = [names.get(image, "") for image in self.image_paths]
        write_table(path, [*header, *columns], zip(*cells, *added, strict=True), delimiter=self.delimiter)

    def _as_typed(self, value: object) -> str:
        cell = as_cell(value)
        return cell.replace(".", self._decimal_mark) if isinstance(value, float | np.floating) else cell

    def _typed(self, name: str) -> list[str] | None:
        keys = list(map(column_key, self.header))
        return self.cells[keys.index(column_key(name))] if column_key(name) in keys else None

    def _text(self, name: str) -> list[str] | None:
        cells = self._typed(name)
        return None if cells is None else list(map(str.strip, cells))

    def _raise_problems(self) -> None:
        if problems := self._content[1]:
            shown = [f"{self.where(row)}: {cause}" for row, cause in problems[:_PROBLEMS_SHOWN]]
            if len(problems) > 1:
                shown.append(f"{len(problems):,} problems in all; mmmcia check lists them")
            raise InputError("\n".join(shown))

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark that most of the table's numbers use."""
        numbers = "".join(chain.from_iterable(self._typed(name) or () for name in (*BOX_COLUMNS, "score")))
        return "," if numbers.count(",") > numbers.count(".") else "."

    @cached_property
    def has_images(self) -> bool:
        """Boxes may come without: their views then have no image and no size."""
        return self.kind != "scenes" or any(self._text("image") or ())

    def portable_path(self, image: PathLike, output: PathLike) -> str:
        """How the file ``output`` should name one of this table's images.

        A path that the user typed as absolute stays so. Any other is relative to the output's folder, so
        that the file shows no more of the disk than it must, and moves with its images.
        """
        return str(image) if str(image) in self._typed_absolute else relative_path(image, Path(output).parent)

    @cached_property
    def _typed_absolute(self) -> set[str]:
        cells = set(self._text("image") or ())
        return {checks.locate_image(cell, "") for cell in cells if Path(cell).is_absolute()}

    @cached_property
    def image_paths(self) -> list[str]:
        """Each row's absolute image path, or "" for a blank cell."""
        cells, folder = self._typed("image") or [""] * len(self), str(self.folder)
        paths = {cell: checks.locate_image(cell, folder) for cell in set(cells)}
        return [paths[cell] for cell in cells]

    @cached_property
    def _content(self) -> tuple[list[Scene], list[Problem]]:
        names = {name: cells for name in _NAME_COLUMNS if (cells := self._text(name)) is not None}
        claims = self.stated_sizes or {}
        stated = {checks.locate_image(cell, str(self.folder)): size for cell, size in claims.items()}
        sizes, problems = checks.image_sizes(self.image_paths if self.has_images else [], stated)
        problems += checks.look_alike_names(names)
        problems += checks.split_problems(names, "identity" if self.kind == "crops" else "scene")
        scenes: list[Scene] = []
        if long := checks.overlong_names(names):
            problems += long  # arrays of text are as wide as their longest entry, so none is built
        elif self.kind != "crops":
            scenes = self._group(names, sizes, problems)
        return scenes, sorted(problems)

    def _numbers(self, problems: list[Problem]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """(rows, 4) boxes, (rows,) whether a row has a readable box, and (rows,) scores or None."""
        if self.kind == "frames":
            return np.empty((len(self), 4)), np.zeros(len(self), bool), None
        cells = {name: typed for name in (*BOX_COLUMNS, "score") if (typed := self._typed(name))}
        parsed = {name: parse_numbers(typed, self._decimal_mark) for name, typed in cells.items()}
        if "score" in parsed and parsed["score"][1].all():
            del parsed["score"]
        has_box = ~np.all([parsed[name][1] for name in BOX_COLUMNS], axis=0)
        for name, (values, _) in parsed.items():
            problems += checks.number_problems(name, cells[name], has_box & ~np.isfinite(values))
        if self._decimal_mark == "," or self.delimiter != ",":
            problems += checks.thousands_problems([cells[name] for name in BOX_COLUMNS], self._decimal_mark)
        boxes = np.column_stack([parsed[name][0] for name in BOX_COLUMNS])
        return boxes, np.isfinite(boxes).all(axis=1), parsed["score"][0] if "score" in parsed else None

    def _group(
        self, names: dict[str, list[str]], sizes: Mapping[str, tuple[int, int]], problems: list[Problem]
    ) -> list[Scene]:
        """Build the scenes, and add what is wrong with them to ``problems``."""
        boxes, readable, scores = self._numbers(problems)
        columns = {"scores": scores, "identities": self.column("identity"), "classes": self.column("class")}
        per_box = {field: column for field, column in columns.items() if column is not None}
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
                image = self.image_paths[cameras[camera][0]]
                rows = np.array(cameras[camera])
                rows = rows[readable[rows]]
                view = View(camera, boxes[rows], Path(image) if image else None, sizes.get(image), rows=rows)
                views.append(replace(view, **{field: column[rows] for field, column in per_box.items()}))
                problems += [(int(rows[index]), cause) for index, cause in views[-1].problems()]
            try:
                scenes.append(Scene(scene, tuple(views)))
            except InputError as error:
                problems.append((next(iter(cameras.values()))[0], str(error)))
        return scenes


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
