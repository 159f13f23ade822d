import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmmcia.structures import Crops, Scene, View, box_centres, natural_key
from mmmcia.utils.errors import InputError


def view(camera, identities):
    return View(camera, np.tile([0.0, 0, 5, 5], (len(identities), 1)), identities=np.array(identities, str))


def test_natural_order():
    names = ["01", "1", "2", "10", "C2", "C10", "C10b", "²"]
    assert sorted(reversed(names), key=natural_key) == names


def test_box_centres():
    assert box_centres(np.array([[0, 2, 5, 4]])).tolist() == [[2.5, 3]]


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ([0, 0, np.nan, 5], "NaN"),
        ([5, 0, 4, 5], "inverted"),
        ([5, 5, 5, 5], "empty"),
        ([20, 0, 25, 5], "outside"),
        ([0, 10, 5, 15], "outside"),
        ([-9, 0, -1, 5], "outside"),
    ],
)
def test_box_problems(box, cause):
    usable = [[-9, -9, 0, 0], [19, 9, 30, 30], [5, 0, 5, 9]]
    faulty = View("c", np.array([*usable, box], float), size=(20, 10))
    ((index, message),) = faulty.problems()
    assert index == 3 and cause in message
    with pytest.raises(InputError, match=f"file: scene s, camera c, box 4: .*{cause}"):
        Scene("s", (faulty,)).check("file")


def test_only_a_real_identity_can_repeat():
    assert [index for index, _ in view("c", ["", "a", "", "a"]).problems()] == [3]


def test_select_keeps_columns_together():
    boxes = np.arange(12.0).reshape(3, 4)
    picked = View("c", boxes, scores=np.array([0.1, 0.2, 0.3])).select(np.array([2, 0]))
    assert (picked.boxes[:, 0].tolist(), picked.scores.tolist(), picked.classes) == ([8, 0], [0.3, 0.1], None)


@given(st.lists(st.lists(st.sampled_from(["", "7", "007", "é"]), max_size=4), min_size=1, max_size=4))
def test_scene_arrays_run_through_the_views(identities):
    scene = Scene("s", tuple(view(str(camera), names) for camera, names in enumerate(identities)))
    flat = [name for names in identities for name in names]
    assert [part.tolist() for part in scene.split(np.array(flat, str))] == identities
    assert scene.view_of_box.tolist() == [camera for camera, names in enumerate(identities) for _ in names]
    assert (len(scene), scene.labelled) == (len(flat), any(flat))
    same = [[i == j or (a == b != "") for j, b in enumerate(flat)] for i, a in enumerate(flat)]
    assert (scene.codes()[:, None] == scene.codes()).tolist() == same
    assert len(set(scene.codes("classes"))) == len(flat)


def test_one_view_a_camera():
    with pytest.raises(InputError, match="two views from one camera"):
        Scene("s", (view("1", []), view("1", [])))


def test_crops_select_and_join():
    crops = Crops(np.array(["a", "b"]), np.array(["1", "22"]), np.array(["", "c"]))
    joined = crops.select(np.array([1])) + crops
    assert len(joined) == 3
    assert [list(column) for column in vars(joined).values()] == [
        list("bab"),
        ["22", "1", "22"],
        ["c", "", "c"],
    ]
