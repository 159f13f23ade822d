"""Scenes, cameras and identities from the images' paths."""

import pytest
from PIL import Image

from mmmcia.datasets.readers.paths import names_by_pattern, views_by_rule
from mmmcia.datasets.readers.sources import open_table
from mmmcia.utils.errors import InputError


@pytest.mark.parametrize(
    "form",
    [
        "{camera}/{scene}.png",
        "images\\default\\{camera}\\frame_{scene}.PNG",
        "{scene}/{camera}.jpg",
        "scene_{scene}/{camera}.jpg",
        "images/{camera}_{scene}.jpg",
        "{camera}/{camera}-frame-{scene}.jpg",
        "{scene}_{camera}.jpeg",
        "train/{camera}_{scene}_png_jpg.rf.084fc31d0999f807931ca743c478488a.jpg",
    ],
)
@pytest.mark.parametrize("cameras", [("west", "east"), ("cam1", "cam2"), ("cam_1", "cam_2")])
def test_the_rule(form, cameras):
    views = [(scene, camera) for scene in ("001", "002") for camera in cameras]
    names = views_by_rule([form.format(scene=scene, camera=camera) for scene, camera in views], "a.json")
    assert list(zip(names["scene"], names["camera"], strict=True)) == views


@pytest.mark.parametrize(
    "images",
    [
        ("1/1.png", "1/2.png", "2/1.png"),
        ("monday/west.png", "monday/east.png"),
        ("monday_cam_1.png", "tuesday_cam_1.png"),
        ("day1/west/1.png", "day2/west/1.png", "day1/east/1.png"),
        ("images/frame_1.png", "images/frame_2.png"),
        ("train/1.png", "valid/1.png"),
        ("west/1.png", "east/1.png", "east/overview.png"),
    ],
)
def test_the_rule_does_not_guess(images):
    with pytest.raises(InputError, match=r"a\.json: names no scene and camera.*--pattern"):
        views_by_rule(images, "a.json")


@pytest.mark.parametrize(
    ("pattern", "image", "names"),
    [
        ("{scene}/{camera}", "/data/monday/west.png", {"scene": "monday", "camera": "west"}),
        ("{scene}/{camera}/{scene}.png", "day1/west/7.png", {"scene": "day1_7", "camera": "west"}),
        ("{camera}/{camera}_{scene}.*", "west/west_7.png", {"camera": "west", "scene": "7"}),
        ("{identity}_{camera}_*", "0002_c1s1_000451_03.jpg", {"identity": "0002", "camera": "c1s1"}),
        ("{identity}_cam{camera}", "car_0001_cam2.jpg", {"identity": "car_0001", "camera": "2"}),
        ("{identity}/*/*", "a.b/track/1.jpg", {"identity": "a.b"}),
        ("*", "a/1.jpg", {}),
    ],
)
def test_patterns(pattern, image, names):
    assert names_by_pattern([image], pattern, "x") == {name: [cell] for name, cell in names.items()}


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{identity}_{camera}", "in two ways"),
        ("{identity}-{camera}", "'car_0001_cam2.jpg' does not fit"),
        ("{id}_*", "unknown field {id}; choose from scene, camera, identity"),
    ],
)
def test_pattern_faults(pattern, message):
    with pytest.raises(InputError, match=message.replace("{", r"\{")):
        names_by_pattern(["car_0001_cam2.jpg"], pattern, "x")


@pytest.fixture
def crops(tmp_path):
    def read(*names, **options):
        for number, name in enumerate(names):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (4, 4), number).save(tmp_path / name, "PNG")
        return open_table(tmp_path, **options)

    return read


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (("bus/1.png", "bus/2.jfif", "van/1.png"), {"identity": ["bus", "bus", "van"]}),
        (("bus/1.png", "sheet.png", "van/1.png"), {"identity": ["bus", "", "van"]}),
        (("cam1/1.png", "cam2/1.png"), {"camera": ["cam1", "cam2"]}),
        (("train/7/1.png", "valid/8/1.png"), {"identity": ["7", "8"], "split": ["train", "val"]}),
        (("bounding_box_test/1.png", "query/1.png"), {}),
        (("images/1.png", "images/2.png"), {}),
        (("monday/west/1.png", "tuesday/west/1.png"), {}),
    ],
)
def test_folders_label_crops(crops, names, labels):
    table = crops(*names)
    assert dict(zip(table.header, table.cells, strict=True)) == {"image": list(names)} | labels
    assert table.problems() == []


def test_a_pattern_takes_the_place_of_the_folders(crops):
    assert crops("west/1.png", "east/1.png", pattern="*").crops().identities.tolist() == ["", ""]
    (scene,) = crops(pattern="{camera}/{scene}").scenes()
    assert (scene.name, [view.camera for view in scene.views]) == ("1", ["east", "west"])


def test_a_picture_that_cannot_be_read_is_named_and_not_skipped(crops, tmp_path):
    (tmp_path / "b.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(InputError, match=r"b\.HEIC: not a JPEG.*convert it"):
        crops("a.png").crops()


def test_frames_with_labels_that_cannot_be_read_are_no_crops(crops, tmp_path):
    (tmp_path / "a.xml").write_text("<annotation/>")
    with pytest.raises(InputError, match="XML labels are not read"):
        crops("a.png")


def test_a_pattern_adds_to_a_table_and_replaces_nothing(save):
    path = save("filename,camera,xmin,ymin,xmax,ymax\nimg/a.png,west,1,2,3,4")
    assert [scene.name for scene in open_table(path, pattern="{scene}").scenes()] == ["a"]
    with pytest.raises(InputError, match="has its own camera"):
        open_table(path, pattern="{camera}/{scene}")
