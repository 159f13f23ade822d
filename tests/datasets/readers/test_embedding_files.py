import numpy as np
import pytest

from mmmcia.datasets.readers.embeddings import read_embeddings, read_scene_embeddings
from mmmcia.datasets.readers.sources import read_scenes
from mmmcia.structures import Scene, View
from mmmcia.utils.errors import InputError

ROWS = np.array([[1, 2], [3, 4], [5, 6]], np.float16)


@pytest.fixture
def npz(tmp_path):
    def write(embedding=ROWS, **arrays):
        np.savez(tmp_path / "e.npz", embedding=embedding, **arrays)
        return tmp_path / "e.npz"

    return write


@pytest.mark.parametrize("labels", [[1, 2, 3], [1.0, 2.0, 3.0], [b"1", b"2", b"3"], ["1", "2", "3"]])
def test_labels_become_text(npz, labels):
    arrays = read_embeddings(npz(identity=labels), ("identity",))
    assert arrays["identity"].tolist() == ["1", "2", "3"]
    assert (arrays["embedding"].dtype, arrays["embedding"].tolist()) == (np.float32, ROWS.tolist())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"embedding": [1.0, 2.0]}, "must be"),
        ({"embedding": [["a"]]}, "must be"),
        ({"embedding": [[1], [np.nan]]}, "row 1: .*NaN"),
        ({"camera": [1, 2]}, "camera has shape"),
        ({"camera": [1, 2, 2.5]}, "row 2: camera is neither"),
        ({"format_version": 2}, "needs a newer"),
    ],
)
def test_faults(npz, arrays, message):
    with pytest.raises(InputError, match=message):
        read_embeddings(npz(**arrays))


def test_rows_are_found_by_name(npz):
    views = View("1", np.ones((2, 4)), identities=np.array(["b", "a"])), View("2", np.ones((1, 4)))
    scenes = [Scene("s", views), Scene("empty", ())]
    keys = {"scene": ["s"] * 3, "camera": [2, 1, 1]}
    full, empty = read_scene_embeddings(npz(**keys, instance=["#0", "a", "b"]), scenes)
    assert (full.tolist(), empty.shape) == (ROWS[::-1].tolist(), (0, 2))
    with pytest.raises(InputError, match="no row for scene s, camera 1, instance b"):
        read_scene_embeddings(npz(**keys, instance=["#0", "a", "c"]), scenes)
    with pytest.raises(InputError, match=r"row 2: repeats .* row 1"):
        read_scene_embeddings(npz(**keys, instance=["#0", "a", "a"]), scenes)


def test_labels_that_are_floats_in_both_files_still_meet(save, tmp_path):
    scenes = read_scenes(save("scene,camera,x1,y1,x2,y2,identity\n1.0,c,1,2,3,4,7.0\n1.0,c,1,2,3,4,"))
    np.savez(
        tmp_path / "e.npz", embedding=[[1], [2]], scene=["1.0"] * 2, camera=["c"] * 2, instance=["#1", "7.0"]
    )
    assert read_scene_embeddings(tmp_path / "e.npz", scenes)[0].tolist() == [[2], [1]]
