"""Embedding only the scenes that fixed cameras leave in doubt."""

from dataclasses import replace

import numpy as np
import pytest
from rooms import boxes_alone, f1_of, uncalibrated

from mmmcia.association.solver import SolverConfig, solve_runs
from mmmcia.association.solver.geometry_first import solve_geometry_first
from mmmcia.association.solver.simulation import simulate, simulate_room


def solved(samples):
    """The runs, and the names of the scenes that were embedded."""
    vectors, asked = {scene.name: own for scene, own in samples}, []

    def embed(scenes):
        asked.extend(scene.name for scene in scenes)
        return (vectors[scene.name] for scene in scenes)

    return solve_geometry_first([scene for scene, _ in samples], embed, None, SolverConfig()), asked


def test_scenes_that_the_boxes_decide_are_not_embedded():
    runs, asked = solved(uncalibrated(simulate_room(0, 30, views=3, people=1, missed=0)))
    assert [run.source for run in runs] == ["learned"] and f1_of(runs) == 100 and not asked


def test_the_doubtful_scenes_gain_what_embedding_all_would():
    samples = simulate_room(0, 60, views=2, people=8, side=4, noise=0.04, missed=0.25, blur=0.5)
    (runs, asked), (plain,) = solved(samples), solve_runs(boxes_alone(samples))
    assert f1_of([plain]) + 1 < f1_of(runs) == pytest.approx(f1_of(list(solve_runs(samples))), abs=0.3)
    doubtful = {
        x.name for x, s in zip(plain.scenes, plain.solutions, strict=True) if s.confidence.min() < 0.98
    }
    assert sorted(asked) == sorted(doubtful) and len(asked) < len(samples)


def test_boxes_as_noisy_as_a_detectors_still_show_the_rig():
    samples = uncalibrated(simulate_room(1, 60, views=2, people=8, side=4, noise=0.07, missed=0.25, blur=0.5))
    runs, _ = solved(samples)
    assert min(camera.agreement for camera in runs[0].health) < SolverConfig().convincing_evidence
    assert f1_of(runs) == pytest.approx(f1_of(list(solve_runs(samples))), abs=0.3)


def test_moving_cameras_and_few_scenes_are_left_to_the_encoder():
    assert solved(uncalibrated([simulate(seed, views=2, objects=5) for seed in range(24)])) == (None, [])
    assert solved(simulate_room(0, 23)) == (None, [])


def test_a_camera_that_agrees_with_none_is_left_to_the_encoder():
    samples, other = simulate_room(0, 30, views=3), simulate_room(1, 30, views=3)
    scenes = [
        replace(own, views=(*own.views[:2], theirs.views[2]))
        for (own, _), (theirs, _) in zip(samples, other, strict=True)
    ]
    assert solved(uncalibrated([(scene, np.zeros((len(scene), 1))) for scene in scenes])) == (None, [])
