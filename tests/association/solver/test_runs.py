"""Many scenes: finding where cameras stay put, and pooling what those scenes share."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from rooms import boxes_alone, bumped, f1_of, numbered, uncalibrated, with_cameras, with_views

from mmmcia.association.solver import SolverConfig, estimated, solve_runs, solve_scene
from mmmcia.association.solver.confidence import calibration_error, grouped_rightly
from mmmcia.association.solver.simulation import simulate, simulate_room
from mmmcia.structures import Camera
from mmmcia.utils.errors import InputError


def solved(samples, **options):
    return list(solve_runs(samples, **options))


def spans(runs):
    return [(run.source, len(run.scenes)) for run in runs]


@pytest.mark.parametrize("form", [list, boxes_alone], ids=["a useless encoder", "no embeddings"])
def test_fixed_cameras_are_found_with_no_option(form):
    samples = form(uncalibrated(simulate_room(0)))
    runs = solved(samples)
    assert spans(runs) == [("learned", 60)] and f1_of(runs) > 98
    assert all(camera.agrees for camera in runs[0].health)
    assert (f1_of(solved(samples[:10], cameras="moving")) or 0) < 60


def test_each_run_of_fixed_cameras_gets_its_own_rig():
    runs = solved(
        numbered(uncalibrated([*simulate_room(1, 30), *simulate_room(2, 16), *simulate_room(3, 24)]))
    )
    assert spans(runs) == [("learned", 30), ("learned", 16), ("learned", 24)] and f1_of(runs) > 98


def test_cameras_that_move_a_little_in_every_scene_are_not_averaged():
    runs = solved(uncalibrated([simulate(seed, views=4) for seed in range(12)]))
    assert spans(runs) == [("alone", 12)] and f1_of(runs) > 99


def test_tables_are_pooled_while_their_cameras_stay():
    runs = solved(uncalibrated([simulate(seed, views=4, rig=seed // 4) for seed in range(8)]))
    assert spans(runs) == [("learned", 4)] * 2 and f1_of(runs) > 99


def test_scenes_that_show_their_own_cameras_are_registered_once_each(monkeypatch):
    samples = uncalibrated([simulate(seed, views=4, rig=seed // 2) for seed in range(6)])
    expected, calls, original = [solve_scene(*sample) for sample in samples], [], estimated.register_views
    monkeypatch.setattr(estimated, "register_views", lambda *given: calls.append(1) or original(*given))
    (run,) = solved(samples)
    assert run.source == "alone" and len(calls) == len(samples)
    assert [s.object_ids.tolist() for s in run.solutions] == [s.object_ids.tolist() for s in expected]


@pytest.mark.parametrize("cameras", ["auto", "fixed"])
def test_one_object_at_a_time_is_matched(cameras):
    assert f1_of(solved(uncalibrated(simulate_room(0, views=2, people=1)), cameras=cameras)) == 100


def test_a_crowd_gives_a_rig():
    assert f1_of(solved(uncalibrated(simulate_room(0, 40, people=14, side=5, missed=0.2)))) > 96


def test_parked_cars_do_not_take_over_the_rig():
    samples = uncalibrated(simulate_room(0, 30, people=1, parked=4, side=9))
    (run,) = solved(samples)
    for scene, solution in zip(run.scenes, run.solutions, strict=True):
        classes = np.concatenate([view.classes for view in scene.views])
        assert len(set(solution.object_ids[classes == "person"])) <= 1
    assert f1_of([run]) > 95


def test_classes_keep_boxes_apart_unless_they_are_unreliable():
    ((scene, _),) = simulate_room(0, 1, views=3, people=1, missed=0)

    def ids(classes, **options):
        views = (
            replace(view, classes=np.array([name])) for view, name in zip(scene.views, classes, strict=True)
        )
        found = solve_scene(
            replace(scene, views=tuple(views)), None, config=SolverConfig(**options)
        ).object_ids
        return (found == found[0]).tolist()

    assert ids(["person", "person", "car"]) == [True, True, False]
    assert ids(["person", "", "person"]) == [True] * 3 and not ids(["person", "", "car"])[2]
    assert ids(["person", "person", "car"], match_classes=False) == [True] * 3


def test_a_data_sets_own_class_labels_are_not_read():
    scene, embeddings = simulate(0, views=3)
    wrong = [
        replace(v, classes=np.full(len(v), v.camera), subclasses=np.full(len(v), "a")) for v in scene.views
    ]
    labelled = solve_scene(replace(scene, views=tuple(wrong)), embeddings)
    assert np.array_equal(labelled.object_ids, solve_scene(scene, embeddings).object_ids)


def test_views_that_share_nothing_are_not_paired():
    samples = uncalibrated([simulate(seed, views=2, objects=0, false=3) for seed in range(30)])
    (run,) = solved(samples)
    assert all(len(set(solution.object_ids)) == len(solution.object_ids) for solution in run.solutions)
    alone = [solve_scene(*sample) for sample in samples]
    assert max(solution.confidence.max() for solution in alone) < 0.9
    shared = uncalibrated([simulate(seed, views=2, objects=3, copies=1) for seed in range(30)])
    assert f1_of(solved(shared)) > 95


@pytest.mark.parametrize("views", [2, 4])
def test_more_knowledge_is_no_worse(views):
    samples = simulate_room(4, views=views, people=8, noise=0.04, missed=0.1)
    flat = with_cameras(samples, lambda camera: Camera.from_homography(camera.homography))
    learned = f1_of(solved(uncalibrated(samples)))
    assert learned > 90
    for given in (samples, flat, boxes_alone(samples)):
        runs = solved(given)
        assert spans(runs) == [("calibration", 60)] and f1_of(runs) > learned - 0.5


def test_a_wide_lens_is_learned():
    def bent(view):
        corners = (view.boxes.reshape(-1, 2, 2) - (960, 540)) / 700
        middles = corners.mean(axis=1, keepdims=True)
        radii = np.hypot(corners, middles[:, :, ::-1])  # of each edge's middle
        return replace(view, boxes=(corners * np.arctan(radii) / radii * 900 + (960, 540)).reshape(-1, 4))

    samples = boxes_alone(with_views(uncalibrated(simulate_room(0, 100, people=8, side=5, noise=0.01)), bent))
    (stiff,), (run,) = solved(samples, config=SolverConfig(warped_sightings=np.inf)), solved(samples)
    assert f1_of([run]) > 99
    assert all(
        own.agreement > other.agreement + 0.3 for own, other in zip(run.health, stiff.health, strict=True)
    )


def test_confidence_is_honest_in_a_noisy_crowd():
    (run,) = solved(simulate_room(5, 80, people=12, side=5, noise=0.08, missed=0.3))
    stated = np.concatenate([solution.confidence for solution in run.solutions])
    right = np.concatenate(
        [grouped_rightly(s.object_ids, x.codes()) for x, s in zip(run.scenes, run.solutions, strict=True)]
    )
    assert 0.7 < right.mean() < 0.97 and calibration_error(stated, right) < 0.08
    assert right[stated > 0.95].mean() > 0.95 and right[stated < 0.7].mean() < right.mean() - 0.1


def test_a_crowd_alone_under_a_useless_encoder_is_doubted():
    solutions = [
        solve_scene(*sample) for sample in uncalibrated(simulate_room(0, 12, people=12, side=5, missed=0.2))
    ]
    assert np.mean([solution.confidence.mean() for solution in solutions]) < 0.5


def test_a_stream_is_solved_window_by_window_on_one_map():
    samples, read = boxes_alone(uncalibrated(simulate_room(0, 90))), []

    def stream():
        for sample in samples:
            read.append(sample)
            yield sample

    runs = solve_runs(stream(), config=SolverConfig(stream_scenes=40))
    first = next(runs)
    assert len(read) == 40 and f1_of([first, *runs]) > 98
    read.clear()
    assert len(list(islice(solve_runs(stream(), cameras="moving"), 2))) == len(read) == 2


def test_a_camera_that_moves_with_no_geometry_given_is_named():
    runs = solved(bumped(uncalibrated(simulate_room(0, 80)), "2", 50))
    assert spans(runs) == [("learned", 50), ("learned", 30)] and f1_of(runs) > 98
    assert [c.problem for run in runs for c in run.health if c.problem] == [
        "camera 2: it moved at scene 50, and was learned again"
    ]


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("options", [{"people": 0}, {"views": 1}, {"missed": 0.9}, {"scenes": 2}], ids=str)
def test_recordings_with_little_in_them_have_answers(options, calibrated):
    samples = simulate_room(0, **{"scenes": 12} | options)
    runs = solved(samples if calibrated else uncalibrated(samples))
    assert [len(s.object_ids) for run in runs for s in run.solutions] == [len(scene) for scene, _ in samples]
    assert not any(camera.problem for run in runs for camera in run.health)


def test_an_unknown_choice_of_cameras_lists_the_choices():
    with pytest.raises(InputError, match="'auto', 'fixed' or 'moving', not 'still'"):
        solve_runs([], cameras="still")


def test_a_camera_that_shows_in_one_scene_of_many_keeps_its_calibration():
    samples = boxes_alone(simulate_room(0, 40, views=3))
    samples = [(s if s.name == "7" else replace(s, views=s.views[:2]), None) for s, _ in samples]
    (run,) = solved(samples, config=SolverConfig(fitted=(10, 1000)))
    assert not run.solutions[7].without_geometry and run.health[2].matched > 0.7
