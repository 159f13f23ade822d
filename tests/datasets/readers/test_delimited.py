import csv
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mmmcia.datasets.readers.delimited import read_cells, write_table


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("=1+1", "'=1+1"),
        ("+SUM(A1)", "'+SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("@name", "'@name"),
        (" =1", "' =1"),
        ("\r=1", "'\r=1"),
        ("a;=1+1", "a;'=1+1"),
        ("'=1", "''=1"),
        ("-5", "-5"),
        (-1.5e-7, "-1.5e-07"),
        ("-0,5", "-0,5"),
        ("'tis a-b", "'tis a-b"),
    ],
)
def test_formulas_become_text_and_numbers_stay(tmp_path, value, written):
    write_table(tmp_path / "out.csv", [value], [[value]])
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [[written], [written]]


# Spaces at the start of a cell are not part of it.
CELLS = st.text("=+-@'\";,\t\n\r 1é", max_size=6).map(lambda cell: cell.lstrip(" "))


@given(st.lists(st.tuples(st.just("x"), CELLS, CELLS), max_size=5), st.sampled_from(",;\t"))
def test_our_output_reads_back_as_it_was(folder, rows, delimiter):
    # A cell whose line break leaves a whole row on each side cannot be told from two stray quotation marks.
    lines = [re.split(r"[\r\n]+", delimiter.join(row)) for row in rows]
    assume(not any(len(row) > 1 and {line.count(delimiter) for line in row} == {2} for row in lines))
    write_table(folder / "out.csv", ["image", "=a", "b"], iter(rows), delimiter=delimiter)
    cells = read_cells(folder / "out.csv")
    assert (cells.header, cells.delimiter) == (["image", "=a", "b"], delimiter)
    assert list(zip(*cells.columns, strict=True)) == rows


def test_only_text_beyond_ascii_gets_a_byte_order_mark(tmp_path):
    write_table(tmp_path / "out.csv", ["a"], [["e"]])
    assert (tmp_path / "out.csv").read_bytes() == b"a\r\ne\r\n"
    write_table(tmp_path / "out.csv", ["a"], [["é"]])
    assert (tmp_path / "out.csv").read_bytes() == "a\r\né\r\n".encode("utf-8-sig")


def test_a_failure_midway_keeps_the_old_file(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_table(tmp_path / "out.csv", ["a"], ([1 / n] for n in (1, 0)))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_lines_count_blank_rows_and_line_breaks_in_cells(save):
    assert read_cells(save('\nimage,note\na,"x\ny"\n\nb,z\n')).lines.tolist() == [3, 6]
