import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmmcia.structures import Scene, View
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import write_image
from mmmcia.visualization.marks import find_mistakes, scene_panels


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([7, 3, 7, 3, 7, 3], ["", "", "", "", "", ""]),
        ([7, 3, 7, 3, 3, 7], ["", "", "", "", "7", "3"]),
        ([7, 3, 7, 3, 7, 9], ["", "", "", "", "", "3"]),
    ],
)
def test_only_the_boxes_that_are_out_of_place_are_mistakes(make_scene, ids, expected):
    scene = make_scene("s", {"1": "ab", "2": "ab", "3": "ab"})
    assert find_mistakes(scene, np.array(ids)).tolist() == expected


def test_a_stranger_belongs_in_a_new_object_and_an_unlabelled_box_is_not_judged(make_scene):
    scene = make_scene("s", {"1": "a", "2": "a", "3": "b", "4": [""]})
    assert find_mistakes(scene, np.zeros(4, int)).tolist() == ["", "", "new", ""]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=10))
def test_mistakes_are_the_fewest_under_any_naming_of_the_objects(make_scene, boxes):
    scene = make_scene("s", {str(camera): str(true) for camera, (true, _) in enumerate(boxes)})
    fewest = min(sum(names[true] != id_ for true, id_ in boxes) for names in itertools.permutations(range(4)))
    assert np.count_nonzero(find_mistakes(scene, np.array([id_ for _, id_ in boxes], int))) == fewest


def test_ids_of_another_length_are_refused(make_scene):
    with pytest.raises(InputError, match="'s' has 2 boxes, but 3 object ids"):
        find_mistakes(make_scene("s", {"1": "ab"}), np.arange(3))


@pytest.mark.parametrize("size", [(100, 300), (4000, 400)])
def test_marks_stay_on_their_pixels_when_a_file_is_scaled(tmp_path, size):
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    pixels[40:200, 24:80] = 255
    write_image(tmp_path / "view.jpg", pixels)
    scene = Scene("s", (View("1", np.array([[24.0, 40, 79, 199]]), tmp_path / "view.jpg"),))
    (panel,) = scene_panels(scene, None)
    assert max(panel.image.size) == 960
    bright = panel.image.convert("L").point(lambda value: 255 * (value > 127)).getbbox()
    np.testing.assert_allclose(panel.marks[0].box, bright, atol=1)
