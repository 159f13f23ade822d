import itertools
import json

import numpy as np
import pytest

from mmmcia.association.epipolar import epipolar_distances, view_angles
from mmmcia.datasets.generated import generate_crops, generate_scenes, scenes
from mmmcia.datasets.generated.arrangement import DIFFICULTIES, choose_products
from mmmcia.datasets.generated.products import catalogue
from mmmcia.datasets.generated.rig import intrinsics, set_up
from mmmcia.datasets.generated.seeds import stream
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import image_size

SIZE = (320, 180)


def read(root, split):
    return read_messytable(root / "labels" / f"{split}.json")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    generate_scenes(folder, train=12, val=3, test=6, size=SIZE)
    return folder


@pytest.fixture(scope="module")
def every_scene(root):
    return [scene for split in ("train", "val", "test") for scene in read(root, split)]


def test_the_reader_finds_nine_calibrated_views_with_their_images(root, every_scene):
    assert len({scene.name for scene in every_scene}) == 21
    for scene in every_scene:
        assert [view.camera for view in scene.views] == list("123456789")
        assert scene.calibrated
        for view in scene.views:
            assert image_size(view.image) == view.size == SIZE
            assert (view.boxes >= 0).all() and (view.boxes[:, 2:] < SIZE).all()
    levels = [[scene.name for scene in read(root, f"test_{level}")] for level in DIFFICULTIES]
    assert [len(names) for names in levels] == [2, 2, 2]
    assert sorted(itertools.chain(*levels)) == [scene.name for scene in read(root, "test")]


def test_boxes_are_where_the_written_calibration_projects_the_objects(root):
    _, stage = scenes.compose(stream(0, "scene", "val", 0), catalogue(0, tile=8), "easy", SIZE)
    exact = total = 0
    for view in read(root, "val")[0].views:
        points = (
            stage.faces.corners @ view.calibration.projection[:, :3].T + view.calibration.projection[:, 3]
        )
        pixels = points[..., :2] / points[..., 2:]
        outlines = [pixels[stage.owners == owner].reshape(-1, 2) for owner in np.unique(stage.owners)]
        whole = np.array([[*outline.min(axis=0), *outline.max(axis=0)] for outline in outlines])
        insets = (view.boxes[:, None] - whole) * (1, 1, -1, -1)
        assert (insets > -1.5).all(axis=2).any(axis=1).all()
        exact += (np.abs(insets) < 1.5).all(axis=2).any(axis=1).sum()
        total += len(view)
    assert 0.4 < exact / total < 0.95  # the others are partly hidden or cut by the frame


def test_ids_follow_geometry_but_neither_order_nor_size_of_ids_tells_anything(every_scene):
    true, false, places, numbers = [], [], [], []
    for scene in every_scene:
        for first, second in itertools.combinations(scene.views, 2):
            same = first.identities[:, None] == second.identities
            distances = epipolar_distances(Scene(scene.name, (first, second)))[: len(first), len(first) :]
            true.extend(distances[same])
            false.extend(distances[~same])
            places.extend((np.argwhere(same) + 0.5) / same.shape)
        for view in scene.views:
            ranks = view.identities.astype(int).argsort().argsort()
            numbers.extend((np.column_stack([ranks, np.arange(len(view))]) + 0.5) / len(view))
    assert np.median(true) < np.median(false) / 10
    assert abs(np.corrcoef(np.transpose(places))[0, 1]) < 0.05
    assert abs(np.corrcoef(np.transpose(numbers))[0, 1]) < 0.05


def test_views_hold_about_24_boxes_and_miss_some_objects(every_scene):
    assert 21 < np.mean([len(view) for scene in every_scene for view in scene.views]) < 27
    seen = [len(view) / len(set(scene.codes())) for scene in every_scene for view in scene.views]
    assert 0.7 < np.mean(seen) < 0.92


def test_harder_scenes_have_more_objects_and_more_copies():
    rng, products = np.random.default_rng(0), catalogue(0, tile=4)
    draws = [[choose_products(rng, products, level) for _ in range(60)] for level in DIFFICULTIES.values()]
    counts = np.array([[len(chosen) for chosen in level] for level in draws])
    copies = 1 - np.array([[len(set(chosen)) for chosen in level] for level in draws]) / counts
    assert 6 <= counts.min() < 12 and 60 < counts.max() <= 73
    assert (np.diff(counts.mean(axis=1)) > 5).all()
    assert (np.diff(copies.mean(axis=1)) > 0.1).all()


def test_ten_scenes_share_a_set_up_and_splits_share_none(every_scene):
    poses = [tuple(scene.views[3].calibration.centre) for scene in every_scene]
    assert [len(list(group)) for _, group in itertools.groupby(poses)] == [10, 2, 3, 6]
    assert len(set(poses)) == 4


def test_cameras_keep_a_rough_place_and_views_differ_by_up_to_150_degrees():
    rng, lenses = np.random.default_rng(0), intrinsics(0, SIZE)
    rigs = [[station.camera for station in set_up(rng, lenses)] for _ in range(40)]
    angles = [view_angles(pair)[0, 1] for rig in rigs for pair in itertools.combinations(rig, 2)]
    assert np.histogram(angles, np.arange(0, 151, 15))[0].all() and max(angles) < 155
    assert all(rig[0].rotation[2, 2] < -0.95 for rig in rigs)
    assert 40 < max(view_angles([a[4], b[4]])[0, 1] for a, b in itertools.combinations(rigs, 2)) < 90


def test_a_scene_depends_on_its_seed_split_and_index_alone(root, tmp_path):
    generate_scenes(tmp_path, train=1, val=0, test=2, size=SIZE)
    images = {path.name: path.read_bytes() for path in (tmp_path / "images").iterdir()}
    assert len(images) == 27
    assert all((root / "images" / name).read_bytes() == content for name, content in images.items())
    few, many = (
        json.loads((folder / "labels/test.json").read_text())["scenes"] for folder in (tmp_path, root)
    )
    assert list(few.items()) == list(many.items())[:2]
    generate_scenes(tmp_path, train=1, val=0, test=0, seed=1, size=SIZE)
    image = read(tmp_path, "train")[0].views[0].image
    assert image.read_bytes() != images[image.name]


def test_a_broken_run_leaves_no_labels_for_other_images(tmp_path, monkeypatch):
    generate_scenes(tmp_path, train=1, val=0, test=0, size=SIZE)

    def full_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr(scenes, "write_image", full_disk)
    with pytest.raises(OSError, match="no space"):
        generate_scenes(tmp_path, train=1, val=0, test=0, seed=1, size=SIZE)
    assert not list((tmp_path / "labels").iterdir())


def test_real_labels_are_not_overwritten(tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/val.json").write_text("real")
    generate_crops(tmp_path, train=0, test=0)
    with pytest.raises(InputError, match=r"val\.json: exists and was not generated"):
        generate_scenes(tmp_path, train=1, val=1, test=1)
    assert (tmp_path / "labels/val.json").read_text() == "real"


@pytest.mark.parametrize("wrong", [{"train": -1}, {"seed": -1}, {"size": (0, 540)}])
def test_impossible_requests_are_refused(tmp_path, wrong):
    with pytest.raises(InputError, match="must be"):
        generate_scenes(tmp_path, **{"train": 1, "val": 1, "test": 1, **wrong})
