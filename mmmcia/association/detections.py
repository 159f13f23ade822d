"""Scoring ids given to detections against labelled boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmmcia.association.scores import Scores, percent, solution_scores
from mmmcia.structures import Scene, View

_MIN_OVERLAP = 0.5


def box_overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m) intersection over union of boxes with inclusive corners."""
    low, high = np.maximum(first[:, None, :2], second[:, :2]), np.minimum(first[:, None, 2:], second[:, 2:])
    shared = (high - low + 1).clip(0).prod(2)
    one, other = ((boxes[:, 2:] - boxes[:, :2] + 1).prod(1) for boxes in (first, second))
    return shared / (one[:, None] + other - shared)


def label_detections(detected: Scene, labelled: Scene) -> tuple[Scene, Scene]:
    """The detections with the identities of the labels that they overlap, and the labels that were missed.

    A label takes at most one detection, at an overlap of 0.5 or more. The others are left without
    an identity. Both scenes have the same cameras in the same order.
    """
    found, missed = [], []
    for view, truth in zip(detected.views, labelled.views, strict=True):
        overlaps = box_overlaps(view.boxes, truth.boxes)
        overlaps[overlaps < _MIN_OVERLAP] = 0
        rows, columns = linear_sum_assignment(overlaps, maximize=True)
        rows, columns = (index[overlaps[rows, columns] > 0] for index in (rows, columns))
        known = _identities(truth)
        identities = np.full(len(view), "", known.dtype)
        identities[rows] = known[columns]
        found.append(replace(view, identities=identities))
        missed.append(truth.select(np.setdiff1d(np.arange(len(truth)), columns)))
    return Scene(detected.name, tuple(found)), Scene(detected.name, tuple(missed))


def detection_scores(
    detected: Sequence[Scene], object_ids: Sequence[np.ndarray], labelled: Sequence[Scene]
) -> Scores:
    """End-to-end scores, and the detector's own precision and recall.

    A missed box counts as an object that was left unmatched. A false detection is right when it
    stays a single-view object.
    """
    scenes, all_ids = [], []
    hits = 0
    for scene, ids, truth in zip(detected, object_ids, labelled, strict=True):
        found, missed = label_detections(scene, truth)
        hits += len(truth) - len(missed)
        views = tuple(
            View(
                one.camera,
                np.concatenate([one.boxes, other.boxes]),
                identities=np.concatenate([_identities(one), _identities(other)]),
            )
            for one, other in zip(found.views, missed.views, strict=True)
        )
        scenes.append(Scene(scene.name, views))
        alone = missed.split(-1 - np.arange(len(missed)))
        all_ids.append(
            np.concatenate([p for parts in zip(found.split(ids), alone, strict=True) for p in parts])
        )
    return {
        **solution_scores(scenes, all_ids),
        "box precision": percent(hits, sum(map(len, detected))),
        "box recall": percent(hits, sum(map(len, labelled))),
    }


def _identities(view: View) -> np.ndarray:
    return np.full(len(view), "") if view.identities is None else view.identities
