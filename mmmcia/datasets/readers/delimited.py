"""CSV files to columns of text and back, and the numbers in them."""

import csv
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, atomic_write, read_text

_DELIMITERS = ",;\t"
_LONGEST_HEADER = 100_000  # characters; under the csv module's limit for one cell
# A formula starts at the head of a cell, or after a semicolon or tab, where some spreadsheets cut cells too.
# Apostrophes count as part of the lead-in, so that adding one can always be undone.
_GUARD = r"""^{0}(?=['\s]*[=+\-@])|(?<=[;\t]){0}(?=['" ]*[=+\-@])"""
_UNGUARDED, _GUARDED = re.compile(_GUARD.format("")), re.compile(_GUARD.format("'"))
_MAYBE_FORMULA = re.compile(r"[;\t][^\w;\t]*[=+\-@]")  # one quick look at a whole row
_NUMBER = re.compile(r"\s*[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?\s*")


class Cells(NamedTuple):
    header: list[str]
    columns: list[list[str]]  # one for each name in the header
    lines: np.ndarray | Sequence[str]  # the line on which each row starts, from 1, or its place in words
    delimiter: str


def column_key(name: str) -> str:
    """Case and the spaces around a column's name do not count."""
    return name.strip().casefold()


def read_cells(path: PathLike, *required: str) -> Cells:
    """Read a table whose delimiter is the one under which its header names one of the ``required``.

    Blank rows are skipped, and a row that ends early gets blank cells.
    """
    text = read_text(path)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text (a zero byte); save the file as UTF-8")
    delimiter = _find_delimiter(path, text, required)
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    header: list[str] = []
    cells: list[str] = []
    lines = []
    end = 0
    try:
        for row in reader:
            line, end = end + 1, reader.line_num
            joined = "".join(row)
            if not joined or joined.isspace():
                continue
            if end > line and _holds_whole_rows(row, delimiter, len(header)):
                raise InputError(
                    f"{path}, line {line}: a stray quotation mark takes in the rows to line {end}"
                )
            if not header:
                header = row
                continue
            if len(row) != len(header):
                row = _fitted(row, len(header), delimiter, f"{path}, line {line}")
            cells += map(sys.intern, row)  # most cells repeat, so this saves most of the memory
            lines.append(line)
    except csv.Error as error:
        raise InputError(f"{path}, line {end + 1}: {error}; check its quotation marks") from error
    columns = [cells[index :: len(header)] for index in range(len(header))]
    if "'" in text:
        header, *columns = ([_unguarded(cell) for cell in part] for part in (header, *columns))
    return Cells(header, columns, np.array(lines, np.int64), delimiter)


def _find_delimiter(path: PathLike, text: str, required: Sequence[str]) -> str:
    head = text[:_LONGEST_HEADER]
    for delimiter in _DELIMITERS:
        rows = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
        if set(required) & set(map(column_key, next((row for row in rows if "".join(row).strip()), []))):
            return delimiter
    for number, line in enumerate(head.splitlines(), 1):
        if line.strip(_DELIMITERS + " "):
            raise InputError(
                f"{path}, line {number}: the first row must name the columns, one of them {required[0]!r}, "
                f"with commas, semicolons or tabs between them; it reads {line[:100]!r}"
            )
    raise InputError(f"{path}: the table is empty")


def _holds_whole_rows(row: list[str], delimiter: str, width: int) -> bool:
    """A quoted cell may span lines, but not if each of them is a full row: that is two stray quotes."""
    lines = re.split(r"[\r\n]+", delimiter.join(row))
    return all(line.count(delimiter) == width - 1 for line in lines)


def _fitted(row: list[str], width: int, delimiter: str, place: str) -> list[str]:
    if "".join(row[width:]).strip():
        raise InputError(
            f"{place}: {len(row)} cells under a header of {width}; "
            f"a cell that holds {delimiter!r} needs quotation marks around it"
        )
    return row[:width] + [""] * (width - len(row))


def parse_numbers(cells: Sequence[str], mark: str = ".") -> tuple[np.ndarray, np.ndarray]:
    """(n,) float64 values, NaN where a cell is no number with this decimal mark, and (n,) which are blank."""
    other = "," if mark == "." else "."
    values = {}
    for cell in set(cells):
        try:
            values[cell] = np.nan if other in cell or "_" in cell else float(cell.replace(mark, "."))
        except ValueError:
            values[cell] = np.nan
    numbers = np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))
    blank = np.zeros(len(cells), bool)
    unread = np.isnan(numbers).nonzero()[0]
    blank[unread] = [not cells[row].strip() for row in unread.tolist()]
    return numbers, blank


def _guarded(row: Sequence) -> list[str]:
    cells = [value if type(value) is str else as_cell(value) for value in row]
    if not _MAYBE_FORMULA.search(";" + ";".join(cells)):
        return cells
    return [cell if _NUMBER.fullmatch(cell) else _UNGUARDED.sub("'", cell) for cell in cells]


def _unguarded(cell: str) -> str:
    bare = _GUARDED.sub("", cell) if "'" in cell else cell
    return bare if bare == cell or not _NUMBER.fullmatch(bare) else cell


def as_cell(value: object) -> str:
    """None and NaN are blank; anything else is what ``str`` makes of it."""
    return "" if value is None or value != value else str(value)


def write_table(
    path: PathLike, header: Sequence[str], rows: Iterable[Sequence], *, delimiter: str = ","
) -> None:
    """Write a UTF-8 CSV file, whole or not at all, taking the rows one at a time.

    Text that a spreadsheet would run as a formula gets an apostrophe in front, which our reader takes off.
    """
    # Excel needs a byte-order mark to read anything but ASCII, and scripts trip over one. So the rows wait
    # in a scratch file until it is known whether the mark is needed.
    with (
        atomic_write(path) as file,
        tempfile.TemporaryFile() as scratch,
        io.TextIOWrapper(scratch, "utf-8", "backslashreplace", newline="") as text,
    ):
        writer = csv.writer(text, delimiter=delimiter)
        characters = writer.writerow(_guarded(header)) + sum(map(writer.writerow, map(_guarded, rows)))
        text.flush()
        if scratch.tell() != characters:
            file.write("\ufeff".encode())
        scratch.seek(0)
        shutil.copyfileobj(scratch, file)
