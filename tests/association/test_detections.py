import numpy as np
import pytest

from mmmcia.association.detections import box_overlaps, detection_scores, label_detections
from mmmcia.structures import Scene, View

A, B, ELSEWHERE = [0, 0, 9, 9], [20, 0, 29, 9], [50, 50, 60, 60]
TRUTH = Scene("s", tuple(View(c, np.array([A, B], float), identities=np.array(["a", "b"])) for c in "12"))


def detected(*views):
    return Scene(
        "s", tuple(View(c, np.array(b, float).reshape(-1, 4)) for c, b in zip("12", views, strict=True))
    )


def test_overlap_counts_inclusive_pixels():
    assert box_overlaps(np.array([A]), np.array([[5, 0, 14, 9], B])).tolist() == [[50 / 150, 0]]


def test_a_label_takes_its_best_detection_only():
    found, missed = label_detections(detected([[1, 0, 10, 9], A], []), TRUTH)
    assert found.views[0].identities.tolist() == ["", "a"]
    assert [view.identities.tolist() for view in missed.views] == [["b"], ["a", "b"]]


def test_a_false_detection_alone_costs_nothing_and_a_missed_box_does():
    scores = detection_scores([detected([A, B, ELSEWHERE], [B, A])], [np.array([0, 1, 2, 1, 0])], [TRUTH])
    assert (scores["IPAA-100"], scores["box precision"], scores["box recall"]) == (100, 80, 100)
    scores = detection_scores([detected([A, B], [A])], [np.array([0, 1, 0])], [TRUTH])
    assert (scores["IPAA-100"], scores["F1"], scores["box recall"]) == (0, pytest.approx(200 / 3), 75)
