"""``index`` and ``search``, as a user with files would call them."""

import numpy as np
from tables import rows_of

from mmmcia.datasets.readers.table import read_table


def test_index_search_and_no_match(mmmcia, trained, crops_table):
    model = ("--model", trained("retrieval"))
    mmmcia("embed", crops_table, "--split", "val", *model, "--out", "val.npz")
    assert "72 in all" in mmmcia("index", "val.npz", "--gallery", "g")
    assert "144 in all" in mmmcia("index", crops_table, "--split", "test", *model, "--gallery", "g")
    mmmcia(
        "search",
        crops_table,
        "--split",
        "test",
        *model,
        "--gallery",
        "g",
        "--top-k",
        144,
        "--out",
        "r.csv",
        "--report",
        "r.html",
    )
    rows, cut = rows_of("r.csv"), float(np.load("val.npz")["cut"])
    assert len(rows) == 72 * 144 and {row["result"] for row in rows} == {"match", "no match"}
    assert all(float(row["score"]) >= cut - 1e-4 for row in rows if row["result"] == "match")
    assert np.mean([row["query"] == row["image"] for row in rows if row["rank"] == "1"]) == 1
    image = read_table(crops_table).crops().images[0]
    assert "model" in mmmcia("search", image, "--model", trained("association"), "--gallery", "g", fails=True)
