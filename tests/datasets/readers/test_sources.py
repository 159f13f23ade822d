"""MessyTable, WILDTRACK, MultiviewX and folders of crops, through the two functions that take any input."""

import json

import numpy as np
import pytest

from mmmcia.datasets.readers.sources import open_table, read_scenes
from mmmcia.utils.errors import InputError

MATRIX = [900, 0, 960, 0, 900, 540, 0, 0, 1]
MESSY = json.dumps(
    {
        "intrinsics": {"1": MATRIX, "2": MATRIX},
        "image_size": [200, 100],
        "scenes": {
            "s": {
                "cameras": {
                    "2": {
                        "extrinsics": [1, 2, 3, 0, 0, np.pi / 2],
                        "corners": {"pos": []},
                        "instances": {
                            "5": {"cls": 1, "subcls": 4, "pos": [1, 2, 30, 40]},
                            "6": {"pos": [5] * 2 + [9] * 2},
                        },
                    },
                    "1": {"extrinsics": [0] * 6, "instances": {}},
                }
            }
        },
    }
)


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "test.json").write_text(MESSY)
    return tmp_path / "labels" / "test.json"


def test_messytable(labels, tmp_path):
    ((empty, view),) = (scene.views for scene in read_scenes(labels))
    assert (empty.camera, empty.boxes.shape, view.image) == ("1", (0, 4), tmp_path / "images" / "s-02.jpg")
    assert view.boxes.tolist() == [[1, 2, 30, 40], [5, 5, 9, 9]]
    assert [list(c) for c in (view.identities, view.classes, view.subclasses)] == [
        ["5", "6"],
        ["1", ""],
        ["4", ""],
    ]
    # The file's pose takes the camera to the world: its x axis points along the world's y.
    np.testing.assert_allclose(view.calibration.centre, [1, 2, 3])
    np.testing.assert_allclose(view.calibration.rotation @ [0, 1, 0], [1, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"6"', '"5"', "scene s: .*'5' appears twice"),
        ('"scenes": {', '"scenes": {"s": {"cameras": {}}, ', "'s' appears twice"),
        ("30, 40", "30", "scene s: .*length 4"),
        ("30, 40", "0, 40", "scene s, camera 2, id 5: the box is inverted"),
        ("900", "0", "scene s: .*singular"),
        ("scenes", "frames", "neither COCO's"),
        ("}}}}}", "", "truncated"),
    ],
)
def test_messytable_faults(labels, old, new, message):
    labels.write_text(MESSY.replace(old, new))
    with pytest.raises(InputError, match=rf"test\.json: .*{message}"):
        read_scenes(labels)


def test_a_data_set_as_a_table(labels, tmp_path, put_image):
    table = open_table(labels)
    (scene,) = table.scenes()
    assert scene.calibrated and [view.rows.tolist() for view in scene.views] == [[], [1, 2]]
    assert len(table.problems()) == 2 and "scene s, camera 1: " in table.problems()[0]
    for view in scene.views:
        put_image(view.image)
    assert open_table(labels).problems() == []
    table.write_with(tmp_path / "out.csv", {"object_id": ["", 1, 2]})
    assert "s,2,images/s-02.jpg,1,2,30,40" in (tmp_path / "out.csv").read_text()
    view = read_scenes(tmp_path / "out.csv")[0].views[1]
    assert (view.boxes.tolist(), view.identities.tolist()) == (scene.views[1].boxes.tolist(), ["5", "6"])


def test_given_calibration_replaces_a_data_sets_own(labels, save):
    fields = {"camera_matrix": MATRIX, "rvec": [0, 0, 0], "tvec": [7, 8, 9]}
    (scene,) = read_scenes(labels, calibration=save(json.dumps({"1": fields, "2": fields}), "rig.json"))
    assert [view.calibration.translation.tolist() for view in scene.views] == [[7, 8, 9]] * 2


def test_crops_from_a_folder_or_one_file(tmp_path, put_image):
    images = [str(put_image(tmp_path / name)) for name in ("a/2.PNG", "b.jpg")]
    for stray in ("Thumbs.db", "._b.jpg", ".cache/c.jpg"):
        put_image(tmp_path / stray)
    table = open_table(tmp_path)
    assert (table.kind, table.header, table.crops().images.tolist()) == ("crops", ["image"], images)
    assert open_table(images[1]).crops().images.tolist() == images[1:]
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="empty: holds no"):
        open_table(tmp_path / "empty")


@pytest.fixture
def wildtrack(tmp_path):
    fields = "<camera_matrix>9 0 5 0 9 5 0 0 1</camera_matrix><rvec>0 0 0</rvec><tvec>1 2 3</tvec>"
    xml = f'<?xml version="1.0"?>\n<opencv_storage>{fields}</opencv_storage>'
    files = {f"calibrations/{kind}insic/{kind}_A.xml": xml for kind in ("intr", "extr")}
    for frame, box in ((1, [1, 2, 3, 4]), (2, [-1] * 4)):
        view = dict(zip(("viewNum", "xmin", "ymin", "xmax", "ymax"), (0, *box), strict=True))
        files[f"annotations_positions/0000{frame}.json"] = json.dumps([{"personID": 8, "views": [view]}])
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(
    ("present", "second"), [("12", "0002.jpg"), ("012", "0002.jpg"), ("01", "00002.png")]
)
def test_wildtrack_labels_take_the_image_of_their_own_number(wildtrack, put_image, present, second):
    for frame in present:
        put_image(wildtrack / "Image_subsets" / "C1" / f"000{frame}.jpg")
    views = [scene.views[0] for scene in read_scenes(wildtrack)]
    assert [view.image.name for view in views] == ["0001.jpg", second]
    assert [(v.boxes.tolist(), v.identities.tolist()) for v in views] == [([[1, 2, 3, 4]], ["8"]), ([], [])]


def test_wildtrack_view_without_a_camera(wildtrack):
    file = wildtrack / "annotations_positions" / "00001.json"
    file.write_text(file.read_text().replace('"viewNum": 0', '"viewNum": 1'))
    with pytest.raises(InputError, match=r"00001\.json: viewNum 1"):
        read_scenes(wildtrack)


@pytest.mark.parametrize(
    ("name", "counts", "metre"),
    [("wildtrack-labels", (400, 7, 42_721), 100), ("multiviewx-sample", (10, 6, 1_091), 1)],
)
def test_real_labels_and_calibration_agree(shared, name, counts, metre):
    scenes = open_table(shared(f"data/{name}")).scenes()
    assert (len(scenes), len(scenes[0].views), sum(map(len, scenes))) == counts
    feet = {}
    for view in scenes[0].views:
        to_ground = np.linalg.inv(view.calibration.projection[:, [0, 1, 3]])
        for identity, (x1, _, x2, y2) in zip(view.identities, view.boxes, strict=True):
            x, y, scale = to_ground @ [(x1 + x2) / 2, y2, 1]
            feet.setdefault(identity, []).append((x / scale, y / scale))
    spread = [np.linalg.norm(np.std(points, axis=0)) for points in feet.values() if len(points) > 1]
    assert np.median(spread) < 0.3 * metre


def test_labels_numbered_ahead_of_their_images_are_not_guessed_at(shared):
    table = open_table(shared("data/multiviewx-sample"))
    assert table.scenes()[0].views[0].image.name == "0001.jpg"
    assert len(table.problems()) == 6 and all("00010.png" in problem for problem in table.problems())


def test_a_data_set_takes_its_size_from_its_images(wildtrack, labels, put_image):
    labels.write_text(MESSY.replace('"image_size": [200, 100],', ""))
    for name in ("Image_subsets/C1/1.png", "Image_subsets/C1/2.png", "images/s-01.jpg", "images/s-02.jpg"):
        put_image(wildtrack / name, (128, 72))
    for table in map(open_table, (wildtrack, labels)):
        assert (table.problems(), table.scenes()[0].views[0].size) == ([], (128, 72))


def test_wildtrack_without_images_and_with_other_files(wildtrack):
    (wildtrack / "annotations_positions" / "00001_notes.json").write_text('[{"camera": 1}]')
    table = open_table(wildtrack)
    views = [scene.views[0] for scene in table.scenes()]
    assert (table.problems(), [(view.image, view.size) for view in views]) == ([], [(None, (1920, 1080))] * 2)
