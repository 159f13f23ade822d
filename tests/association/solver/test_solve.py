from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mmmcia.association.scores import solution_scores
from mmmcia.association.solver import CalibratedGeometry, EstimatedGeometry, NoGeometry, solve_scene
from mmmcia.association.solver.simulation import simulate
from mmmcia.structures import Camera, Scene, View
from mmmcia.utils.errors import InputError

SOURCES = pytest.mark.parametrize("geometry", [EstimatedGeometry(), CalibratedGeometry()], ids=type)


def f1(samples, geometry):
    ids = [solve_scene(*sample, geometry=geometry).object_ids for sample in samples]
    return solution_scores([scene for scene, _ in samples], ids)["F1"]


def with_cameras(scene, change):
    return replace(scene, views=tuple(replace(v, calibration=change(v.calibration)) for v in scene.views))


@SOURCES
@pytest.mark.parametrize(
    "options", [{}, {"views": 2}, {"shape": "line", "objects": 10, "copies": 2}, {"shape": "volume"}], ids=str
)
def test_geometry_tells_identical_copies_apart(geometry, options):
    samples = [simulate(seed, **options) for seed in range(3)]
    assert f1(samples, NoGeometry()) < 65
    assert f1(samples, geometry) > 97


@SOURCES
@pytest.mark.parametrize(
    "options",
    [
        {"views": 2},
        {"objects": 3},
        {"objects": 4, "views": 2},
        {"shape": "line", "objects": 8},
        {"shape": "volume", "objects": 10},
        {"shape": "unrelated"},
        {"shape": "unrelated", "objects": 6, "views": 2},
    ],
    ids=str,
)
def test_geometry_is_no_worse_than_appearance_that_suffices(geometry, options):
    samples = [simulate(seed, **{"views": 4, "copies": 1, **options}) for seed in range(4)]
    assert f1(samples, geometry) >= f1(samples, NoGeometry())


@SOURCES
def test_views_without_overlap_are_no_worse_for_geometry(geometry):
    (first, near), (second, far) = simulate(0, views=3, copies=1), simulate(1, views=3, copies=1)
    second = with_cameras(second, lambda c: replace(c, translation=c.translation - 5 * c.rotation[:, 0]))
    others = (
        replace(v, camera=f"b{v.camera}", identities=np.char.add("b", v.identities)) for v in second.views
    )
    samples = [(Scene("two rooms", (*first.views, *others)), np.vstack([near, far]))]
    assert f1(samples, geometry) >= f1(samples, NoGeometry())


def test_one_wrongly_calibrated_camera_is_matched_by_appearance():
    scene, embeddings = simulate(0, views=5, copies=1)
    wrong = replace(scene.views[0], calibration=scene.views[2].calibration)
    assert f1([(replace(scene, views=(wrong, *scene.views[1:])), embeddings)], None) == 100


@SOURCES
def test_false_detections_stand_alone(geometry):
    scene, embeddings = simulate(0, false=2)
    ids = solve_scene(scene, embeddings, geometry=geometry).object_ids
    false = np.char.startswith(np.concatenate([view.identities for view in scene.views]), "false")
    assert false.sum() > 10
    alone = np.bincount(ids)[ids] == 1
    assert alone[false].mean() > 0.8  # two of one size can lie on crossing rays by chance
    assert not alone[~false].any()


@SOURCES
@settings(max_examples=15)
@given(
    seed=st.integers(0, 999), views=st.integers(1, 4), objects=st.integers(0, 12), missed=st.floats(0, 0.7)
)
def test_order_names_and_labels_change_nothing(geometry, seed, views, objects, missed):
    scene, embeddings = simulate(seed, views, objects, blur=1.2, missed=missed)
    random = np.random.default_rng(seed)
    shuffled, order = [], []
    for place in random.permutation(views):
        view, within = scene.views[place], random.permutation(len(scene.views[place]))
        shuffled.append(replace(view.select(within), camera=str(random.random()), identities=None))
        order += (scene.offsets[place] + within).tolist()
    first = solve_scene(scene, embeddings, geometry=geometry)
    second = solve_scene(Scene("other", tuple(shuffled)), embeddings[order], geometry=geometry)
    assert np.array_equal(first.object_ids[order], second.object_ids)
    assert np.array_equal(first.confidence[order], second.confidence)
    assert len(set(zip(first.object_ids, scene.view_of_box, strict=True))) == len(scene)
    assert set(first.object_ids) == set(range(len(set(first.object_ids))))
    assert ((first.confidence >= 0) & (first.confidence <= 1)).all()


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_default_weights_suit_any_scale_of_embeddings(scale):
    scene, embeddings = simulate(0, views=4)
    assert f1([(scene, (embeddings + 100) * scale)], EstimatedGeometry()) == 100


@pytest.mark.parametrize("kind", ["none", "constant", "random"])
def test_calibration_needs_no_appearance(kind):
    scene, embeddings = simulate(0, views=5)
    useless = {"constant": embeddings * 0, "random": np.random.default_rng(0).normal(size=embeddings.shape)}
    assert f1([(scene, useless.get(kind))], None) == 100


def test_with_nothing_to_go_by_boxes_stay_apart():
    scene, _ = simulate(0, views=4)
    solution = solve_scene(with_cameras(scene, lambda _: None), None)
    assert len(set(solution.object_ids)) == len(scene)
    assert solution.positions is None
    assert solution.confidence.max() < 0.2


def exact_scene(points, distortion=None):
    import cv2

    views = []
    for view in simulate(0, views=4)[0].views:
        camera = replace(view.calibration, distortion=distortion)
        turn = Rotation.from_matrix(camera.rotation).as_rotvec()
        centres = cv2.projectPoints(points, turn, camera.translation, camera.intrinsic, distortion)[0][:, 0]
        halves = 40 / (points @ camera.rotation[2] + camera.translation[2])[:, None]
        views.append(View(view.camera, np.hstack([centres - halves, centres + halves]), calibration=camera))
    return Scene("exact", tuple(views))


@pytest.mark.parametrize("distortion", [None, np.array([-0.3, 0.1, 0, 0])])
@pytest.mark.parametrize("backwards", [False, True])
def test_positions_are_in_the_users_world_frame(distortion, backwards):
    points = np.random.default_rng(0).uniform(-0.3, 0.3, (8, 3))
    turn, shift, unit = Rotation.from_rotvec([1, 2, 3]).as_matrix(), np.array([5e5, -3e6, 40]), 100
    sign = -1 if backwards else 1  # visible points then have negative depth

    def moved(camera):
        rotation = camera.rotation @ turn.T
        translation = unit * camera.translation - rotation @ shift
        return Camera(camera.intrinsic, sign * rotation, sign * translation, camera.distortion)

    solution = solve_scene(with_cameras(exact_scene(points, distortion), moved), None)
    expected = np.tile(unit * points @ turn.T + shift, (4, 1))
    np.testing.assert_allclose(solution.positions[solution.object_ids], expected, atol=0.01, rtol=0)


def test_an_object_far_above_the_others_is_found():
    points = np.random.default_rng(0).uniform(-0.3, 0.3, (20, 3)) * (1, 1, 0.02)
    points[0, 2] = 0.15
    assert (solve_scene(exact_scene(points), None).object_ids.reshape(4, -1).std(axis=0) == 0).all()


def test_a_box_cut_by_the_border_does_not_drag_its_object():
    points = np.random.default_rng(0).uniform(-0.2, 0.2, (8, 3))
    scene = exact_scene(points)
    boxes = scene.views[0].boxes
    last = boxes[:, 2].argmax()
    boxes[:, 2] = np.minimum(boxes[:, 2], edge := round(boxes[last, 2] - 10))
    errors = []
    for size in (None, (edge + 1, 1080)):
        solution = solve_scene(
            replace(scene, views=(replace(scene.views[0], size=size), *scene.views[1:])), None
        )
        errors.append(np.linalg.norm(solution.positions[solution.object_ids[last]] - points[last]))
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize("tilt", [0, 1], ids=["on z = 0", "on another plane"])
def test_an_object_seen_once_has_a_position(tilt):
    scene, _ = simulate(0, views=4, missed=0)
    turn = Rotation.from_rotvec([tilt, 0, 0]).as_matrix()
    scene = with_cameras(scene, lambda camera: replace(camera, rotation=camera.rotation @ turn.T))
    whole = solve_scene(scene, None)
    others = (view.select(view.identities != "0") for view in scene.views[1:])
    solution = solve_scene(replace(scene, views=(scene.views[0], *others)), None)
    assert np.count_nonzero(solution.object_ids == solution.object_ids[0]) == 1
    for name in ("positions", "map_positions"):
        once, always = (getattr(s, name)[s.object_ids[0]] for s in (solution, whole))
        assert np.linalg.norm(once - always) < 0.05  # the balls are 0.07 wide


@SOURCES
def test_empty_views_change_nothing(geometry):
    scene, embeddings = simulate(0, views=3)
    empty = replace(scene.views[0].select(np.arange(0)), camera="empty")
    padded = solve_scene(replace(scene, views=(empty, *scene.views)), embeddings, geometry=geometry)
    assert np.array_equal(padded.object_ids, solve_scene(scene, embeddings, geometry=geometry).object_ids)


@SOURCES
@pytest.mark.parametrize(("views", "objects"), [(0, 0), (3, 0), (1, 5)])
def test_scenes_with_nothing_to_match(geometry, views, objects):
    scene, embeddings = simulate(0, views, objects, missed=0)
    solution = solve_scene(scene, embeddings, geometry=geometry)
    assert sorted(solution.object_ids) == list(range(len(scene)))
    assert solution.confidence.tolist() == [1] * len(scene)


@SOURCES
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fault", ["one place", "one camera centre", "one row of pixels"])
def test_degenerate_boxes_and_cameras_leave_appearance_in_charge(geometry, fault):
    scene, embeddings = simulate(0, views=3, objects=8, copies=1, blur=0.1, missed=0)
    first = scene.views[0]
    changes = {
        "one place": {"boxes": np.tile(first.boxes[0], (8, 1))},
        "one camera centre": {"boxes": first.boxes, "calibration": first.calibration},
        "one row of pixels": {"boxes": first.boxes * (1, 0, 1, 0)},
    }
    scene = replace(scene, views=tuple(replace(view, **changes[fault]) for view in scene.views))
    assert f1([(scene, embeddings)], geometry) == 100


def test_bad_input_is_named():
    scene, embeddings = simulate(0, views=2, objects=4, missed=0)
    with pytest.raises(InputError, match=r"scene 0: 8 boxes, but embeddings of shape \(7, 32\)"):
        solve_scene(scene, embeddings[1:])
    embeddings[5, 0] = np.nan
    with pytest.raises(InputError, match="box 6: the embedding holds NaN"):
        solve_scene(scene, embeddings)
    scene.views[1].boxes[2, 2] = -5
    with pytest.raises(InputError, match="camera 2, box 3: the box is inverted"):
        solve_scene(scene, None)
