"""The commands, as a user with files would call them."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import run_program

from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.datasets.readers.table import read_table
from mmmcia.datasets.readers.wildtrack import read_wildtrack


def rows_of(path, **options):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **options))


def write_rows(path, rows, **options):
    with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)


def saved(path):
    return json.loads(Path(path).read_text())


def table_rows(scenes):
    return [
        dict(scene=s.name, camera=v.camera, image=str(v.image), identity=identity)
        | dict(zip(("x1", "y1", "x2", "y2"), map(str, box.astype(int)), strict=True))
        for s in scenes
        for v in s.views
        for box, identity in zip(v.boxes, v.identities.tolist(), strict=True)
    ]


@pytest.fixture
def boxes(scenes_root):
    """The test scenes as boxes.csv, with its rows shuffled."""
    rows = table_rows(read_messytable(scenes_root / "labels/test.json"))
    rows = [rows[n] | {"note": f"00{n}"} for n in np.random.default_rng(0).permutation(len(rows))]
    write_rows("boxes.csv", rows)
    return rows


def test_help_and_scoring_import_no_pytorch(golden):
    folder = golden / "association"
    code = (
        "import sys; from mmmcia.cli import main\n"
        f"main(['score', 'association', '{folder}/labels.json', '{folder}/embeddings.npz'])\n"
        f"main(['score', 'retrieval', '{golden}/retrieval/query.npz', '{golden}/retrieval/gallery.npz'])\n"
        "print(sorted({'torch', 'mmengine'} & set(sys.modules)))"
    )
    assert run_program("-c", code).stdout.endswith("[]\n")
    assert "numpy" not in run_program("-X", "importtime", "-m", "mmmcia", "--help").stderr


def test_score_association(mmmcia, golden):
    files = golden / "association/labels.json", golden / "association/embeddings.npz"
    mmmcia("score", "association", *files, "--esc", "--solve", "--fit", *files, "--out", "m.json")
    scores, expected = saved("m.json"), saved(golden / "association/expected.json")["esc"]
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=0.5)
    assert (
        scores["solver"]["IPAA-100"] > 2 * scores["IPAA-100"] and scores["solver"]["geometry"] == "calibrated"
    )


def test_score_retrieval(mmmcia, golden):
    files = golden / "retrieval/query.npz", golden / "retrieval/gallery.npz"
    mmmcia("score", "retrieval", *files, "--out", "m.json")
    expected = saved(golden / "retrieval/expected.json")
    assert {name: saved("m.json")[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert "re-ranking" in mmmcia("score", "retrieval", *files, "--rerank")
    assert re.search(
        "Mean of 10 draws.*deviation", mmmcia("score", "retrieval", files[1], "--draws", 10), re.S
    )


def test_associate_returns_the_same_rows_and_agrees_with_embed_and_score(mmmcia, trained, boxes):
    model = ("--model", trained("association"))
    mmmcia("associate", "boxes.csv", *model, "--out", "ids.csv", "--scores", "a.json", "--report", "r.html")
    result = rows_of("ids.csv")
    assert [{name: row[name] for name in boxes[0]} for row in result] == boxes
    assert list(result[0])[-2:] == ["object_id", "confidence"] and all(
        0 <= float(r["confidence"]) <= 1 for r in result
    )
    assert len({(row["scene"], row["camera"], row["object_id"]) for row in result}) == len(result)
    assert boxes[0]["scene"] in Path("r.html").read_text()

    mmmcia("embed", "boxes.csv", *model, "--out", "e.npz")
    assert np.load("e.npz")["instance"].tolist() == [row["identity"] for row in boxes]
    mmmcia("score", "association", "boxes.csv", "e.npz", "--out", "s.json")
    assert saved("s.json")["view_pairs"] == 3 * 36


def test_ids_do_not_depend_on_labels_row_order_or_how_the_table_was_saved(mmmcia, trained, boxes):
    def objects(path, **options):
        groups = {}
        for row in rows_of(path, **options):
            groups.setdefault((row.get("scene") or row["Scene "], row["object_id"]), set()).add(row["note"])
        return set(map(frozenset, groups.values()))

    other = [
        {"Scene ": row["scene"], **{k: v for k, v in row.items() if k not in ("scene", "identity")}}
        for row in boxes
    ]
    write_rows("other.csv", other[::-1], delimiter=";")
    for name in ("boxes", "other"):
        mmmcia(
            "associate",
            f"{name}.csv",
            "--model",
            trained("association"),
            "--precision",
            "fp32",
            "--out",
            f"{name}_ids.csv",
        )
    assert objects("boxes_ids.csv") == objects("other_ids.csv", delimiter=";")


def test_rows_without_a_box_or_with_a_low_score_stay_and_names_stay_text(mmmcia, trained, boxes):
    rows = [row | {"score": "0.9", "scene": "=1+1<b>"} for row in boxes if row["scene"] == boxes[0]["scene"]]
    rows[0]["score"] = "0.1"
    rows.append(rows[1] | dict.fromkeys(("x1", "y1", "x2", "y2", "identity", "score"), "") | {"camera": "10"})
    write_rows("t.csv", rows)
    mmmcia("associate", "t.csv", "--model", trained("association"), "--out", "ids.csv", "--report", "r.html")
    result = rows_of("ids.csv")
    assert [n for n, row in enumerate(result) if not row["object_id"]] == [0, len(rows) - 1]
    assert {row["scene"] for row in result} == {"'=1+1<b>"} and "1<b>" not in Path("r.html").read_text()


def test_a_rig_is_learned_saved_and_used_and_calibration_gives_positions(mmmcia, trained, scenes_root):
    labels, model = scenes_root / "labels/test.json", ("--model", trained("association"))
    mmmcia("rig", labels, "--out", "rig.json")  # three scenes of one set-up
    for name, geometry in {"rig": ["--rig", "rig.json"], "none": ["--uncalibrated"], "given": []}.items():
        mmmcia(
            "associate", labels, *model, *geometry, "--out", f"{name}.csv", "--scores", f"{name}_scores.json"
        )
    assert (
        min(saved("rig_scores.json")["F1"], saved("given_scores.json")["F1"])
        > saved("none_scores.json")["F1"]
    )
    assert "world_z" in rows_of("given.csv")[0] and "world_z" not in rows_of("none.csv")[0]


def test_no_command_overwrites_its_input(mmmcia, boxes):
    before = Path("boxes.csv").read_bytes()
    Path("link.csv").symlink_to("boxes.csv")
    for command in (
        ("associate", "boxes.csv", "--out", "link.csv"),
        ("associate", "boxes.csv", "--out", "a.csv", "--report", "./a.csv"),
        ("score", "association", "boxes.csv", "e.npz", "--out", "boxes.csv"),
        ("convert", "boxes.csv", "--out", "boxes.csv"),
    ):
        assert "would overwrite" in mmmcia(*command, fails=True)
    assert Path("boxes.csv").read_bytes() == before


def test_check_lists_every_problem_with_its_line(mmmcia, boxes, capsys):
    from mmmcia.cli import main

    assert (
        "No problems" in mmmcia("check", "boxes.csv", "--out", "look") and Path("look/sample_1.png").exists()
    )
    Path("cut.jpg").write_bytes(Path(boxes[0]["image"]).read_bytes()[:3000])
    good = boxes[0] | {"scene": "new"}
    write_rows(
        "bad.csv",
        [
            good,
            good | {"camera": "b", "x2": "-4"},
            good | {"camera": "c", "image": "gone.jpg"},
            good | {"camera": "d", "image": "cut.jpg"},
        ],
    )
    assert main(["check", "bad.csv"]) == 1
    assert re.search("line 3.*inverted.*line 4.*gone.jpg.*line 5.*cut off", capsys.readouterr().out, re.S)


def test_a_table_of_scenes_trains_with_one_command_and_no_split(mmmcia, boxes):
    options = ["model.pretrained=None", "patch.size=16", "train_cfg.max_iters=2"]
    mmmcia("train", "table_scenes", "--data-root", "boxes.csv", "--cfg-options", *options)
    assert Path("work_dirs/table_scenes/last_checkpoint").exists()
    assert "add --data-root" in mmmcia("train", "table_scenes", fails=True)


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


def test_the_general_encoder_associates_multiviewx_without_training(mmmcia, shared):
    root = shared("data/multiviewx-sample")
    rows = table_rows(read_wildtrack(root)[::2])
    # Its labels are numbered one ahead of its images.
    write_rows(
        "t.csv",
        [row | {"image": Path(row["image"]).with_name(f"{int(row['scene']) - 1:04d}.jpg")} for row in rows],
    )
    Path("cameras").mkdir()
    for file in root.rglob("*.xml"):
        shutil.copyfile(file, Path("cameras", file.name.replace("Camera", "C")))
    mmmcia("associate", "t.csv", "--calibration", "cameras", "--out", "ids.csv", "--scores", "s.json")
    assert saved("s.json")["F1"] > 90
    mmmcia("associate", "t.csv", "--fixed-cameras", "--out", "ids.csv", "--scores", "s.json")
    assert saved("s.json")["F1"] > 90


@pytest.mark.parametrize(("task", "figure"), [("association", "IPAA-100"), ("retrieval", "mCGM")])
def test_demo(mmmcia, task, figure):
    out = mmmcia("demo", task, "--size", 3)
    assert re.search(rf"step \d+/.*{figure}.*before.*after", out, re.S)
    assert (
        all(Path(path).is_file() for path in re.findall(r"(?:picture|report|model): +(\S+)", out))
        and "picture: " in out
    )
