"""``check``, as a user with files would call it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT
from tables import write_rows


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


def test_check_says_how_it_read_the_columns_and_takes_the_input_options(mmmcia):
    Path("t.csv").write_text("frame,cam,x,y,w,h\n0,west,300,40,20,50\n")
    assert "--box-format" in mmmcia("check", "t.csv", fails=True)
    said = mmmcia("check", "t.csv", "--box-format", "cxcywh")
    assert "scene (column frame)" in said and "x,y,w,h as cxcywh, in pixels; no images" in said


def test_check_and_embed_stop_at_the_same_damaged_jpeg(mmmcia, boxes, capsys):
    from mmmcia.cli import main

    data = Path(boxes[0]["image"]).read_bytes()
    Path("hole.jpg").write_bytes(data[: len(data) // 2] + data[-200:])
    assert main(["check", "hole.jpg"]) == 1
    assert "Corrupt JPEG data" in capsys.readouterr().out
    model = ROOT / "tests/stored/retrieval_format_1.pth"
    assert "Corrupt JPEG data" in mmmcia("embed", "hole.jpg", "--model", model, "--out", "e.npz", fails=True)


def test_a_console_that_lacks_a_letter_gets_its_code(tmp_path):
    (tmp_path / "t.csv").write_text("scene,camera,x1,y1,x2,y2\ns,Łódź,1,2,30,40\n", "utf-8")
    command = [sys.executable, "-m", "mmmcia", "check", tmp_path / "t.csv", "--out", tmp_path]
    said = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "\\u0141ód\\u017a (1)" in said.decode("cp1252")


def test_check_tests_the_cameras_against_the_boxes(mmmcia, shared, capsys):
    from mmmcia.cli import main

    labels, right = (shared(f"data/rigs/terrace/{name}") for name in ("labels.csv", "calibration.json"))
    cameras = json.loads(right.read_text())
    Path("swapped.json").write_text(json.dumps(cameras | {"c1": cameras["c2"], "c2": cameras["c1"]}))
    assert mmmcia("check", labels, "--calibration", right).count("agrees") == 4
    assert main(["check", str(labels), "--calibration", "swapped.json"]) == 1
    assert re.findall(r"^ (c\d) .*wrong", capsys.readouterr().out, re.M) == ["c1", "c2"]


def test_a_damaged_image_without_a_box_stops_neither_check_nor_embed(mmmcia, boxes):
    Path("cut.jpg").write_bytes(Path(boxes[0]["image"]).read_bytes()[:3000])
    empty = dict.fromkeys(boxes[0], "") | {"scene": boxes[0]["scene"], "camera": "idle", "image": "cut.jpg"}
    write_rows("t.csv", [boxes[0], empty])
    with pytest.warns(UserWarning, match="line 3: .*cut off.*It has no box"):
        assert "No problems" in mmmcia("check", "t.csv")
    model = ROOT / "tests/stored/retrieval_format_1.pth"
    assert "1 embeddings" in mmmcia("embed", "t.csv", "--model", model, "--out", "e.npz")
