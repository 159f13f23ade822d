import json

import pytest

from mmmcia.datasets.readers.sources import open_table, read_scenes
from mmmcia.utils.errors import InputError

IMAGES = [
    {"id": 5, "file_name": "img/small.png", "scene": "007", "camera": 2},
    {"id": 6, "file_name": "img/a.png", "scene": "007", "camera": 1, "width": 200, "height": 100},
]
BOX = {"image_id": 6, "bbox": [10, 20.5, 30, 40], "category_id": 3}


@pytest.fixture
def coco(save):
    def write(images=IMAGES, **more):
        content = {"images": images, "categories": [{"id": 3, "name": "cup"}], **more}
        return save(json.dumps(content), "coco.json")

    return write


def test_annotations(coco):
    table = open_table(coco(annotations=[BOX | {"identity": "007"}, BOX | {"identity": 8}, BOX]))
    ((first, second),) = (scene.views for scene in table.scenes())
    assert (table.kind, table.column("scene").tolist()) == ("scenes", ["007"] * 4)
    assert first.boxes.tolist() == [[10, 20.5, 39, 59.5]] * 3
    assert (first.identities.tolist(), first.classes.tolist()) == (["007", "8", ""], ["cup"] * 3)
    assert (first.scores, first.rows.tolist()) == (None, [0, 1, 2])
    assert (second.camera, len(second), second.size) == ("2", 0, (40, 30))


def test_results_replace_the_annotations(coco, folder, tmp_path):
    (tmp_path / "results.json").write_text(json.dumps([BOX | {"bbox": [199, 5, 0.2, 10], "score": 0.75}]))
    (scene,) = read_scenes(tmp_path / "results.json", images=coco(annotations=[BOX, BOX]))
    view = scene.views[0]
    assert (view.boxes.tolist(), view.scores.tolist()) == ([[199, 5, 199, 14]], [0.75])
    assert (view.image, view.classes.tolist()) == (folder / "img" / "a.png", ["cup"])
    with pytest.raises(InputError, match="needs the COCO file that lists its images"):
        open_table(tmp_path / "results.json")


def test_images_alone_are_frames_and_no_detections_are_empty_views(coco, save):
    assert open_table(coco()).kind == "frames"
    table = open_table(save("[]", "results.json"), images=coco())
    assert (table.kind, [len(view) for view in table.scenes()[0].views]) == ("scenes", [0, 0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"images": [{"id": 1, "file_name": "a", "scene": 1}]}, "no column named camera"),
        ({"images": [IMAGES[0]] * 2}, r"images\[1\]: another image has the id 5"),
        ({"images": [IMAGES[1] | {"width": 100, "height": 200}]}, "200×100 when upright.*as 100×200"),
        ({"images": [IMAGES[0] | {"split": "dev"}]}, r"images\[0\]: split is 'dev'"),
        ({"annotations": [BOX, BOX | {"image_id": 9}]}, r"annotations\[1\]: .*no image with id 9"),
        ({"annotations": [BOX | {"bbox": [50, 5, -4, 9]}]}, r"annotations\[0\]: the box is inverted"),
        ({"annotations": [BOX | {"score": float("nan")}]}, "line 1: .*NaN"),
    ],
)
def test_faults_name_their_place(coco, content, message):
    with pytest.raises(InputError, match=message):
        read_scenes(coco(**content))


def export(root, file, folder, names, put_image, **box):
    """A file with the same box in each image, and no scene or camera."""
    for name in names:
        put_image(root / folder / name)
    images = [{"id": n, "file_name": name, "width": 200, "height": 100} for n, name in enumerate(names)]
    boxes = [{"id": 40 + n, "image_id": n, "bbox": [20, 40, 100, 20], **box} for n in range(len(names))]
    (root / file).parent.mkdir(exist_ok=True)
    (root / file).write_text(json.dumps({"images": images, "annotations": boxes}))
    return root / file


@pytest.mark.parametrize("folder", ["images", "images/default"])
@pytest.mark.parametrize("whole", [False, True])
def test_cvat(tmp_path, put_image, folder, whole):
    attributes = {"occluded": False, "rotation": 0.0, "track_id": 0}
    names = ("west/0001.png", "east/0001.png")
    file = export(
        tmp_path, "annotations/instances_default.json", folder, names, put_image, attributes=attributes
    )
    open_table(tmp_path if whole else file).write_with(tmp_path / "out.csv", {})
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "scene,camera,image,x1,y1,x2,y2,identity,annotation_id",
        f"0001,west,{folder}/west/0001.png,20,40,119,59,0,40",
        f"0001,east,{folder}/east/0001.png,20,40,119,59,0,41",
    ]


@pytest.mark.parametrize(
    ("degrees", "corners"),
    [(90, [60, 0, 79, 99]), (180, [20, 40, 119, 59]), (330, [21.7, 16.34, 117.3, 82.66])],
)
def test_a_turned_box_becomes_the_box_around_it(coco, degrees, corners):
    box = BOX | {"bbox": [20, 40, 100, 20], "attributes": {"rotation": degrees}}
    assert read_scenes(coco(annotations=[box]))[0].views[0].boxes[0] == pytest.approx(corners, abs=0.01)


def test_an_identity_attribute_comes_before_the_track(coco):
    box = BOX | {"attributes": {"track_id": 3, "identity": "anna"}}
    assert read_scenes(coco(annotations=[box]))[0].views[0].identities.tolist() == ["anna"]


def test_roboflow_deals_the_views_of_a_scene_to_its_folders(tmp_path, put_image):
    for part, name in (("train", "west_7_png.rf.0a1b.jpg"), ("valid", "east_7_png.rf.2c3d.jpg")):
        export(tmp_path, f"{part}/_annotations.coco.json", part, [name], put_image)
    (scene,) = read_scenes(tmp_path)
    assert [(v.camera, v.image.parent.name, len(v)) for v in scene.views] == [
        ("east", "valid", 1),
        ("west", "train", 1),
    ]


def test_a_pattern_and_a_folder_of_images(tmp_path, put_image):
    file = export(tmp_path, "a.json", "elsewhere", ("monday/west.png", "monday/east.png"), put_image)
    with pytest.raises(InputError, match="--pattern"):
        open_table(file)
    (scene,) = read_scenes(file, pattern="{scene}/{camera}", images=tmp_path / "elsewhere")
    assert (scene.name, [view.camera for view in scene.views]) == ("monday", ["east", "west"])


def test_corners_in_a_bbox_stop_until_they_are_named(coco):
    path = coco(annotations=[BOX | {"bbox": [100, 50, 150, 90]}])
    with pytest.raises(InputError, match=r"annotations\[0\]: .*--box-format xyxy"):
        read_scenes(path)
    assert read_scenes(path, box_format="xyxy")[0].views[0].boxes.tolist() == [[100, 50, 150, 90]]


def test_weak_results_that_are_empty_or_off_the_image_keep_their_rows(coco, save):
    boxes = [([5, 5, 0, 0], 0.01), ([900, 5, 9, 9], 0.02), ([10, 20, 30, 40], 0.9)]
    results = json.dumps([BOX | {"bbox": box, "score": score} for box, score in boxes])
    table = open_table(save(results, "results.json"), images=coco())
    assert (len(table), table.problems(), table.scenes()[0].views[0].rows.tolist()) == (4, [], [2])
