"""`Tracker.update`, moment by moment."""

import pickle
from itertools import islice, product
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmengine.structures import BaseDataElement, InstanceData
from walkers import appearance_of, idf1

from mmmcia.apis import Detector, Tracker, track
from mmmcia.datasets.generated.walkers import Yard
from mmmcia.datasets.readers.delimited import write_table
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import write_image

pytestmark = pytest.mark.filterwarnings("error")
BOX = [[50, 100, 80, 190]]


def run(tracker, yard, seconds, present=lambda time, identities: identities >= -1, looks=False):
    """(n, 3) each detection's time, identity and track."""
    rng, rows = np.random.default_rng(0), []
    people = appearance_of(np.arange(200), 0)
    for frame, sights in enumerate(islice(yard.sights(), round(seconds * yard.frame_rate))):
        time, boxes, identities = frame / yard.frame_rate, {}, {}
        for camera, sight in sights.items():
            corners, scores, own = yard.detect(sight, rng)
            kept = present(time, own)
            boxes[camera], identities[camera] = np.column_stack([corners, scores])[kept], own[kept]
        embeddings = {c: people[own] + 0.3 * rng.normal(size=(len(own), 16)) for c, own in identities.items()}
        result = tracker.update(None, boxes, time=time, embeddings=embeddings if looks else None)
        rows += [
            (time, *pair) for c in sights for pair in zip(identities[c], result.track_ids[c], strict=True)
        ]
    return np.array(rows)


def score(rows):
    return idf1(*rows[:, 1:].astype(int).T)


def test_with_calibration_ids_are_shared_from_the_start():
    yard = Yard(7, 3, seed=51)
    assert score(run(Tracker(calibration=yard.rig()), yard, 25)) > 96


def test_without_it_the_cameras_join_once_there_is_motion():
    rows = run(Tracker(), Yard(5, 3, seed=52), 35)
    assert score(rows[rows[:, 0] > 17]) > 96


def test_a_wrong_calibration_is_replaced_with_a_warning():
    yard = Yard(5, 2, seed=53)
    swapped = dict(zip(yard.rig(), list(yard.rig().values())[::-1], strict=True))
    with pytest.warns(UserWarning, match="contradicts the calibration or rig of cam"):
        rows = run(Tracker(calibration=swapped), yard, 45)
    assert score(rows[rows[:, 0] > 32]) > 95


@pytest.mark.parametrize("stranger", [False, True])
def test_someone_who_returns_is_known_again_and_a_stranger_is_not(stranger):
    def present(time, identities):
        return (identities > 1) | ((identities == 0) & (time < 12)) | ((identities == stranger) & (time > 22))

    yard = Yard(6, 2, seed=54)
    rows = run(Tracker(calibration=yard.rig()), yard, 32, present, looks=True)
    before = rows[(rows[:, 1] == 0) & (rows[:, 0] < 12), 2]
    after = rows[(rows[:, 1] == stranger) & (rows[:, 0] > 25), 2]
    assert (np.median(before) == np.median(after)) != stranger


def test_memory_stops_growing():
    yard, sizes = Yard(8, 2, frame_rate=2, turnover=20, seed=55), []
    tracker = Tracker(calibration=yard.rig(), frame_rate=2)
    for frame, sights in enumerate(islice(yard.sights(), 1800)):
        tracker.update(None, {camera: sight.boxes for camera, sight in sights.items()})
        if frame % 40 == 0:
            sizes.append(len(pickle.dumps(tracker)))
    assert max(sizes[30:]) < 1.1 * max(sizes[:20])


def test_results_follow_the_boxes_as_given():
    tracker = Tracker(classes="car", frame_rate=5)
    boxes = np.array([[300, 100, 330, 190], *BOX, [500, 100, 530, 190]])
    for _ in range(5):
        result = tracker.update(None, {7: (boxes, [0.05, 0.9, 0.9], ["car", "Car", "bus"]), "empty": []})
    assert result.track_ids[7].tolist() == [-1, 0, -1] and result.track_ids["empty"].shape == (0,)
    assert np.isfinite(result.map_positions[7]).all(axis=1).tolist() == [False, True, False]


def test_a_moment_may_have_images_and_no_boxes():
    assert Tracker().update({"a": np.zeros((200, 300, 3), np.uint8)}, {}).track_ids == {}


@pytest.mark.parametrize("classes", [0, "0", [0, 5]])
def test_numbered_classes_are_chosen_by_number(classes):
    boxes = {"a": [[*BOX[0], 0.9, 0], [300, 100, 330, 190, 0.9, 2]]}
    with pytest.raises(InputError, match="classes are numbers, such as 0; give the number of person"):
        Tracker(classes="person").update(None, boxes)
    tracker = Tracker(classes=classes, frame_rate=5)
    assert [tracker.update(None, boxes) for _ in range(4)][-1].track_ids["a"].tolist() == [0, -1]


@pytest.mark.parametrize(("given", "expected"), [(None, 0.3), (0, 0), (0.6, 0.6)])
def test_the_detector_gets_the_least_score(monkeypatch, given, expected):
    load = Mock(return_value=lambda images: [[]])
    monkeypatch.setattr("mmmcia.apis.tracker.load_detector", load)
    Tracker(min_score=given).update({"a": np.zeros((200, 300, 3), np.uint8)})
    assert load.call_args.kwargs == {"min_score": expected}


def test_mmdetection_s_results_are_boxes():
    found = InstanceData(
        bboxes=torch.tensor([[50.0, 100, 81, 191]]), scores=torch.ones(1), labels=torch.tensor([3])
    )
    result = Tracker().update(None, {"a": BaseDataElement(pred_instances=found)})
    assert result.boxes["a"].tolist() == BOX


def test_a_detector_names_a_device_that_does_not_exist():
    with pytest.raises(InputError, match="unknown device 'gpu'"):
        Detector("config.py", "weights.pth", device="gpu")


def test_a_callable_detects():
    tracker = Tracker(detector=lambda images: [(BOX, [0.9], ["cat"]) for _ in images], frame_rate=5)
    for _ in range(3):
        result = tracker.update({"door": np.zeros((200, 300, 3), np.uint8)})
    assert result.boxes["door"].tolist() == BOX and result.track_ids["door"].tolist() == [0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(boxes={"a": [[9, 9, 1, 1]]}), "inverted"),
        (dict(boxes={"a": [[1, 1, np.nan, 9]]}), "NaN"),
        (dict(boxes={"a": [1, 2, 3]}), "shape is"),
        (dict(boxes=[BOX]), "dictionaries"),
        (dict(boxes={"a": BOX}, time=0), "must grow"),
        (dict(boxes={"a": BOX}, embeddings={"a": np.ones((2, 4))}), "1 boxes need"),
        (dict(boxes={"new": BOX}, embeddings={"new": np.ones((1, 4))}), "of one kind"),
        (dict(boxes={"a": (1, 2, 3)}), "must be rows"),
        (dict(boxes={1: BOX, "1": BOX}), "count as text"),
    ],
)
def test_a_bad_call_is_refused_and_loses_nothing(arguments, message):
    tracker = Tracker()
    tracker.update(None, {"a": BOX})
    with pytest.raises(InputError, match=message):
        tracker.update(None, **arguments)
    assert tracker.update(None, {"a": BOX, "later": BOX}).track_ids["a"].tolist() == [0]


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0.001, 0.1, 1, 60]))
def test_cameras_and_boxes_may_come_and_go(seed, interval):
    rng, tracker = np.random.default_rng(seed), Tracker(frame_rate=1 / interval)
    reach, side = rng.choice([1, 5, 2000]), rng.choice([1, 40, 3000])
    for _ in range(30):
        boxes = {}
        for camera in rng.permutation(3)[: rng.integers(4)]:
            corners = rng.integers(0, reach, (rng.integers(4), 2))
            own = np.hstack(
                [corners, corners + rng.integers(0, side, corners.shape), rng.uniform(size=corners.shape)]
            )
            boxes[camera] = own[:, : 4 + seed % 2]
        embeddings = {camera: rng.normal(size=(len(own), 3)) for camera, own in boxes.items()}
        result = tracker.update(None, boxes, embeddings=None if seed % 3 else embeddings)
        for camera, ids in result.track_ids.items():
            assert len(ids) == len(boxes[camera]) and len(set(ids[ids >= 0])) == (ids >= 0).sum()
            assert seed % 2 or (ids >= 0).all()


@pytest.mark.parametrize(
    ("visits", "expected"),
    [
        ([("red", "a", 0), ("red", "a", 12)], [0, 0]),
        ([("red", "a", 0), ("blue", "a", 12)], [0, 1]),
        ([("red", "a", 0), ("blue", "a", 0), ("blue", "b", 12), ("green", "b", 12)], [0, 1, 1, 2]),
        ([("red", "a", 0), ("red", "a", 0), ("red", "a", 12)], [0, 1, 2]),
    ],
    ids=["returns", "a stranger", "another camera", "twins"],
)
@pytest.mark.parametrize("online", [True, False])
def test_colours_alone_know_a_few_objects_again(visits, expected, online):
    """Each visit is a colour that crosses a camera's view from a time on, in a lane of its own."""
    colours = {"red": (200, 40, 40), "blue": (40, 60, 200), "green": (40, 170, 60)}
    rng, rows = np.random.default_rng(0), []
    for frame, camera in product(range(85), "ab"):
        image, name = np.full((160, 200, 3), 128.0), f"{camera}{frame}.bmp"
        for lane, (colour, seen_by, start) in enumerate(visits):
            if seen_by == camera and 0 <= (time := frame / 5 - start) < 5:
                x, y = int(5 + 33 * time), 3 + 38 * lane
                image[y : y + 34, x : x + 16] = colours[colour]
                rows.append((frame, camera, name, x, y, x + 15, y + 33, lane))
        if rows and rows[-1][2] == name:
            write_image(name, (image + rng.uniform(-9, 9, image.shape)).astype(np.uint8))
    write_table("boxes.csv", ["scene", "camera", "image", "x1", "y1", "x2", "y2", "lane"], rows)
    records = track("boxes.csv", frame_rate=5, online=online).records
    last = list({rows[row][-1]: own for row, own in records[["row", "track_id"]].tolist()}.values())
    assert [list(dict.fromkeys(last)).index(own) for own in last] == expected
