import json
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mmmcia.association.scores import solution_scores
from mmmcia.association.solver import Rig, fit_solver, solve_scene
from mmmcia.association.solver.learning import evenly_sampled
from mmmcia.association.solver.simulation import jitter, simulate, simulate_room
from mmmcia.datasets.readers.wildtrack import read_wildtrack
from mmmcia.utils.errors import InputError

STORED = Path(__file__).with_name("rig_v1.json")  # learned from frames(range(20))


def frames(seeds, **options):
    """Scenes of one rig, without their calibration."""
    for seed in seeds:
        scene, embeddings = simulate(seed, **{"views": 3, "objects": 8, "rig": 1, **options})
        yield replace(scene, views=tuple(replace(v, calibration=None) for v in scene.views)), embeddings


def score(scenes, rig, weights=None, name="F1"):
    return solution_scores(scenes, [solve_scene(s, None, weights, rig).object_ids for s in scenes])[name]


def new_scenes(**options):
    return [scene for scene, _ in frames(range(100, 106), **options)]


@pytest.mark.parametrize("shape", ["plane", "volume"])
def test_a_rig_from_labels_needs_no_appearance(shape):
    rig = Rig.from_labels(scene for scene, _ in frames(range(20), shape=shape))
    assert score(new_scenes(shape=shape), rig) > 98


def test_unlabelled_scenes_too_small_alone_add_up_to_a_rig():
    stream = (
        (replace(scene, views=tuple(replace(view, identities=None) for view in scene.views)), embeddings)
        for scene, embeddings in frames(range(25), objects=3, copies=2)
    )
    assert score(new_scenes(), Rig.from_unlabelled(stream)) > 98


def test_weights_fitted_without_the_rig_serve_it():
    weights = fit_solver(*zip(*frames(range(6), objects=15), strict=True))
    assert score(new_scenes(), Rig.load(STORED), weights) > 98


def test_a_long_stream_is_thinned_evenly_and_lets_go_of_images():
    scene, embeddings = next(frames([0]))
    images = weakref.WeakValueDictionary()

    def stream():
        for index in range(2000):
            images[index] = image = np.zeros((2, 2, 3))
            assert len(images) <= 2
            views = (replace(scene.views[0], image=image), *scene.views[1:])
            yield replace(scene, name=str(index), views=views), embeddings

    assert [int(kept.name) for kept, _ in evenly_sampled(stream(), (256, 10_000))] == list(range(0, 2000, 8))


def test_names_and_order_of_cameras_change_nothing():
    scenes = [scene for scene, _ in frames(range(5))]
    names = {"1": "z", "2": "y", "3": "x"}
    others = [
        replace(s, views=tuple(replace(v, camera=names[v.camera]) for v in s.views[::-1])) for s in scenes
    ]
    first, second = Rig.from_labels(scenes), Rig.from_labels(others)
    assert [names[name] for name in first.sizes] == list(second.sizes)
    assert np.array_equal(first.setup.cameras, second.setup.cameras)


def test_the_first_file_format_opens_and_is_written_back(tmp_path):
    rig = Rig.load(STORED)
    assert score(new_scenes(), rig) > 98
    rig.save(tmp_path / "rig.json")
    again, stored = Rig.load(tmp_path / "rig.json"), json.loads(STORED.read_text())
    assert again.setup.cameras.tolist() == [camera["matrix"] for camera in stored["cameras"].values()]
    assert (again.setup.mean.tolist(), again.setup.precision.tolist()) == (
        stored["mean"],
        stored["precision"],
    )
    assert again.setup.noise.tolist() == [stored["noise"]] * 3 and again.sizes == rig.sizes


@pytest.mark.parametrize("change", [{"camera": "new"}, {"size": (1280, 720)}], ids=str)
def test_an_unknown_view_is_matched_by_appearance(change):
    scene, embeddings = next(frames([100], copies=1, blur=0.3))
    moved = replace(scene.views[0], boxes=scene.views[0].boxes / 1.5, **change)
    scene = replace(scene, views=(moved, *scene.views[1:]))
    with pytest.warns(UserWarning, match="the rig does not know camera"):
        ids = solve_scene(scene, embeddings, geometry=Rig.load(STORED)).object_ids
    assert solution_scores([scene], [ids])["F1"] == 100


def test_a_camera_that_shares_nothing_is_left_out():
    scenes = [
        replace(
            s, views=(*s.views[:2], replace(s.views[2], identities=np.char.add("x", s.views[2].identities)))
        )
        for s, _ in frames(range(5))
    ]
    with pytest.warns(UserWarning, match="leaves out .*: 3"):
        assert set(Rig.from_labels(scenes).sizes) == {"1", "2"}


def test_unusable_scenes_are_refused():
    with pytest.raises(InputError, match="no scene"):
        Rig.from_labels([])
    with pytest.raises(InputError, match="no two cameras"):
        Rig.from_unlabelled(frames([0], views=1))
    with pytest.raises(InputError, match="no two cameras"):
        Rig.from_unlabelled(frames(range(5), shape="unrelated", copies=1))
    first, second = new_scenes()[:2]
    with pytest.raises(InputError, match="scene 101: camera 1 changes size"):
        Rig.from_labels([first, replace(second, views=(replace(second.views[0], size=(9, 9)),))])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3, "mean": None}, "rig format 3"),
        ({"mean": [1, 2]}, "mean"),
        ({"mean": ["nan", 0, 0, 0]}, "NaN"),
        ({"noise": [0, 1, 1]}, "must be positive"),
        ({"precision": [[1] * 4] * 4}, "positive definite"),
    ],
)
def test_a_bad_file_is_named(tmp_path, change, cause):
    (tmp_path / "bad.json").write_text(json.dumps(json.loads(STORED.read_text()) | change))
    with pytest.raises(InputError, match=f"bad.json.*{cause}"):
        Rig.load(tmp_path / "bad.json")


@pytest.mark.parametrize(("noise", "target"), [(0, 99), (0.05, 90)])
def test_wildtrack_meets_its_targets(shared, noise, target):
    scenes = [
        jitter(s, noise, seed) for seed, s in enumerate(read_wildtrack(shared("data/wildtrack-labels")))
    ]
    assert score(scenes[360:], Rig.from_labels(scenes[:320]), name="IPAA-100") >= target


def test_the_second_file_format_opens_and_is_written_back(tmp_path):
    stored = STORED.with_name("rig_v2.json")  # from the calibration of simulate_room(0, 40)
    rig, scenes = Rig.load(stored), [scene for scene, _ in simulate_room(0, 50)[40:]]
    assert score(scenes, rig) > 98
    assert np.median(solve_scene(scenes[0], None, geometry=rig).positions[:, 2]) == pytest.approx(
        0.86, abs=0.1
    )
    rig.save(tmp_path / "rig.json")
    assert json.loads((tmp_path / "rig.json").read_text()) == json.loads(stored.read_text())
