"""``check``, as a user with files would call it."""

import re
from pathlib import Path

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
