"""Cameras that are not where their calibration or their rig has them."""

from dataclasses import replace

import numpy as np
import pytest
from rooms import boxes_alone, bumped, f1_of, turned, uncalibrated, with_cameras, with_views

from mmmcia.association.solver import Rig, solve_runs
from mmmcia.association.solver.simulation import simulate_room
from mmmcia.structures import Camera

FLIP = np.diag([1.0, -1, -1])


@pytest.fixture(scope="module")
def room():
    return boxes_alone(simulate_room(0, 40))


def problems(runs):
    return {camera.camera: camera.problem for run in runs for camera in run.health if camera.problem}


def swapped(samples, first, second):
    names = {first: second, second: first}
    cameras = {view.camera: view.calibration for view in samples[0][0].views}
    return with_views(
        samples, lambda v: replace(v, camera=(new := names.get(v.camera, v.camera)), calibration=cameras[new])
    )


@pytest.mark.parametrize("seed", range(4))
def test_sound_calibration_raises_no_alarm(seed):
    runs = list(solve_runs(simulate_room(seed, 30, 2 + seed, 3 + 3 * seed, noise=0.04, missed=0.3)))
    assert len(runs) == 1 and not problems(runs)


@pytest.mark.parametrize(
    ("change", "names", "cause"),
    [
        (turned, "2", "it was moved"),
        (lambda c: replace(c, rotation=c.rotation.T, translation=c.centre), "1234", "camera-to-world"),
        (lambda c: replace(c, rotation=FLIP @ c.rotation, translation=FLIP @ c.translation), "3", "OpenGL"),
        (lambda c: replace(c, intrinsic=np.diag([2, 2, 1]) @ c.intrinsic), "1234", "2 times the size"),
        (lambda c: Camera.from_homography(np.linalg.inv(c.homography)), "1234", "takes the ground to pixels"),
    ],
)
def test_the_wrong_camera_is_named_with_its_mistake(room, change, names, cause):
    runs = list(solve_runs(with_cameras(room, change, names)))
    assert runs[0].contradicted and set(problems(runs)) == set(names)
    assert all(
        cause in problem and problem.startswith(f"camera {name}:") for name, problem in problems(runs).items()
    )


def test_swapped_names_are_named(room):
    runs = list(solve_runs(swapped(room, "1", "3")))
    assert runs[0].contradicted and problems(runs) == {
        n: f"camera {n}: the names 1 and 3 are swapped" for n in "13"
    }


def test_a_rig_with_swapped_names_is_named_and_mended(room):
    rig = Rig.from_labels(scene for scene, _ in room)
    runs = list(solve_runs(uncalibrated(swapped(room, "1", "2")), geometry=rig))
    assert set(problems(runs)) == {"1", "2"} and f1_of(runs) > 98


def test_a_camera_that_goes_bad_in_mid_run_is_named_with_the_scene(room):
    (sound,), (before, after) = solve_runs(room), solve_runs(bumped(room, "4", 25))
    assert not (before.contradicted or after.contradicted or problems([before]))
    assert list(problems([after])) == ["4"] and "from scene 25 to 39" in problems([after])["4"]
    assert f1_of([after]) > 98
    for own, other in zip(after.solutions, sound.solutions[25:], strict=True):
        errors = np.linalg.norm(own.positions[own.object_ids] - other.positions[other.object_ids], axis=1)
        assert np.median(errors) < 0.1


def test_a_camera_that_turns_to_another_place_is_doubted(room):
    elsewhere = simulate_room(9, 40)
    samples = [
        (
            replace(
                scene,
                views=(
                    *scene.views[:3],
                    replace(scene.views[3], boxes=other.views[0].boxes, identities=None),
                ),
            ),
            None,
        )
        for (scene, _), (other, _) in zip(room, elsewhere, strict=True)
    ]
    (run,) = solve_runs(samples)
    assert not run.contradicted and "agrees with no other camera" in problems([run])["4"]
    assert all(
        scene.split(s.confidence)[3].max(initial=0) <= 0.7
        for scene, s in zip(run.scenes, run.solutions, strict=True)
    )
