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
from mmmcia.utils.files import PathLike, read_text, written_whole

_DELIMITERS = ",;\t"
# Apostrophes count as part of the lead-in, so that adding one can always be undone.
_FORMULA = re.compile(r"['\s]*[=+\-@]")
_NUMBER = re.compile(r"\s*[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?\s*")


class Cells(NamedTuple):
    header: list[str]
    columns: list[list[str]]  # one for each name in the header
    lines: np.ndarray  # (rows,) the line on which each row starts, from 1
    delimiter: str


def column_key(name: str) -> str:
    """Case and the spaces around a column's name do not count."""
    return name.strip().casefold()


def read_cells(path: PathLike, required: str) -> Cells:
    """Read a table whose delimiter is the one under which its header names the column ``required``.

    Blank rows are skipped, and a row that ends early gets blank cells.
    """
    text = read_text(path)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text (a zero byte); save the file as UTF-8")
    delimiter = _find_delimiter(path, text, required)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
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
            if "\n" in joined or "\r" in joined:
                _refuse_swallowed_rows(row, delimiter, len(header), f"{path}, line {line}")
            if not header:
                header = row
                continue
            if len(row) != len(header):
                row = _fitted(row, len(header), delimiter, f"{path}, line {line}")
            cells += map(sys.intern, row)  # most cells repeat, so this saves most of the memory
            lines.append(line)
    except csv.Error as error:
        raise InputError(f"{path}, line {end + 1}: {error}; is a quotation mark left open?") from error
    columns = [cells[index :: len(header)] for index in range(len(header))]
    if "'" in text:
        header, *columns = ([_unguarded(cell) for cell in part] for part in (header, *columns))
    return Cells(header, columns, np.array(lines, np.int64), delimiter)


def _find_delimiter(path: PathLike, text: str, required: str) -> str:
    start = re.search(r'[^\s,;"]', text)
    if start is None:
        raise InputError(f"{path}: the table is empty")
    before = re.split(r"\r\n?|\n", text[: start.start()])
    line = (before[-1] + re.split(r"[\r\n]", text[start.start() : start.start() + 50_000])[0])[-100_000:]
    for delimiter in _DELIMITERS:
        if required in map(column_key, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))):
            return delimiter
    raise InputError(
        f"{path}, line {len(before)}: the first row must name the columns, one of them {required!r}, with "
        f"commas, semicolons or tabs between them; it reads {line[:100]!r}"
    )


def _refuse_swallowed_rows(row: list[str], delimiter: str, width: int, place: str) -> None:
    """A quoted cell may span lines, but one with a row's worth of delimiters comes from a stray quote."""
    for cell in row:
        _, *rest = re.split(r"\r\n?|\n", cell)
        if rest and "".join(rest).count(delimiter) >= width - 1:
            raise InputError(f"{place}: a quotation mark is left open, and takes in the rows below it")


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


def _runs_as_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _NUMBER.fullmatch(cell)


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _runs_as_formula(cell[1:]) else cell


def as_cell(value: object) -> str:
    """None and NaN are blank; anything else is what ``str`` makes of it."""
    return "" if value is None or value != value else str(value)


def write_table(
    path: PathLike, header: Sequence[str], rows: Iterable[Sequence], *, delimiter: str = ","
) -> None:
    """Write a UTF-8 CSV file, whole or not at all, taking the rows one at a time.

    Text that a spreadsheet would run as a formula gets an apostrophe in front, which our reader takes off.
    """

    def guarded(row: Sequence) -> list[str]:
        cells = [value if type(value) is str else as_cell(value) for value in row]
        return [f"'{cell}" if _FORMULA.match(cell) and _runs_as_formula(cell) else cell for cell in cells]

    # Excel needs a byte-order mark to read anything but ASCII, and scripts trip over one. So the rows wait
    # in a scratch file until it is known whether the mark is needed.
    with (
        written_whole(path) as file,
        tempfile.TemporaryFile() as scratch,
        io.TextIOWrapper(scratch, "utf-8", "backslashreplace", newline="") as text,
    ):
        writer = csv.writer(text, delimiter=delimiter)
        characters = writer.writerow(guarded(header)) + sum(map(writer.writerow, map(guarded, rows)))
        text.flush()
        if scratch.tell() != characters:
            file.write("\ufeff".encode())
        scratch.seek(0)
        shutil.copyfileobj(scratch, file)
