"""The solver's written-out and batched arithmetic against slow, obvious forms."""

from dataclasses import replace

import numpy as np
import pytest

from mmmcia.association.solver import CalibratedGeometry, NoGeometry, SolverConfig, SolverWeights
from mmmcia.association.solver.agreement import best_stretch
from mmmcia.association.solver.appearance import affinities
from mmmcia.association.solver.boxes import arrange
from mmmcia.association.solver.confidence import camera_trust, grouped_rightly
from mmmcia.association.solver.cues import appearance_cues, geometry_cues, weighted_sum
from mmmcia.association.solver.grouping import exchange_losses, place_rest, scored, settle
from mmmcia.association.solver.objects import canonical, unplaced
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import (
    TARGET,
    box_matrices,
    hidden_variance,
    robust_precisions,
)
from mmmcia.association.solver.simulation import simulate
from mmmcia.association.solver.solve import group

CONFIG, WEIGHTS = SolverConfig(), SolverWeights()


def solved(seed=0, **options):
    boxes = CalibratedGeometry().arrange([simulate(seed, **{"views": 4, "objects": 8, **options})], CONFIG)
    return group(boxes, WEIGHTS, CalibratedGeometry())[0]


@pytest.mark.parametrize(("precision", "tolerance"), [(np.float64, 1e-6), (np.float32, 1e-4)])
def test_cues_equal_the_gaussian_formulas(precision, tolerance, monkeypatch):
    monkeypatch.setattr(np, "float32", precision)  # in doubles, rounding cannot hide a wrong term
    grouping = solved(missed=0)
    problem, candidates, degrees = grouping.problem, grouping.candidates, CONFIG.degrees_of_freedom
    boxes, setup = problem.boxes, problem.setup
    cues = appearance_cues(candidates) | geometry_cues(problem, candidates)
    assert set(WEIGHTS.geometry) - set(cues) <= {"upright_offset", "upright_smaller", "recall", "score"}
    for (row, k), box in np.ndenumerate(candidates.pair_boxes):
        view, state, covariance = boxes.view[box], candidates.states[:, k], candidates.covariances[..., k]
        members = (grouping.labels == candidates.label[k]) & (boxes.view != view)
        rows = box_matrices(boxes.points[[box]])[0] @ setup.cameras[view]
        residual, spread = rows @ state - TARGET, rows @ covariance @ rows.T
        noise = setup.noise[view] ** 2 + boxes.extra_variances[:, box]
        hidden = hidden_variance(residual[2], CONFIG) * noise[2] / (noise[2] + spread[2, 2])
        spread += np.diag(noise + np.array([hidden, hidden, 0]))
        inverse = np.linalg.inv(spread[:2, :2])
        ratio = 1 + residual[2] - spread[2, :2] @ inverse @ residual[:2]
        size = np.log(max(ratio, 0.02)) ** 2 * np.linalg.inv(spread)[2, 2]
        expected = {
            "mean_affinity": problem.affinity[members, box].mean(),
            "best_affinity": problem.affinity[members, box].max(),
            "sharpness": np.log(boxes.sparsity[box] / (2 * np.pi)) + np.log(np.linalg.det(inverse)) / 2,
            "offset": -np.log1p(residual[:2] @ inverse @ residual[:2] / degrees),
            "smaller" if ratio < 1 else "larger": -np.log1p(size / degrees),
        }
        assert {name: cues[name][row, k] for name in expected} == pytest.approx(
            expected, rel=1e-4, abs=tolerance
        )


def test_a_cue_without_a_weight_and_a_weight_without_a_cue_count_as_zero():
    assert weighted_sum({"a": np.array([1.0, 2]), "new": np.ones(2)}, {"a": 3, "absent": 5}).tolist() == [
        3,
        6,
    ]


def test_two_halves_of_an_object_are_merged():
    grouping = solved(missed=0)
    whole, boxes = grouping.labels, grouping.problem.boxes
    halves = canonical(np.where((whole == 0) & (boxes.view >= 2), len(whole), whole))
    assert np.array_equal(settle(grouping.problem, WEIGHTS, halves).labels, whole)


def test_a_batch_of_scenes_equals_each_alone():
    samples = [simulate(seed, views=4, objects=seed, rig=1, missed=0.3, false=seed % 2) for seed in range(9)]
    boxes = CalibratedGeometry().arrange(samples, CONFIG)
    setup = solved(rig=1).problem
    setup = setup.setup.reordered(*([c.name for c in b.optics] for b in (setup.boxes, boxes)), CONFIG)

    config = replace(CONFIG, waves=(1, 1, 1, 1))  # one view at a time, as in a batch

    def grouped(boxes):
        problem = Problem(boxes, affinities(boxes, (7, 1)), setup)
        return settle(problem, WEIGHTS, place_rest(problem, WEIGHTS, unplaced(boxes)))

    together = grouped(boxes)
    for index, sample in enumerate(samples):
        alone = grouped(arrange([sample], boxes.optics, config)) if len(sample[0]) else None
        if alone is not None:
            mask = boxes.scene == index
            assert np.array_equal(together.labels[mask] - boxes.scene_starts[index], alone.labels)
            np.testing.assert_allclose(together.own_scores[mask], alone.own_scores, atol=1e-4)


def test_scores_in_small_blocks_equal_those_in_one(monkeypatch):
    whole = solved(missed=0.4, false=1)
    monkeypatch.setattr("mmmcia.association.solver.candidates._PAIRS_AT_ONCE", 20)
    blocked = scored(whole.problem, WEIGHTS, whole.labels)
    assert len({part.rows for part, _ in blocked.candidates.in_blocks()}) > 1
    np.testing.assert_allclose(blocked.scores, whole.scores, atol=1e-4)


def test_mutual_neighbours_equal_a_loop():
    boxes = NoGeometry().arrange(
        [simulate(seed, views=3, objects=6, missed=0.4) for seed in range(4)], CONFIG
    )

    def nearest(box, view):
        others = np.flatnonzero((boxes.scene == boxes.scene[box]) & (boxes.view == view))
        return others[boxes.distances[box, boxes.column[others]].argmin()]

    expected = {
        (box, other)
        for box, other in np.ndindex(len(boxes), len(boxes))
        if boxes.scene[box] == boxes.scene[other]
        and boxes.view[box] != boxes.view[other]
        and (nearest(box, boxes.view[other]), nearest(other, boxes.view[box])) == (other, box)
    }
    assert expected and set(zip(*boxes.mutual_neighbours, strict=True)) == expected


def test_a_candidate_is_its_object_without_the_view():
    grouping = solved(missed=0.3, false=1)
    problem, candidates, labels = grouping.problem, grouping.candidates, grouping.labels
    boxes, setup = problem.boxes, problem.setup
    rows = box_matrices(boxes.points) @ setup.cameras[boxes.view]

    def posterior(members, precisions, prior_weight=1):
        design, prior = rows[members].reshape(-1, 4), prior_weight * setup.precision
        weighted = design.T * precisions.T.ravel()
        covariance = np.linalg.inv(weighted @ design + prior)
        return covariance @ (weighted @ np.tile(TARGET, len(members)) + prior @ setup.mean), covariance

    for k, (view, label) in enumerate(zip(candidates.image, candidates.label, strict=True)):
        members = np.flatnonzero(labels == label)
        variances, kept = problem.variances[:, members], boxes.view[members] != view
        errors = rows[members] @ posterior(members, 1 / variances)[0] - TARGET
        precisions = robust_precisions(errors.T, variances, CONFIG)[:, kept]
        state, covariance = posterior(members[kept], precisions, CONFIG.stray_prior if kept.sum() == 1 else 1)
        assert (candidates.members[k], candidates.own_box[k]) == (kept.sum(), members[~kept].max(initial=-1))
        np.testing.assert_allclose(candidates.states[:, k], state, rtol=1e-5, atol=1e-7)
        np.testing.assert_allclose(candidates.covariances[..., k], covariance, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_exchange_losses_equal_rescoring_each_exchange(seed):
    grouping = solved(seed, missed=0.3, false=1)
    values = np.random.default_rng(seed).normal(size=grouping.scores.shape)
    candidates = grouping.candidates
    _, lost, regained = exchange_losses(candidates, values)
    for (row, k), box in np.ndenumerate(candidates.pair_boxes):
        if box >= 0:
            rivals = np.flatnonzero(candidates.image == candidates.image[k])
            own = grouping.labels[candidates.pair_boxes[: (candidates.pair_boxes[:, k] >= 0).sum(), k]]
            homes = {j: rival for rival in rivals for j in np.flatnonzero(own == candidates.label[rival])}
            moved = {j: homes.get(row) if home == k else home for j, home in homes.items()} | {row: k}
            before, after = (
                sum(values[j, home] for j, home in x.items() if home is not None) for x in (homes, moved)
            )
            assert lost[row, k] - regained[row, k] == pytest.approx(before - after)


@pytest.mark.parametrize("seed", range(5))
def test_the_best_stretch_equals_trying_all(seed):
    values = np.random.default_rng(seed).normal(-0.2, 1, 4 * seed)
    start, stop, total = best_stretch(values)
    spans = [(a, b) for b in range(len(values) + 1) for a in range(b + 1)]
    assert total == pytest.approx(max(values[a:b].sum() for a, b in spans)) == values[start:stop].sum()


def test_what_counts_as_grouped_rightly():
    identities = np.array([0, 0, 0, 0, 1, 1, 2, 3])
    object_ids = np.array([5, 5, 5, 6, 7, 7, 7, 8])
    assert grouped_rightly(object_ids, identities).tolist() == [1, 1, 1, 0, 0, 0, 0, 1]


def test_no_camera_is_sure_while_another_is_in_doubt():
    boxes = CalibratedGeometry().arrange([simulate(0, views=6, objects=25)], CONFIG)
    grouping, evidence = group(boxes, WEIGHTS, CalibratedGeometry())
    assert camera_trust(grouping, evidence, WEIGHTS).min() > 0.95
    evidence[0] = 0
    assert camera_trust(grouping, evidence, WEIGHTS).max() <= CONFIG.unconfirmed_confidence
