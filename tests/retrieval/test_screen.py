import numpy as np
import pytest
from retrieval import plain_retrieval as plain

from mmmcia.retrieval import products, scores, screen
from mmmcia.retrieval.distances import distance_rows
from mmmcia.retrieval.embedded import checked_pair
from mmmcia.retrieval.measures import counted, measure
from mmmcia.retrieval.scores import Embedded, score_leave_one_out, score_retrieval
from mmmcia.retrieval.targets import Targets

pytestmark = [
    pytest.mark.skipif(not products.has_native_bf16(), reason="needs a CPU with bf16"),
    pytest.mark.filterwarnings("error"),
]


@pytest.fixture
def unscreened(monkeypatch):
    """Screen inputs of any size, and list the queries that take plain rows even so."""
    queries = []

    def spy(*arguments, which):
        queries.extend(which.tolist())
        return distance_rows(*arguments, which=which)

    monkeypatch.setattr(screen, "distance_rows", spy)
    monkeypatch.setattr(scores, "_SCREEN_FROM", 0)
    monkeypatch.setattr(scores, "TORCH_FROM", 0)
    return queries


def fp32_scores(query, gallery):
    targets = Targets(query.identities, query.cameras, gallery.identities, gallery.cameras)
    vectors = checked_pair(query.embeddings, gallery.embeddings)
    return measure(counted(distance_rows(*vectors, "cosine", which=targets.scored), targets), targets)


@pytest.mark.parametrize("width", [3, 64, 700])
@pytest.mark.parametrize("offset", [0, 1000])
def test_ranks_are_those_of_fp32(monkeypatch, unscreened, width, offset):
    monkeypatch.setattr(screen, "_MAX_PASSING", 1)
    monkeypatch.setattr(screen, "_BLOCK_QUERIES", 16)
    query, gallery = plain.clustered(40, 200, width, seed=1), plain.clustered(1500, 200, width)
    for items in (query, gallery):
        # Whole numbers, too long for bf16, whose products fp32 adds up alike in any order.
        items.embeddings[:] = np.round((items.embeddings * 400 + offset) / width**0.5)
        items.embeddings[:] *= 2.0 ** (np.arange(len(items))[:, None] % 15 - 7)
    gallery.embeddings[1000:] = gallery.embeddings[:500]  # ties between targets and errors
    result = score_retrieval(query, gallery)
    plain.assert_same_scores(result, fp32_scores(query, gallery))
    assert len(unscreened) < result["scored_queries"]


def test_the_worst_rounding_does_not_screen_a_target_out(monkeypatch, unscreened):
    monkeypatch.setattr(screen, "_MAX_PASSING", 1)
    # Entries of one size all round the same way, so their errors add up and never cancel.
    for width in range(200, 260):
        assert score_leave_one_out(Embedded(np.ones((3, width)), np.array([1, 2, 1])))["mAP"] == 75
    assert not unscreened


def test_only_queries_with_deep_targets_take_plain_rows(unscreened):
    query, gallery = plain.clustered(40, 200, 64, 0.5, seed=1), plain.clustered(2000, 200, 64, 0.5)
    query.embeddings[::4] = np.random.default_rng(5).normal(size=(10, 64))
    plain.assert_same_scores(score_retrieval(query, gallery), fp32_scores(query, gallery))
    assert unscreened == list(range(0, 40, 4))


def test_collapsed_embeddings_rank_in_gallery_order(unscreened):
    query, gallery = Embedded(np.ones((2, 8)), np.array([0, 9])), Embedded(np.ones((100, 8)), np.arange(100))
    assert score_retrieval(query, gallery)["mAP"] == pytest.approx(55)
    assert unscreened == [0, 1]
