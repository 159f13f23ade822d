"""What the online tracker does about doubt: its confidence, swaps, and quick objects."""

from itertools import islice

import numpy as np
import pytest
from walkers import idf1

from mmmcia.apis import Tracker
from mmmcia.datasets.generated.walkers import Yard
from mmmcia.tracking.appearance import Appearance
from mmmcia.tracking.live import LiveTracks
from mmmcia.tracking.online.identities import Identities

FROM_ABOVE = {"homography": np.diag([0.02, 0.02, 1]).tolist()}


def boxes(*lefts):
    return [[left, 100, left + 30, 190] for left in lefts]


def test_a_box_halfway_between_two_tracks_is_a_toss_up():
    tracker = Tracker(calibration={"a": FROM_ABOVE}, frame_rate=10)
    for _ in range(10):
        tracker.update(None, {"a": boxes(100, 120, 400, 900)})
    between, alone = tracker.update(None, {"a": boxes(110, 400)}).confidence["a"]
    assert between == pytest.approx(0.5, abs=0.05) and alone > 0.99


def test_the_other_cameras_undo_a_swap_in_one_view():
    """In camera c, two objects' boxes glide into each other's places, and stay there."""
    tracker = Tracker(calibration=dict.fromkeys("abc", FROM_ABOVE), frame_rate=10)
    for glide in np.clip(np.arange(-10, 60) * 2, 0, 40):
        still = boxes(100, 140, 900)
        ids = tracker.update(
            None, {"a": still, "b": still, "c": boxes(100 + glide, 140 - glide, 900)}
        ).track_ids
    assert ids["a"].tolist() == ids["b"].tolist() == ids["c"][[1, 0, 2]].tolist() == [0, 1, 2]


def test_objects_as_quick_as_cars_keep_their_ids():
    yard = Yard(8, 2, seed=46)
    tracker, pairs = Tracker(calibration=yard.rig(), frame_rate=12 * yard.frame_rate), []
    for frame, sights in enumerate(islice(yard.sights(), 600)):
        ids = tracker.update(None, {camera: sight.boxes for camera, sight in sights.items()}).track_ids
        if frame >= 300:
            pairs += [
                pair for c, sight in sights.items() for pair in zip(sight.identities, ids[c], strict=True)
            ]
    assert idf1(*np.transpose(pairs)) > 99


def test_appearance_gives_two_swapped_tracks_their_ids_back():
    appearance, identities = Appearance(np.zeros((1, 6)), np.eye(6), np.full(6, 25.0)), Identities(300)
    tracks = LiveTracks.born(np.zeros(2, int), np.zeros((2, 2)), 1.0, cameras=1, width=6)
    tracks.ids[:], tracks.feature_sums[:, 0] = (7, 8), [[-10] * 6 + [2], [10] * 6 + [2]]
    for now in range(20):
        identities.revise(tracks, appearance, now, 0.25)
    assert tracks.ids.tolist() == [7, 8]
    tracks.feature_sums = tracks.feature_sums[::-1]
    identities.revise(tracks, appearance, 20, 0.25)
    assert tracks.ids.tolist() == [8, 7]
