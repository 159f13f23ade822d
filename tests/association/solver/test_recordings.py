"""Real recordings, with default settings. Each floor is within three points of what was measured."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.rigs import measure, of_cameras
from mmmcia.apis.cameras import calibrate, check_cameras
from mmmcia.association.solver import Rig, solve_runs
from mmmcia.datasets.readers.sources import read_scenes


def assert_honest(figures):
    assert figures["ECE"] < 5 and (figures["Right if sure"] or 100) >= 95


@pytest.fixture(scope="module")
def terrace(shared):
    return read_scenes(shared("data/rigs/terrace/labels.csv"))


@pytest.mark.parametrize("file", [None, "calibration.json", "homographies.json"])
@pytest.mark.parametrize("pair", [("c0", "c1"), ("c1", "c2")], ids="+".join)
def test_two_cameras_on_the_terrace(shared, terrace, pair, file):
    scenes = calibrate(of_cameras(terrace, pair), file and shared(f"data/rigs/terrace/{file}"))
    figures = measure([(scene, None) for scene in scenes])
    assert figures["F1"] > max(99, (figures["Foot points"] or 0) - 0.2)
    assert_honest(figures)


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(("name", "floor"), [("cmc2", 94.5), ("cmc3", 91)])
def test_detections_in_a_crowded_room(shared, name, floor, calibrated):
    folder = shared("data/rigs/cmc")
    scenes = read_scenes(
        folder / f"{name}.csv", calibration=folder / "calibration.json" if calibrated else None
    )
    vectors = np.load(folder / f"{name}.npy")
    samples = [(scene, vectors[scene.rows]) for scene in scenes]
    figures = measure(samples)
    assert figures["F1"] > floor
    assert_honest(figures)
    assert measure(samples[::6], cameras="moving")["ECE"] < 8  # of 1,300 boxes


def test_a_labelled_rig_is_no_surer_than_its_labels_allow(shared):
    scenes = read_scenes(shared("data/rigs/court/labels.csv"))
    figures = measure([(scene, None) for scene in scenes[250:]], geometry=Rig.from_labels(scenes[:250]))
    assert figures["F1"] > 83
    assert_honest(figures)


def test_people_among_parked_cars(shared):
    scenes = read_scenes(shared("data/rigs/street/boxes.csv"))
    (run,) = solve_runs([(scene, None) for scene in scenes])
    for scene, solution in zip(scenes, run.solutions, strict=True):
        classes, ids = np.concatenate([view.classes for view in scene.views]), solution.object_ids
        assert len(set(zip(ids, classes, strict=True))) == len(set(ids))
        if scene.name in ("101", "125"):  # one person, in all six views
            assert len(set(ids[classes == "person"])) == 1


def test_swapped_names_on_the_terrace(shared, terrace):
    file, names = shared("data/rigs/terrace/calibration.json"), {"c0": "c2", "c2": "c0"}
    assert all(camera.agrees for camera in check_cameras(terrace[::4], file))
    swapped = [
        replace(s, views=tuple(replace(v, camera=names.get(v.camera, v.camera)) for v in s.views))
        for s in terrace[::4]
    ]
    assert [
        camera.camera for camera in check_cameras(swapped, file) if "swapped" in (camera.problem or "")
    ] == ["c0", "c2"]
