"""A user's table: one row for each box, frame or crop. docs/formats.md is the reference."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mmmcia.datasets.readers.boxes import check_box_options
from mmmcia.datasets.readers.coco import read_coco
from mmmcia.datasets.readers.columns import BOX_COLUMNS, NAME_COLUMNS, Columns, column_key, find_columns
from mmmcia.datasets.readers.delimited import (
    MISSING,
    Cells,
    as_cell,
    number_cells,
    read_cells,
    write_table,
)
from mmmcia.datasets.readers.names import read_names
from mmmcia.datasets.readers.paths import locate_image, names_by_pattern, views_by_rule
from mmmcia.datasets.readers.table_content import MIN_SCORE, Content, read_content
from mmmcia.structures import Camera, Crops, Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, relative_path

__all__ = ["MIN_SCORE", "Table", "read_table", "with_calibration", "write_table"]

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
        places, box, implied = self.columns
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
        if self.columns.box:
            return "scenes"
        framed = {"scene", "camera"} <= self.columns.places.keys()
        return "frames" if framed and not any(self.text("identity") or ()) else "crops"

    @property
    def units(self) -> str:
        return self.box_units or self.usual_units

    def where(self, row: int) -> str:
        """The file and the place in it of a row, for a message."""
        place = self.lines[row]
        return f"{self.path}, {place if isinstance(place, str) else f'line {place}'}"

    def read_as(self) -> dict[str, str]:
        """For each column that is used, and for "box", the names that the header gives it."""
        places, box, implied = self.columns
        names = {name: self.header[place].strip() for name, place in places.items()}
        four = ",".join(self.header[place].strip() for place in box)
        return names | ({"box": f"{four} as {self.box_format or implied}, in {self.units}"} if box else {})

    def text(self, name: str) -> list[str] | None:
        """A column's cells without the spaces around them, or None if there is no such column."""
        if (cells := self.typed(name)) is None:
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

    def has_box(self) -> np.ndarray:
        """(rows,) whether each row of a table of scenes has a readable box."""
        return np.isfinite(self._content.boxes).all(axis=1)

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
        cells, folder = self.typed("image") or [""] * len(self), str(self.folder)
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
                cells[self.columns.places["image"]] = [names.get(image, "") for image in self.image_paths]
            if self.columns.box and self.columns.box_format != "xyxy":
                for place, name, values in zip(
                    self.columns.box, BOX_COLUMNS, self._content.boxes.T, strict=True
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
    def columns(self) -> Columns:
        return find_columns(self.header, self.path)

    @cached_property
    def _typed_absolute(self) -> dict[str, str]:
        cells = set(self.text("image") or ())
        return {path: path for cell in cells if Path(path := locate_image(cell, "")).is_absolute()}

    def _as_typed(self, value: object) -> str:
        cell = as_cell(value)
        return cell.replace(".", self.decimal_mark) if isinstance(value, float | np.floating) else cell

    def typed(self, name: str) -> list[str] | None:
        """A column's cells as they are in the file, by our name for it or the header's."""
        keys = list(map(column_key, self.header))
        if name in self.columns.places:
            return self.cells[self.columns.places[name]]
        return self.cells[keys.index(column_key(name))] if column_key(name) in keys else None

    def _raise_problems(self) -> None:
        if problems := self._content.problems:
            shown = [f"{self.where(row)}: {cause}" for row, cause in problems[:_PROBLEMS_SHOWN]]
            if len(problems) > 1:
                shown.append(f"{len(problems):,} problems in all; mmmcia check lists them")
            raise InputError("\n".join(shown))

    @cached_property
    def decimal_mark(self) -> str:
        """The mark that most of the table's numbers use."""
        columns = (self.typed("score") or (), *(self.cells[place] for place in self.columns.box))
        numbers = "".join(chain.from_iterable(columns))
        return "," if numbers.count(",") > numbers.count(".") else "."

    @cached_property
    def _content(self) -> Content:
        return read_content(self)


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
