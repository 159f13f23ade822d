"""``associate`` and ``rig``, as a user with files would call them."""

import shutil
from pathlib import Path

import numpy as np
from tables import rows_of, saved, table_rows, write_rows

from mmmcia.datasets.readers.wildtrack import read_wildtrack


def test_associate_returns_the_same_rows_and_agrees_with_embed_and_score(mmmcia, trained, boxes):
    model = ("--model", trained("association"))
    mmmcia("associate", "boxes.csv", *model, "--out", "ids.csv", "--scores", "a.json", "--report", "r.html")
    result = rows_of("ids.csv")
    assert [{name: row[name] for name in boxes[0]} for row in result] == boxes
    assert list(result[0])[len(boxes[0]) :][:2] == ["object_id", "confidence"] and all(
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
