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
    table = open_table(coco(annotations=[BOX | {"identity": "007"}, BOX | {"identity": 7}, BOX]))
    ((first, second),) = (scene.views for scene in table.scenes())
    assert (table.kind, table.column("scene").tolist()) == ("scenes", ["007"] * 4)
    assert first.boxes.tolist() == [[10, 20.5, 39, 59.5]] * 3
    assert (first.identities.tolist(), first.classes.tolist()) == (["007", "7", ""], ["cup"] * 3)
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
        ({"images": [{"id": 1, "file_name": "a", "scene": 1}]}, r"`camera` - at `\$.images\[0\]`"),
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
