import pytest

from mmmcia.datasets.readers.sources import open_table, read_scenes
from mmmcia.utils.errors import InputError

BOX = "1 0.35 0.35 0.5 0.5"
CORNERS = [[20, 10, 119, 59]]  # in an image of 200 × 100
YAML = "names:\n  0: no\n  1: car\n"


@pytest.fixture
def export(tmp_path, put_image):
    """Two views of one scene. The east has no label file."""

    def write(text, labels="labels/{}_1.txt", images="images/{}_1.jpg", **files):
        for camera in ("east", "west"):
            put_image(tmp_path / images.format(camera))
        for name, content in {labels.format("west"): text, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content, "utf-8", newline="")
        return tmp_path

    return write


def west(path, **options):
    ((east, view),) = (scene.views for scene in read_scenes(path, **options))
    assert (east.camera, len(east), view.camera, view.boxes.tolist()) == ("east", 0, "west", CORNERS)
    return view


@pytest.mark.parametrize(
    ("labels", "images", "names", "given"),
    [
        ("labels/train/{}/1.txt", "images/train/{}/1.jpg", {"data.yaml": YAML, "train.txt": "a.jpg"}, ""),
        ("labels/train/{}/1.txt", "images/train/{}/1.jpg", {"data.yaml": YAML}, "labels/train"),
        ("labels/{}/1.txt", "images/{}/1.jpg", {"data.yaml": YAML}, "data.yaml"),
        ("labels/{}_1.txt", "images/{}_1.jpg", {"labels/classes.txt": "no\r\ncar"}, "labels"),
        ("{}/labels/1.txt", "{}/images/1.png", {"classes.txt": "no\ncar"}, ""),
        ("obj_train_data/{}/1.txt", "obj_train_data/{}/1.PNG", {"obj.names": "no\ncar\n"}, ""),
        (
            *("valid/labels/{}_1_png.rf.0a.txt", "valid/images/{}_1_png.rf.0a.jpg"),
            *({"data.yaml": "names: ['no', 'car']", "README.roboflow.txt": "Exported"}, ""),
        ),
    ],
)
def test_layouts(export, labels, images, names, given):
    view = west(export(f"\ufeff{BOX}\r\n\r\n", labels, images, **names) / given)
    assert (view.classes.tolist(), view.scores, view.identities) == (["car"], None, None)


@pytest.mark.parametrize(
    ("more", "score", "identity"), [("0.75", [0.75], None), ("12", None, ["12"]), ("0.75 12", [0.75], None)]
)
def test_a_confidence_and_a_track_id(export, more, score, identity):
    view = west(export(f"{BOX} {more}"))
    assert [None if c is None else c.tolist() for c in (view.scores, view.identities)] == [score, identity]


def test_empty_labels_are_frames_without_boxes(export):
    assert [len(view) for view in read_scenes(export(""))[0].views] == [0, 0]


def test_one_label_file_is_not_taken_for_mot(export):
    with pytest.raises(InputError, match="give the folder"):
        open_table(export(f"{BOX} 0.9") / "labels/west_1.txt")


def test_images_elsewhere(export):
    root = export(BOX, "runs/labels/{}_1.txt", "frames/{}_1.jpg")
    with pytest.raises(InputError, match=r"west_1\.txt: no image .*--images"):
        open_table(root / "runs")
    assert west(root / "runs", images=root / "frames").image == root / "frames/west_1.jpg"


def test_a_polygon_needs_a_data_file_that_rules_out_keypoints(export):
    polygon = "1 0.1 0.1 0.6 0.3 0.5 0.6 0.2 0.5"
    west(export(polygon, **{"data.yaml": YAML}))
    with pytest.raises(InputError, match="line 1: 9 numbers may be a polygon or keypoints"):
        open_table(export(polygon, **{"data.yaml": YAML + "kpt_shape: [2, 2]"}))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 0.5 0.5 0.2", "expected the numbers class, centre x"),
        ("0.5 0.5 0.2 0.2 1", "the class must be a whole number"),
        ("1 70 35 100 50", "a value is far over 1.*--box-units pixels"),
    ],
)
def test_faults_name_their_line(export, line, message):
    with pytest.raises(InputError, match=rf"west_1\.txt, line 2: {message}"):
        read_scenes(export(f"{BOX}\n{line}"))


def test_the_result_is_a_plain_table_that_moves_with_its_images(export):
    root = export(BOX)
    open_table(root).write_with(root / "out/ids.csv", {"object_id": ["", 0]})
    assert (root / "out/ids.csv").read_text().splitlines() == [
        "scene,camera,image,x1,y1,x2,y2,class,object_id",
        "1,east,../images/east_1.jpg,,,,,,",
        "1,west,../images/west_1.jpg,20,10,119,59,1,0",
    ]
    west(root / "out/ids.csv")
