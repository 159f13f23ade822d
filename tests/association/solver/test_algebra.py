"""The solver's written-out and batched arithmetic against slow, obvious forms."""

import numpy as np
import pytest

from mmmcia.association.solver import CalibratedGeometry, SolverWeights
from mmmcia.association.solver.boxes import arrange
from mmmcia.association.solver.confidence import grouped_rightly
from mmmcia.association.solver.cues import APPEARANCE_CUES, GEOMETRY_CUES, appearance_cues
from mmmcia.association.solver.grouping import exchange_losses
from mmmcia.association.solver.layout import TAILS, TARGET, hidden_variance
from mmmcia.association.solver.simulation import simulate
from mmmcia.association.solver.solve import group


@pytest.fixture
def settled():
    return group(arrange(*simulate(0, views=4, objects=8, missed=0)), SolverWeights(), CalibratedGeometry())


def test_cues_equal_the_gaussian_formulas(settled):
    grouping, layout = settled
    candidates, weights = grouping.candidates(0), SolverWeights()
    both = np.concatenate([appearance_cues(candidates), grouping.geometry_cues(0, layout, candidates)])
    assert (tuple(weights.appearance), tuple(weights.geometry)) == (APPEARANCE_CUES, GEOMETRY_CUES)
    cues = dict(zip(GEOMETRY_CUES, both, strict=True))
    for k, (state, covariance) in enumerate(zip(*layout.states(candidates.information), strict=True)):
        members = (grouping.labels == candidates.labels[k]) & (grouping.boxes.view != 0)
        for box in range(8):
            rows = grouping.equations[box] @ layout.cameras[0]
            residual, spread = rows @ state - TARGET, rows @ covariance @ rows.T
            noise = layout.noise**2 + grouping.boxes.clipped[box]
            hidden = hidden_variance(residual[2]) * noise[2] / (noise[2] + spread[2, 2])
            spread += np.diag(noise + np.array([hidden, hidden, 0]))
            inverse = np.linalg.inv(spread[:2, :2])
            ratio = 1 + residual[2] - spread[2, :2] @ inverse @ residual[:2]
            size = np.log(max(ratio, 0.02)) ** 2 * np.linalg.inv(spread)[2, 2]
            expected = {
                "mean_affinity": grouping.affinity[members, box].mean(),
                "best_affinity": grouping.affinity[members, box].max(),
                "offset": -np.log1p(residual[:2] @ inverse @ residual[:2] / TAILS),
                "smaller" if ratio < 1 else "larger": -np.log1p(size / TAILS),
            }
            assert {name: cues[name][k, box] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_two_halves_of_an_object_are_merged(settled):
    grouping, _ = settled
    whole = grouping.objects()
    half = (whole == 0) & (grouping.boxes.view >= 2)
    grouping.second[half], grouping.labels[half] = grouping.labels[0], grouping.unused
    grouping.merge()
    assert np.array_equal(grouping.objects(), whole)
    grouping.second[whole == 0] = grouping.labels[1]  # which is in the same views
    grouping.merge()
    assert np.array_equal(grouping.objects(), whole)


@pytest.mark.parametrize("seed", range(10))
def test_exchange_losses_equal_rescoring_each_exchange(seed):
    random = np.random.default_rng(seed)
    count, width = random.integers(1, 6, 2)
    scores, matched = random.normal(size=(count, width)), random.integers(min(count, width) + 1)
    objects, boxes = random.permutation(count)[:matched], random.permutation(width)[:matched]
    homes = dict(zip(boxes, objects, strict=True))

    def total(homes):
        return sum(scores[k, box] for box, k in homes.items() if k is not None)

    for (box, k), loss in np.ndenumerate(exchange_losses(scores, objects, boxes)):
        moved = {other: homes.get(box) if home == k else home for other, home in homes.items()}
        assert loss == pytest.approx(total(homes) - total(moved | {box: k if k < count else None}))


def test_what_counts_as_grouped_rightly():
    identities = np.array([0, 0, 0, 0, 1, 1, 2, 3])
    object_ids = np.array([5, 5, 5, 6, 7, 7, 7, 8])
    assert grouped_rightly(object_ids, identities).tolist() == [1, 1, 1, 0, 0, 0, 0, 1]
