import numpy as np
import pytest
from retrieval import plain_retrieval as plain

from mmmcia.retrieval import cut
from mmmcia.retrieval.cut import fit_cut
from mmmcia.retrieval.scores import Embedded


def test_the_cut_lies_midway_between_true_and_false_matches():
    angles = np.radians([0, 20, 80, 100, 1])
    items = Embedded(np.c_[np.cos(angles), np.sin(angles)], np.array(["a", "a", "b", "b", ""]))
    assert fit_cut(items) == pytest.approx((np.cos(np.radians(20)) + np.cos(np.radians(60))) / 2)


def test_misses_equal_false_matches_with_junk_removed():
    items = plain.clustered(200, noise=1)
    similarity = 1 - plain.distances(items.embeddings, items.embeddings)
    same = items.identities[:, None] == items.identities
    true = np.where(same & (items.cameras[:, None] != items.cameras), similarity, -1).max(axis=1)
    false = np.where(~same, similarity, -1).max(axis=1)
    fitted = fit_cut(items)
    misses, false_matches = (true < fitted - 1e-6).sum(), (false > fitted + 1e-6).sum()
    assert misses > 20
    assert abs(misses - false_matches) <= 1  # two items that are each other's best share one value


def test_on_trained_items_a_few_wrong_labels_do_not_push_the_cut_to_the_edge_of_the_gap():
    rng, identities = np.random.default_rng(0), np.arange(400) // 10
    embeddings = np.eye(64)[identities] + rng.normal(0, 0.03, (400, 64))  # targets near 0.96, errors near 0.1
    identities[:5] = 99  # one object under two names
    items = Embedded(embeddings, identities)
    assert fit_cut(items) > 0.9
    assert fit_cut(items, trained_on=True) == pytest.approx(0.55, abs=0.05)


def test_a_sample_of_queries_gives_nearly_the_same_cut(monkeypatch):
    items = plain.clustered(600)
    whole = fit_cut(items)
    monkeypatch.setattr(cut, "MAX_QUERIES", 150)
    assert 0 < abs(fit_cut(items) - whole) < 0.02


@pytest.mark.parametrize(
    ("identities", "cameras"),
    [([], None), ([1, 1], None), (["a", "a", ""], None), ([1, 2], None), ([1, 1, 2, 2], [0, 0, 0, 0])],
)
def test_no_cut_without_both_a_target_and_an_error(identities, cameras):
    assert fit_cut(Embedded(np.eye(4)[: len(identities)], np.array(identities), cameras)) is None
