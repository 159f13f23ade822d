"""``embed`` and the commands of a gallery, as a user with files would call them."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, run_program
from tables import rows_of, write_rows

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


@pytest.fixture
def site(crops_table, trained):
    """site/crops.csv with six crops beside it. Returns the options that name the model."""
    rows = rows_of(crops_table)[::13][:6]
    for row in rows:
        Path("site", row["image"]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(crops_table.parent / row["image"], Path("site", row["image"]))
    write_rows(
        "site/crops.csv", [{name: row[name] for name in ("image", "identity", "camera")} for row in rows]
    )
    return "--model", trained("retrieval")


def test_a_gallery_keeps_its_labels_moves_is_listed_and_is_removed_from(mmmcia, site, tmp_path):
    rows = rows_of("site/crops.csv")
    mmmcia("index", tmp_path / "site/crops.csv", *site, "--gallery", "site/g")
    Path("site").rename("moved")
    assert "6 in all\n6 were there already" in mmmcia("index", "moved/crops", *site, "--gallery", "moved/g")
    mmmcia("list", "--gallery", "moved/g", "--out", "moved/entries.csv")
    assert sorted(rows_of("moved/entries.csv"), key=str) == sorted(rows, key=str)

    first, *others = rows
    write_rows("moved/fixed.csv", [first | {"identity": "Zoë"}])
    assert f"identity {first['identity']} became Zoë" in mmmcia(
        "index", "moved/fixed.csv", *site, "--gallery", "moved/g"
    )
    listed = mmmcia("list", "--gallery", "moved/g", "--identity", "Zoë")
    assert f"moved/{first['image']}" in listed and "1 entries of 1 identities" in listed
    file = f"moved/{others[0]['image']}"
    assert "2 entries removed" in mmmcia("remove", file, "--identity", "Zoë", "--gallery", "moved/g")
    mmmcia("search", "moved/crops.csv", *site, "--gallery", "moved/g", "--out", "moved/r.csv")
    assert {row["image"] for row in rows_of("moved/r.csv")} == {row["image"] for row in others[1:]}


@pytest.mark.parametrize("typed_absolute", [False, True])
def test_only_a_path_typed_as_absolute_is_written_so(mmmcia, site, tmp_path, typed_absolute):
    rows = rows_of("site/crops.csv")
    if typed_absolute:
        rows = [row | {"image": str(tmp_path / "site" / row["image"])} for row in rows]
        write_rows("site/crops.csv", rows)
    out = tmp_path / "site/out"
    mmmcia("embed", tmp_path / "site/crops.csv", *site, "--out", out / "e.npz")
    mmmcia("index", out / "e.npz", "--gallery", out / "g")
    mmmcia("search", out / "e.npz", "--gallery", out / "g", "--top-k", 1, "--out", out / "r.csv")
    mmmcia("search", tmp_path / "site/crops.csv", *site, "--gallery", out / "g", "--report", out / "r.html")
    expected = [row["image"] if typed_absolute else f"../{row['image']}" for row in rows]
    assert np.load(out / "e.npz")["image"].tolist() == expected
    assert [(row["query"], row["image"]) for row in rows_of(out / "r.csv")] == list(
        zip(expected, expected, strict=True)
    )
    assert (str(tmp_path).encode() in (out / "g/gallery.sqlite").read_bytes()) == typed_absolute
    page = (out / "r.html").read_text("utf-8")
    assert str(tmp_path) not in page and str(site[1].parent) not in page and page.count("data:image") == 6


@pytest.mark.parametrize("version", [1, 2])
def test_no_output_destroys_a_gallery_or_a_crop(mmmcia, site, version):
    shutil.copytree(ROOT / f"tests/retrieval/gallery-format-{version}", "g")
    Path("link").symlink_to("g")
    np.savez("q.npz", embedding=np.eye(3), image=list("abc"), model="fixture")
    precious = {path: path.read_bytes() for path in (*Path("g").iterdir(), min(Path("site/crops").iterdir()))}
    search = "search", "q.npz", "--gallery", "g"
    for target in (*precious, "link/gallery.json", "g/gallery.sqlite", "g/gallery.sqlite-journal"):
        for command in (
            (*search, "--out"),
            (*search, "--report"),
            ("list", "--gallery", "g", "--out"),
            ("embed", "site/crops.csv", *site, "--out"),
        ):
            assert "choose another" in mmmcia(*command, target, fails=True)
    mmmcia(*search, "--out", "g/found.csv")
    assert {path: path.read_bytes() for path in precious} == precious


def test_an_embedding_file_is_indexed_and_searched_without_pytorch():
    np.savez("q.npz", embedding=np.eye(3), image=list("abc"), model="mine")
    code = (
        "import sys; from mmmcia.cli import main;"
        "assert not any(main([name, 'q.npz', '--gallery', 'g']) for name in ('index', 'search'));"
        "assert 'torch' not in sys.modules"
    )
    assert "3 queries" in run_program("-c", code).stdout


def test_boxes_that_need_an_option_to_be_read_are_embedded_and_scored_with_it(mmmcia, trained, boxes):
    rows = [row.copy() for row in boxes]
    for row, (axis, length) in itertools.product(rows, ("xw", "yh")):
        start, end = (float(row.pop(f"{axis}{corner}")) for corner in "12")
        row |= {axis: start, length: end - start + 1}
    write_rows("xywh.csv", rows)
    mmmcia("embed", "xywh.csv", "--box-format", "xywh", "--model", trained("association"), "--out", "e.npz")
    scored = mmmcia("score", "association", "xywh.csv", "e.npz", "--box-format", "xywh")
    assert scored == mmmcia("score", "association", "boxes.csv", "e.npz")
