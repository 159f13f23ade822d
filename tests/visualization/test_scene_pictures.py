import subprocess
import sys

import numpy as np

from mmmcia.structures import Scene, View
from mmmcia.visualization.drawing import NEUTRAL, WRONG, legible, object_colour
from mmmcia.visualization.marks import Mark
from mmmcia.visualization.scenes import draw_scene, place_tags


def where(picture, colour):
    """Which of the 2×2 panels hold the colour. The last rows, with the legend, are left out."""
    found = (picture[:-30] == colour).all(axis=2)
    return [bool(part.any()) for half in np.array_split(found, 2) for part in np.array_split(half, 2, axis=1)]


def test_an_object_has_one_colour_in_all_views_and_only_mistakes_are_red(make_scene):
    scene = make_scene("s", {"1": "ab", "2": "ba", "3": "a", "4": "a"})
    picture = draw_scene(scene, np.array([5, 8, 8, 5, 8, 5]))
    assert picture.dtype == np.uint8
    assert where(picture, object_colour(5)) == [True, True, False, True]
    assert where(picture, object_colour(8)) == [True, True, False, False]
    assert where(picture, WRONG) == [False, False, True, False]
    assert (picture[-30:] == WRONG).all(axis=2).any()


def test_without_labels_nothing_is_judged_and_without_ids_the_labels_show(make_scene):
    cameras = {"1": "ab", "2": "b", "3": "", "4": "a"}
    unlabelled = make_scene("s", cameras, labelled=False)
    assert not (draw_scene(unlabelled, np.arange(4)) == WRONG).all(axis=2).any()
    assert where(draw_scene(unlabelled), NEUTRAL) == [True, True, False, True]
    assert where(draw_scene(make_scene("s", cameras)), object_colour(1)) == [True, True, False, False]


def test_views_may_differ_in_size_lack_an_image_or_be_empty():
    box = np.array([[-5.0, 2, 50, 20]])
    views = (
        View("grey", box, np.zeros((30, 40), np.uint16)),
        View("北门\n\udcff" * 50, box, np.zeros((90, 30, 4), np.uint8)),
        View("no image", box),
        View("nothing", np.empty((0, 4))),
    )
    picture = draw_scene(Scene("$x^$", views), np.zeros(3, int))
    assert where(picture, object_colour(0)) == [True, True, True, False]
    assert draw_scene(Scene("no views", ()), np.empty(0, int)).shape[1:] == (900, 3)


def test_names_outside_the_font_stay_distinct(make_scene):
    assert legible("Tür-Ω\n北") == "Tür-Ω\\n\\u5317"
    assert legible("front-door-07", 8) == "fron…-07"
    north, south = (draw_scene(make_scene("s", {name: "a"})) for name in "北南")
    assert not np.array_equal(north, south)


def test_pictures_and_generators_need_no_training_stack():
    modules = "mmmcia.datasets.generated, " + ", ".join(
        f"mmmcia.visualization.{name}" for name in ("scenes", "report", "plots")
    )
    code = f"import sys, {modules}; print({{'torch', 'mmengine', 'matplotlib.pyplot'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_tags_stay_in_the_picture_and_off_each_other():
    boxes = [(0, 0, 9, 9), (190, 0, 200, 9), *[(80, 40, 100, 80)] * 3]
    marks = [Mark(box, "123", NEUTRAL, "", "") for box in boxes]
    covered = np.zeros((102, 202), int)  # with a border
    for _, _, place in place_tags(marks, (200, 100)):
        left, top, right, bottom = np.round(place).astype(int) + 1
        covered[top:bottom, left:right] += 1
    assert len(place_tags(marks, (200, 100))) == 5
    assert covered.max() == 1 and covered.sum() == covered[1:-1, 1:-1].sum()
