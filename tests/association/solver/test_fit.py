import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import ROOT

from mmmcia.association.scores import solution_scores
from mmmcia.association.solver import (
    CalibratedGeometry,
    EstimatedGeometry,
    NoGeometry,
    SolverWeights,
    fit_solver,
    solve_scene,
)
from mmmcia.association.solver.confidence import grouped_rightly
from mmmcia.association.solver.simulation import simulate
from mmmcia.datasets.readers.embeddings import read_scene_embeddings
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.utils.errors import InputError


def simulated(seeds, **options):
    return tuple(zip(*(simulate(seed, **options) for seed in seeds), strict=True))


def solved(scenes, embeddings, weights, geometry):
    return [solve_scene(*sample, weights, geometry) for sample in zip(scenes, embeddings, strict=True)]


@pytest.fixture(scope="module")
def fitted():
    return fit_solver(*simulated(range(16), views=4, objects=15, copies=1, blur=1.25))


def test_confidence_matches_accuracy_on_new_scenes(fitted):
    scenes, embeddings = simulated(range(100, 130), views=4, objects=15, copies=1, blur=1.25)
    solutions = solved(scenes, embeddings, fitted, NoGeometry())
    stated = np.concatenate([solution.confidence for solution in solutions])
    pairs = zip(solutions, scenes, strict=True)
    right = np.concatenate([grouped_rightly(solution.object_ids, scene.codes()) for solution, scene in pairs])
    parts = np.array_split(stated.argsort(), 3)
    assert right[parts[0]].mean() < right[parts[2]].mean() - 0.2
    for part in parts:
        assert stated[part].mean() == pytest.approx(right[part].mean(), abs=0.1)


def test_a_fitted_cut_keeps_different_objects_apart():
    weights = fit_solver(*simulated(range(4), views=3, copies=1, blur=0.3))
    scene, embeddings = simulate(9, views=2, objects=0, false=10, blur=0.3)
    assert len(set(solve_scene(scene, embeddings, weights, NoGeometry()).object_ids)) == len(scene) > 10


def test_the_table_scenes_meet_their_targets(shared):
    folder = shared("golden/solver")
    val, test = (read_messytable(folder / f"{name}.json") for name in ("val", "test"))
    weights = fit_solver(val, read_scene_embeddings(folder / "val.npz", val))
    embeddings = read_scene_embeddings(folder / "test.npz", test)
    for geometry, target in ((EstimatedGeometry(), 92), (CalibratedGeometry(), 94)):
        ids = [solution.object_ids for solution in solved(test, embeddings, weights, geometry)]
        assert solution_scores(test, ids)["IPAA-100"] >= target


@pytest.mark.parametrize(
    "options",
    [{"views": 1}, {"objects": 0}, {"views": 2, "objects": 1}, {"views": 3, "shape": "unrelated"}],
    ids=str,
)
def test_tiny_or_misleading_sets_give_usable_weights(options):
    weights = fit_solver(*simulated([0], **options))
    scene, embeddings = simulate(1, views=4)
    assert solution_scores([scene], [solve_scene(scene, embeddings, weights).object_ids])["F1"] > 97


def test_an_encoder_that_tells_nothing_gets_no_say():
    scenes, embeddings = simulated(range(2), views=3)
    assert fit_solver(scenes, [vectors * 0 for vectors in embeddings]).distance_scale == (0, 0)


def test_without_labels_the_defaults_come_back():
    scene, embeddings = simulate(0)
    bare = replace(scene, views=tuple(replace(view, identities=None) for view in scene.views))
    assert fit_solver([bare], [embeddings]) == fit_solver([], None) == SolverWeights()


def test_a_large_set_is_not_read_in_full():
    scene, embeddings = simulate(0, views=2, objects=2)
    read = set()

    class Embeddings(list):
        def __getitem__(self, index):
            read.add(index)
            return embeddings

    fit_solver([scene] * 5000, Embeddings([None] * 5000), NoGeometry())
    assert 20 < len(read) < 100


def test_weights_survive_json(fitted):
    assert fitted != SolverWeights()
    for weights in (fitted, SolverWeights()):
        assert SolverWeights.from_dict(json.loads(json.dumps(weights.to_dict(), sort_keys=True))) == weights


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "version 3"),
        ({"extra": 1}, "expected a dictionary"),
        ({"distance_scale": [1.0]}, "distance_scale"),
        ({"distance_scale": [1.0, -1.0]}, "not negative"),
        ({"geometry": {"colour": 1.0}}, "geometry has no cue colour"),
        ({"appearance": SolverWeights().appearance | {"cut": float("nan")}}, "NaN"),
        ({"appearance": SolverWeights().appearance | {"cut": "1"}}, "Expected `float`"),
    ],
)
def test_bad_weights_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        SolverWeights.from_dict(SolverWeights().to_dict() | change)


def test_weights_of_the_first_version_load_with_zero_for_newer_cues():
    stored = torch.load(ROOT / "tests/stored/association_format_1.pth", weights_only=True)["fitted"]["solver"]
    weights = SolverWeights.from_dict(stored)
    assert stored["version"] == 1 and weights.camera_confidence == SolverWeights().camera_confidence
    for name in ("appearance", "geometry", "appearance_confidence", "geometry_confidence"):
        assert getattr(weights, name) == dict.fromkeys(getattr(SolverWeights(), name), 0.0) | stored[name]
