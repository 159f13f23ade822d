import numpy as np
import pytest
from tables import table_rows, write_rows

from mmmcia.datasets.readers.messytable import read_messytable


@pytest.fixture
def boxes(scenes_root):
    """The test scenes as boxes.csv, with its rows shuffled."""
    rows = table_rows(read_messytable(scenes_root / "labels/test.json"))
    rows = [rows[n] | {"note": f"00{n}"} for n in np.random.default_rng(0).permutation(len(rows))]
    write_rows("boxes.csv", rows)
    return rows
