import numpy as np
import pytest
from retrieval import plain_retrieval as plain

from mmmcia.retrieval import products, scores, screen
from mmmcia.retrieval.distances import distances_to
from mmmcia.retrieval.embedded import checked_pair
from mmmcia.retrieval.measures import measure
from mmmcia.retrieval.scores import Embedded, score_retrieval
from mmmcia.retrieval.targets import Targets

pytestmark = pytest.mark.skipif(not products.has_native_bf16(), reason="needs a CPU with bf16")


def prepared(query, gallery):
    targets = Targets(query.identities, query.cameras, gallery.identities, gallery.cameras)
    return *checked_pair(query.embeddings, gallery.embeddings), targets


@pytest.mark.parametrize("width", [3, 64, 700])
@pytest.mark.parametrize("offset", [0, 3])
def test_ranks_are_those_of_fp32_where_bf16_alone_is_wrong(monkeypatch, width, offset):
    monkeypatch.setattr(screen, "_MAX_SECOND_LOOKS", np.inf)
    monkeypatch.setattr(screen, "BLOCK_BYTES", 2**15)
    sets = plain.clustered(30, 200, width, 5, seed=1), plain.clustered(1500, 200, width, 5)
    for items in sets:
        items.embeddings[:] = (items.embeddings + 5 * offset) * np.geomspace(0.01, 100, len(items))[:, None]
    sets[1].embeddings[1000:] = sets[1].embeddings[:500]  # ties between targets and errors
    query, gallery, targets = prepared(*sets)
    exact = measure(((i, distances_to(query, i, gallery, "cosine")) for i in targets.scored), targets)
    assert measure(screen.screened_rows(query, gallery, targets), targets) == exact
    assert measure(screen._rough_rows(query, gallery, targets.scored), targets) != exact


def test_only_queries_with_deep_targets_take_fp32_rows(monkeypatch):
    query, gallery = plain.clustered(40, 600, 64, 0.5, seed=1), plain.clustered(6000, 600, 64, 0.5)
    poor = np.arange(0, 40, 4)
    query.embeddings[poor] = np.random.default_rng(5).normal(size=(10, 64))
    expected = score_retrieval(query, gallery)
    plain_rows, unscreened = screen.distance_rows, []

    def spy(*arguments, which):
        unscreened.extend(which)
        return plain_rows(*arguments, which=which)

    monkeypatch.setattr(screen, "distance_rows", spy)
    monkeypatch.setattr(scores, "_SCREEN_FROM", 0)
    monkeypatch.setattr(scores, "worth_torch", lambda _: True)
    plain.assert_same_scores(score_retrieval(query, gallery), expected)
    assert unscreened == poor.tolist()


def test_collapsed_embeddings_rank_in_gallery_order():
    query, gallery, targets = prepared(
        Embedded(np.ones((2, 8)), np.array([0, 9])), Embedded(np.ones((100, 8)), np.arange(100))
    )
    assert measure(screen.screened_rows(query, gallery, targets), targets)["mAP"] == pytest.approx(55)
