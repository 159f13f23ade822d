"""Where objects stand: in the calibration's frame, and on a learned rig's map."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rooms import boxes_alone, uncalibrated, with_cameras
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.transform import Rotation

from mmmcia.association.scores import solution_scores
from mmmcia.association.solver import Rig, solve_runs, solve_scene
from mmmcia.association.solver.simulation import simulate_room
from mmmcia.datasets.readers.sources import read_scenes
from mmmcia.structures import Camera

HERE = Path(__file__).parent


def places(samples, kind="map_positions", **options):
    """Each box's object's position."""
    runs = solve_runs(samples, **options)
    return np.concatenate([getattr(s, kind)[s.object_ids] for run in runs for s in run.solutions])


@pytest.fixture(scope="module")
def room():
    return boxes_alone(simulate_room(0, 40, missed=0.4, noise=0.01))


def test_two_people_in_a_small_room_are_not_swapped():
    (scene,) = read_scenes(HERE / "small_room.csv", calibration=HERE / "small_room.json")
    for embeddings in (None, np.zeros((len(scene), 4))):
        solution = solve_scene(scene, embeddings)
        assert solution_scores([scene], [solution.object_ids])["F1"] == 100
        found = solution.positions[solution.object_ids[[0, 2]]]
        np.testing.assert_allclose(found, [[0.36, -1.88, 0.85], [1.40, -1.35, 0.85]], atol=0.1)


def test_exact_boxes_in_small_rooms_are_grouped_rightly():
    scenes = [simulate_room(seed, 1, side=4, noise=0, missed=0)[0][0] for seed in range(40)]
    assert solution_scores(scenes, [solve_scene(scene, None).object_ids for scene in scenes])["F1"] == 100


def test_a_weak_encoder_never_costs_a_right_calibration_its_positions():
    for sample in simulate_room(0, 40, views=2, people=3, missed=0.2):
        solution = solve_scene(*sample)
        assert not solution.without_geometry and np.isfinite(solution.positions).all()


def test_every_object_has_a_position_also_one_seen_once(room):
    centres, ground = places(room, "positions"), places(room)
    once = np.concatenate([np.bincount(scene.codes())[scene.codes()] == 1 for scene, _ in room])
    assert once.sum() > 10 and np.abs(centres[:, 2] - 0.86).max() < 0.2
    np.testing.assert_allclose(centres[:, :2], ground, atol=1e-9)
    ((scene, _),) = simulate_room(0, 1, people=1, missed=0)
    lone = solve_scene(replace(scene, views=scene.views[:1]), None).positions
    np.testing.assert_allclose(lone, solve_scene(scene, None).positions, atol=0.4)


def test_homographies_give_the_same_ground(room):
    flat = with_cameras(room, lambda camera: Camera.from_homography(-3 * camera.homography))
    assert np.median(np.linalg.norm(places(flat) - places(room), axis=1)) < 0.25  # feet are near edges
    np.testing.assert_array_equal(places(flat, "positions"), np.pad(places(flat), ((0, 0), (0, 1))))


def test_the_ground_is_learned_in_any_world_frame(room):
    turn, shift = Rotation.from_rotvec([-np.pi / 2, 0, 0]).as_matrix(), np.array([500, 300, -40])

    def moved(camera):
        rotation = camera.rotation @ turn.T
        return Camera(camera.intrinsic, rotation, 100 * camera.translation - rotation @ shift)

    other = with_cameras(room, moved)
    errors = places(other, "positions") - (100 * places(room, "positions") @ turn.T + shift)
    assert np.quantile(np.linalg.norm(errors, axis=1), 0.98) < 25
    assert Rig.from_calibration(other).object_size == pytest.approx(172, rel=0.15)


@pytest.mark.parametrize("views", [2, 4])
def test_a_learned_map_is_the_floor_seen_from_above_in_heights(views):
    samples = boxes_alone(simulate_room(1, 60, views))
    learned, world = places(uncalibrated(samples)), places(samples)
    learned, world = learned - learned.mean(axis=0), world - world.mean(axis=0)
    turn, _ = orthogonal_procrustes(learned, world)
    assert np.linalg.det(turn) > 0 and np.median(np.linalg.norm(1.72 * learned @ turn - world, axis=1)) < 0.3


def test_a_rig_keeps_the_map_that_it_is_given(room, tmp_path):
    scenes = [scene for scene, _ in room]
    given = {view.camera: view.calibration.homography for view in scenes[0].views}
    Rig.from_labels(scenes, homographies=given).save(tmp_path / "rig.json")
    rig, view = Rig.load(tmp_path / "rig.json"), max(scenes[0].views, key=len)
    assert all(np.array_equal(rig.homographies[name], matrix) for name, matrix in given.items())
    np.testing.assert_allclose(rig.ground_points(view), Rig.from_calibration(room).ground_points(view))
    assert np.isnan(rig.ground_points(replace(view, camera="new"))).all()


def test_a_calibrated_rig_survives_its_file(room, tmp_path):
    rig = Rig.from_calibration(
        with_cameras(room, lambda c: replace(c, distortion=np.array([-0.02, 0, 0, 0])))
    )
    rig.save(tmp_path / "rig.json")
    before, after = (
        solve_scene(room[0][0], None, geometry=x) for x in (rig, Rig.load(tmp_path / "rig.json"))
    )
    for name in ("object_ids", "confidence", "positions", "map_positions"):
        np.testing.assert_array_equal(getattr(before, name), getattr(after, name))
