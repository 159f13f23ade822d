"""The tracker's features and its written boxes, against values worked out by hand."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from mmmcia.apis import track
from mmmcia.apis.tracking.shots import Shot, described


def test_a_models_embeddings_follow_each_shots_colours_at_a_length_of_two():
    image, box = np.zeros((50, 50, 3), np.uint8), [5, 5, 20, 40]
    shots = [Shot.of(camera, 0, 0, [box] * count, image) for camera, count in (("a", 1), ("b", 0), ("c", 2))]
    model = Mock(embed_each=lambda groups: iter([np.float32([[3, 4], [0, 9], [-1, 0]])]))
    first, empty, last = (shot.embeddings for shot in described(shots, model))
    assert np.array_equal(first[:, :-2], described(shots, None)[0].embeddings) and not len(empty)
    assert np.vstack([first, last])[:, -2:] == pytest.approx(np.array([[1.2, 1.6], [0, 2], [-2, 0]]))


@pytest.mark.parametrize(
    ("names", "cells", "reading"),
    [
        ("x1,y1,x2,y2", "100,50,139,129", {}),
        ("left,top,width,height", "100,50,40,80", {}),
        ("cx,cy,w,h", "120,90,40,80", {}),
        ("x1,y1,x2,y2", "0.25,0.25,0.35,0.65", {"box_units": "fractions"}),
        ("cx,cy,w,h", "30,45,10,40", {"box_units": "percent"}),
    ],
)
def test_a_box_at_rest_is_added_as_the_table_has_it_and_counts_from_one_in_mot(names, cells, reading):
    rows = [f"{frame},a,400,200,{cells}" for frame in range(12) if frame != 6]
    Path("in.csv").write_text("\n".join([f"scene,camera,image_width,image_height,{names}", *rows]))
    track("in.csv", "out.csv", mot="mot", reading=reading)
    assert Path("out.csv").read_text().splitlines()[-1].startswith(f"6,a,400,200,{cells},0,")
    assert Path("mot/a.txt").read_text().splitlines()[6].startswith("7,1,101.00,51.00,40.00,80.00,")
