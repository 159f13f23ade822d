"""Whole generated recordings, with no calibration unless a test gives one."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from walkers import appearance_of, idf1, observations, observe

from mmmcia.datasets.generated.walkers import Yard
from mmmcia.tracking import consensus, offline
from mmmcia.tracking.cameras import KnownCamera
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.gaps import fill_gaps
from mmmcia.tracking.ground import foot_points
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.offline import track_recording
from mmmcia.tracking.screening import ScoreScale, screen

pytestmark = pytest.mark.filterwarnings("error")


def track(seen, known=()):
    return track_recording(seen, dict(known), TrackerConfig())


def calibration(yard):
    matrices = (np.linalg.inv(camera.projection[:, [0, 1, 3]]) for camera in yard.rig().values())
    return dict(enumerate(map(KnownCamera, matrices)))


def walking(times, x=50.0, speed=30.0):
    return np.array([[x, 100, x + 30, 190]]) + speed * np.asarray(times)[:, None] * (1, 0, 1, 0)


@pytest.mark.parametrize(
    ("yard", "late", "every"),
    [
        (Yard(8, 3, seed=31), {}, {}),
        (Yard(5, 2, frame_rate=25, seed=32), {1: 7.32}, {}),
        (Yard(6, 3, frame_rate=30, seed=33), {1: 1.1, 2: 9.5}, {0: 3, 1: 5, 2: 6}),
        (Yard(6, 3, elevation=(55, 88), seed=34), {0: 2}, {}),
        (Yard(25, 4, (1920, 1080), radius=9, frame_rate=4, turnover=30, seed=35), {3: 4}, {}),
        (Yard(1, 2, seed=36), {}, {}),
    ],
    ids=["plain", "late", "three rates", "overhead", "crowd", "one object"],
)
def test_motion_alone_gives_ids_and_offsets(yard, late, every):
    seen, identities = observe(yard, 30, late, every)
    found = track(seen)
    assert idf1(identities, found.tracks) > 97
    assert not found.cameras.ground.any()
    offsets = np.array([late.get(camera, 0) for camera in range(yard.cameras)])
    assert found.cameras.offsets == pytest.approx(offsets - offsets[0], abs=0.06)


def test_objects_as_quick_as_cars():
    seen, identities = observe(Yard(8, 3, seed=46), 40, {1: 4})
    found = track(replace(seen, time=seen.time / 8))
    assert idf1(identities, found.tracks) > 97
    assert found.cameras.offsets == pytest.approx([0, 0.5, 0], abs=0.01)


def test_a_clock_that_runs_fast_is_followed():
    seen, identities = observe(Yard(6, 2, seed=37), 60)
    found = track(replace(seen, time=seen.time * np.where(seen.camera, 1.02, 1)))
    assert idf1(identities, found.tracks) > 97
    assert found.cameras.drifts[1] == pytest.approx(1 / 1.02 - 1, abs=0.002)


def test_the_map_is_the_true_ground_up_to_a_similarity():
    yard = Yard(8, 3, seed=38)
    seen, _ = observe(yard, 30)
    found, calibrated = track(seen), track(seen, calibration(yard))
    kept = (found.tracks >= 0) & (calibrated.tracks >= 0)
    feet = np.column_stack([foot_points(seen.boxes), np.ones(len(seen))])
    true = np.einsum(
        "nab,nb->na", np.array([own.homography for own in calibration(yard).values()])[seen.camera], feet
    )
    # metres
    assert np.median(np.linalg.norm(calibrated.points - true[:, :2] / true[:, 2:], axis=1)[kept]) < 0.3
    own, metres = (points[kept] @ (1, 1j) for points in (found.points, calibrated.points))
    assert np.median(np.abs(np.polyval(np.polyfit(own, metres, 1), own) - metres)) < 0.25


def test_a_calibration_with_swapped_names_is_overruled():
    yard = Yard(6, 3, seed=39)
    (seen, identities), known = observe(yard, 30), calibration(yard)
    assert len(track(seen, known).cameras.known) == 3
    found = track(seen, {0: known[0], 1: known[2], 2: known[1]})
    assert not {1, 2} & set(found.cameras.known) and idf1(identities, found.tracks) > 97


def test_a_camera_that_the_rig_lacks_joins_its_map():
    yard = Yard(6, 3, seed=40)
    (seen, identities), known = observe(yard, 20), calibration(yard)
    found, whole = track(seen, {1: known[1], 2: known[2]}), track(seen, known)
    assert idf1(identities, found.tracks) > 97
    assert np.nanmedian(np.linalg.norm(found.points - whole.points, axis=1)) < 0.15


@pytest.mark.parametrize("walkers", [1, 2, 6])
def test_cameras_that_share_nothing_share_no_id(walkers):
    (here, ours), (there, theirs) = (observe(Yard(walkers, 1, seed=seed), 25) for seed in (41, 42))
    found = track(Observations.concatenate([here, replace(there, camera=there.camera + 1)]))
    assert found.cameras.ground.tolist() == [0, 1]
    assert set(found.tracks[: len(ours)]) & set(found.tracks[len(ours) :]) <= {-1}
    assert found.tracks.max() + 1 >= len({*ours} - {-1}) + len({*theirs} - {-1})


def test_the_other_cameras_carry_an_object_and_undo_a_swap():
    seen, identities = observe(Yard(6, 3, seed=43), 30)
    kept = ~((seen.camera == 0) & (identities == 2) & (seen.time > 8) & (seen.time < 20))
    seen, identities = seen.select(kept), identities[kept]
    # In camera 1, one box glides from object 0 to object 1 within a second, and the other back.
    boxes = seen.boxes.copy()
    for time in np.arange(150, 160) / 10:
        pair = np.flatnonzero((seen.camera == 1) & np.isclose(seen.time, time) & np.isin(identities, (0, 1)))
        boxes[pair] += (0.5 - abs(time - 15.45)) * (boxes[pair[::-1]] - boxes[pair])
    assert idf1(identities, track(replace(seen, boxes=boxes)).tracks) > 97


@pytest.mark.parametrize("returns", [True, False])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_after_a_long_absence_appearance_decides(returns, elsewhere):
    (first, before), (second, after) = (observe(Yard(4, 2, seed=seed), 12) for seed in (44, 45))
    second = replace(second, time=second.time + 40, camera=second.camera + 2 * elsewhere)
    if not elsewhere:  # the same cameras, with the same walk backwards
        second, after = replace(first, time=52 - first.time), before
    seen = Observations.concatenate([first, second])
    identities = np.concatenate([before, np.where(after < 0, -1, after + 4 * (not returns))])
    order = np.lexsort((seen.time, seen.camera))
    seen, identities = seen.select(order), identities[order]
    assert idf1(identities, track(replace(seen, embeddings=appearance_of(identities))).tracks) > 97
    assert len(set(track(seen).tracks) - {-1}) == 8  # without images, nobody is known again


def test_weak_detections_continue_a_track_and_start_none():
    times = np.arange(100) / 10
    boxes = np.stack([walking(times), walking(times) + np.array([0, 200, 0, 200])], axis=1).reshape(-1, 4)
    scores = np.column_stack([np.where((times > 2) & (times < 8), 0.2, 0.9), np.full(100, 0.4)]).ravel()
    found = track(observations(np.zeros(200), times.repeat(2), boxes, scores))
    assert found.tracks.tolist() == [0, -1] * 100


def test_a_box_is_as_sure_as_the_join_that_ties_it_to_its_track():
    times = np.delete(np.arange(85) / 10, range(50, 70))
    found = track(observations(np.zeros(65), times, walking(times)))
    ((before, after, probability),) = zip(*found.joins, strict=True)
    assert found.tracks.tolist() == [0] * 65 and (before, after) == (49, 50) and 0.5 < probability < 0.95
    assert found.confidence == pytest.approx([0.99] * 50 + [0.99 * probability] * 15)


def test_a_piece_ends_where_either_pass_changes_its_mind():
    times, passes = np.arange(6) / 10, {1: [0, 0, 0, 0, 1, 1], -1: [0, 0, 1, 1, 1, 1]}
    with (
        patch.object(consensus, "_follow", lambda *arguments: np.array(passes[arguments[-1]])),
        patch.object(offline, "cluster", wraps=offline.cluster) as joining,
    ):
        track(observations(np.zeros(6), times, walking(times)))
    assert joining.call_args.args[0].tolist() == [0, 0, 1, 1, 2, 2]


def test_a_known_lens_is_undone_before_the_homography():
    times, metres = np.arange(20) / 10, np.diag([0.02, 0.02, 1])
    seen = observations(np.zeros(20), times, walking(times), size=(640, 360))
    found = track(seen, {0: KnownCamera(metres, lambda pixels: pixels + np.array([50, -25]))})
    assert found.points == pytest.approx(0.02 * foot_points(seen.boxes) + (1, -0.5))


def test_repeated_boxes_and_weak_parts_are_dropped_and_nearer_ones_hide():
    rows = [
        (0, 0, 9, 19, 0.9),
        (0, 1, 9, 19, 0.8),  # repeats the first
        (2, 2, 7, 7, 0.3),  # a weak part of it
        (100, 0, 109, 19, 0.9),
        (105, 10, 114, 29, 0.9),  # nearer, and covers a quarter of the one above
        (200, 0, 209, 19, 0.3),
    ]
    boxes, scores = np.array(rows)[:, :4], np.array(rows)[:, 4]
    seen, kept = screen(observations(np.zeros(6), np.zeros(6), boxes, scores), ScoreScale(0.5, 0.9))
    assert kept.tolist() == [0, 3, 4, 5] and seen.hidden == pytest.approx([0, 0.25, 0, 0])


def test_a_rejected_box_where_one_is_missing_stands_in_for_it():
    times, tracks = np.arange(5) / 10, np.array([0, -1, -1, 0, 0])
    boxes = walking(times) + np.array([0, 2, 200, 0, 0])[:, None]
    added = fill_gaps(observations(np.zeros(5), times, boxes, size=(640, 360)), tracks, [times], 2.0)
    assert (added.frame.tolist(), added.spare.tolist()) == ([1, 2], [1, -1])


def test_classes_never_share_a_track():
    times = np.arange(40) / 10
    seen = replace(observations(np.zeros(40), times, walking(times)), classes=np.arange(40) // 20)
    assert track(seen).tracks.tolist() == [0] * 20 + [1] * 20


def test_short_gaps_are_filled_unless_the_object_left_the_image():
    frames = np.arange(100) / 10
    times = np.delete(frames, [*range(10, 15), *range(40, 70)])
    seen = observations(np.zeros(len(times)), times, walking(times), size=(640, 360))
    added = fill_gaps(seen, np.zeros(len(times), int), [frames], 2.0)
    assert added.frame.tolist() == [10, 11, 12, 13, 14]
    assert added.boxes == pytest.approx(walking(frames[10:15]))
    at_the_side = replace(seen, boxes=walking(times, 0, 0))
    assert not len(fill_gaps(at_the_side, np.zeros(len(times), int), [frames], 2.0).frame)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 30), st.sampled_from([0.001, 0.04, 1, 60]))
def test_any_boxes_get_ids_that_never_repeat_in_an_image(seed, cameras, frames, interval):
    rng = np.random.default_rng(seed)
    count = cameras * int(rng.integers(1, 3 * frames + 1))
    camera, time = np.arange(count) % cameras, rng.integers(0, frames, count) * interval
    corners = rng.integers(0, rng.choice([1, 5, 2000]), (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(0, rng.choice([1, 40, 3000]), (count, 2))])
    embeddings = rng.integers(0, rng.choice([1, 9]), (count, 3)) if seed % 3 == 0 else None
    seen = observations(camera, time, boxes, rng.uniform(0.1, 1, count) if seed % 2 else None, embeddings)
    seen = seen.select(np.lexsort((time, camera)))
    found = track(seen)
    kept = found.tracks >= 0
    assert kept.all() or seed % 2
    assert len(set(zip(seen.frame[kept], found.tracks[kept], strict=True))) == kept.sum()
    assert np.isfinite(found.points[kept]).all() and (np.abs(found.confidence[kept] - 0.5) <= 0.5).all()
