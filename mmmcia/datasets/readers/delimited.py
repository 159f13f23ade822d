"""CSV files to columns of text and back, the numbers in them, and files of numbers alone."""

import csv
import io
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmmcia.datasets.readers.columns import known_names
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, atomic_write, read_text
from mmmcia.utils.images import ANY_IMAGE_SUFFIXES

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "NULL", "null")  # as tools write it
_DELIMITERS = ",;\t|"
_SEPARATORS = re.compile(f"[{_DELIMITERS}]")
_COMMENT = re.compile(r"(^|\s)#(?!N/A|[A-Z/0]+[!?]).*")  # and no spreadsheet's error, such as #DIV/0!
_TITLE_LINES = 100
_IMAGE = re.compile(f"[^#:]*({'|'.join(map(re.escape, ANY_IMAGE_SUFFIXES))}) *", re.IGNORECASE)
_LONGEST_HEADER = 100_000  # characters; under the csv module's limit for one cell
# A formula starts at the head of a cell, or after a semicolon or tab, where some spreadsheets cut cells too.
# Apostrophes count as part of the lead-in, so that adding one can always be undone.
_GUARD = r"""^{0}(?=['\s]*[=+\-@])|(?<=[;\t]){0}(?=['" ]*[=+\-@])"""
_UNGUARDED, _GUARDED = re.compile(_GUARD.format("")), re.compile(_GUARD.format("'"))
_MAYBE_FORMULA = re.compile(r"[;\t][^\w;\t]*[=+\-@]")  # one quick look at a whole row
_NUMBER = re.compile(r"\s*[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?\s*")


class Cells(NamedTuple):
    """What a reader makes of a file."""

    header: list[str]
    columns: list[list[str]]  # one for each name in the header
    lines: np.ndarray | Sequence[str]  # the line on which each row starts, from 1, or its place in words
    delimiter: str = ","
    sizes: np.ndarray | None = None  # (rows, 2) the image's stated width and height, or NaN

    @classmethod
    def of(
        cls, columns: Mapping[str, list[str]], optional: Mapping[str, list[str]], places: Sequence[str]
    ) -> "Cells":
        """An ``optional`` column is left out if it is all blank.

        A ``track_id`` is a label, and becomes the identity, unless scores show that a tracker gave it.
        """
        kept = {**columns, **{name: cells for name, cells in optional.items() if any(cells)}}
        names = {} if kept.keys() & {"score", "identity"} else {"track_id": "identity"}
        return cls([names.get(name, name) for name in kept], list(kept.values()), places)


def read_cells(path: PathLike) -> Cells:
    """Read a table from its header on. Blank rows are skipped, and a row that ends early gets blank cells."""
    text = read_text(path)
    delimiter, header_line = _find_header(path, text)
    reader = _reader(text, delimiter, strict=True, skip=header_line - 1)
    header: list[str] = []
    cells: list[str] = []
    lines = []
    end = header_line - 1
    try:
        for row in reader:
            line, end = end + 1, header_line - 1 + reader.line_num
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
            if row[0].lstrip("\ufeff") == header[0] and row[1:] == header[1:]:
                continue  # files that were joined end to end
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


def _reader(text: str, delimiter: str, strict: bool = False, skip: int = 0) -> Any:
    lines = islice(io.StringIO(text, newline=""), skip, None)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_header(path: PathLike, text: str) -> tuple[str, int]:
    """The delimiter, and the line of the row with the most known names. What is above it is a title."""
    if not (head := text[:_LONGEST_HEADER]).strip(_DELIMITERS + " \r\n"):
        raise InputError(f"{path}: the table is empty")
    lines = io.StringIO(head, newline="").readlines()[:_TITLE_LINES]
    rows = {(d, n): next(_reader(head, d, skip=n)) for n in range(len(lines)) for d in _DELIMITERS}
    counts = {key: known_names(row) for key, row in rows.items() if not any(map(_IMAGE.fullmatch, row))}
    delimiter, index = max(counts, key=counts.__getitem__, default=(",", 0))
    if not counts.get((delimiter, index)):
        index = next((n for n, line in enumerate(lines) if line.strip()), 0)
        raise InputError(
            f"{path}, line {index + 1}: a row must name the columns, such as image or x1,y1,x2,y2, with "
            f"commas, semicolons or tabs between them; this one reads {lines[index].strip()[:100]!r}"
        )
    for above in range(index):  # a spreadsheet sorts the header in among the rows, if it is not told of it
        cells = rows[delimiter, above]
        if sum(bool(_NUMBER.fullmatch(c)) for c in cells) >= 4 or any(map(_IMAGE.fullmatch, cells)):
            raise InputError(f"{path}, line {above + 1}: a row of data above the header on line {index + 1}")
    return delimiter, index + 1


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
    plain = str.maketrans(f"{mark}−", ".-")
    values = {}
    for cell in set(cells):
        try:
            values[cell] = np.nan if other in cell or "_" in cell else float(cell.translate(plain))
        except ValueError:
            values[cell] = np.nan
    numbers = np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))
    blank = np.zeros(len(cells), bool)
    unread = np.isnan(numbers).nonzero()[0]
    blank[unread] = [cells[row].strip() in MISSING for row in unread.tolist()]
    return numbers, blank


def number_cells(values: np.ndarray) -> list[str]:
    """(n,) numbers as text, blank for NaN."""
    return ["" if value != value else sys.intern(f"{value:.12g}") for value in values.tolist()]


def read_number_lines(path: PathLike, least: int, fields: str) -> dict[int, list[float]]:
    """The numbers on each line, by the line's number. ``fields`` names the ``least`` that a line needs."""
    lines = {}
    for number, line in dropwhile(
        lambda pair: _is_title(pair[1]), enumerate(read_text(path).splitlines(), 1)
    ):
        if (values := _numbers_on(line)) == []:
            continue
        if values is None or len(values) < least or not math.isfinite(sum(values[: least + 2])):
            raise InputError(f"{path}, line {number}: expected the numbers {fields}, not {line[:80]!r}")
        lines[number] = values
    return lines


def first_numbers(path: Path) -> list[float]:
    """The first line of numbers near the top of a file; none if a table's header comes first."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in islice(file, _TITLE_LINES):
            if known_names(_SEPARATORS.split(_COMMENT.sub("", line))) >= 2:
                break
            if not _is_title(line) and (values := _numbers_on(line)):
                return values
    return []


def _is_title(line: str) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in re.split(r'[\s,;"]', _COMMENT.sub("", line))) < 4


def _numbers_on(line: str) -> list[float] | None:
    """Commas part numbers, unless spaces, tabs or semicolons already part five: then they are decimal."""
    line = _COMMENT.sub("", line).replace('"', "").replace("−", "-")
    if ",," in line.rstrip(", \r\n"):
        return None  # a blank cell would shift the rest
    fields = line.replace(", ", " ").replace(";", " ").split()
    try:
        if len(fields) > 4:
            return [float(field.replace(",", ".")) for field in fields]
        return list(map(float, " ".join(fields).replace(",", " ").split()))
    except ValueError:
        return None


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
