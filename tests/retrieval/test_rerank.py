import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from retrieval import plain_retrieval as plain

from mmmcia.retrieval.distances import METRICS, distance_rows
from mmmcia.retrieval.embedded import Vectors
from mmmcia.retrieval.neighbours import nearest
from mmmcia.retrieval.rerank import Reranker, expanded
from mmmcia.retrieval.scores import Embedded, score_leave_one_out, score_retrieval
from mmmcia.utils.errors import InputError


@given(st.integers(0, 5), st.integers(0, 300), st.integers(1, 40), st.sampled_from(METRICS))
def test_nearest_equals_a_stable_sort(queries, entries, k, metric):
    random = np.random.default_rng(entries)
    query, gallery = (random.choice([-1, 1], size=(count, 16)) for count in (queries, entries))
    matrix = plain.distances(query, gallery, metric)
    indices, distances = nearest(query, gallery, k, metric)
    np.testing.assert_array_equal(indices, np.argsort(matrix, axis=1, kind="stable")[:, :k])
    np.testing.assert_allclose(distances, np.sort(matrix, axis=1)[:, :k], atol=1e-6)


def test_nearest_needs_a_positive_count():
    with pytest.raises(InputError, match="at least 1"):
        nearest(np.eye(2), np.eye(2), 0)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("count", [2, 5, 21, 60, 150])
def test_sparse_reranking_equals_dense(metric, count):
    embeddings = plain.clustered(count, seed=count).embeddings
    pool, gallery = Vectors.checked(embeddings, "pool"), np.arange(count // 3, count)
    rows = Reranker(pool, metric).rerank(distance_rows(pool, pool[gallery], metric), gallery)
    np.testing.assert_allclose(
        [row for _, row in rows], plain.reranked(embeddings, metric)[:, gallery], atol=1e-5
    )


@pytest.mark.parametrize("count", [1, 4, 90])
def test_sparse_expansion_equals_dense(count):
    embeddings = plain.clustered(count).embeddings
    result = expanded(Vectors.checked(embeddings, "pool")).values
    np.testing.assert_allclose(result, plain.expanded(embeddings), atol=1e-5)


@pytest.mark.parametrize(("rerank", "expand"), [(True, False), (False, True), (True, True)])
def test_scores_use_the_refined_distances(rerank, expand):
    """The median identity has ten items, queries included, so k1 is 9 and k2 is 4."""

    def refined(pool):
        pool = plain.expanded(pool) if expand else pool
        return plain.reranked(pool, "cosine", 9, 4) if rerank else plain.distances(pool, pool)

    query, gallery = plain.clustered(20, noise=1.2, seed=1), plain.clustered(100, noise=1.2)
    result = score_retrieval(query, gallery, rerank=rerank, expand=expand)
    matrix = refined(np.concatenate([query.embeddings, gallery.embeddings]))
    plain.assert_same_scores(result, plain.scores(matrix[:20, 20:], query, gallery))
    assert ("re-ranking" in result["protocol"], "expansion" in result["protocol"]) == (rerank, expand)
    plain.assert_same_scores(
        score_leave_one_out(gallery, rerank=rerank, expand=expand, **({"k1": 9, "k2": 4} if rerank else {})),
        plain.scores(refined(gallery.embeddings), gallery, gallery, same_items=True),
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("value", [0, 0.3, 1])
def test_identical_embeddings_are_reranked_in_gallery_order(metric, value):
    query = Embedded(np.full((1, 7), value), np.array([0]))
    gallery = Embedded(np.full((40, 7), value), np.arange(40))
    assert score_retrieval(query, gallery, metric=metric, rerank=True, expand=True)["mAP"] == 100


@pytest.mark.parametrize(("crops", "k1", "k2"), [(2, 1, 1), (6, 5, 2), (14, 13, 5), (15, 20, 6)])
def test_neighbourhoods_suit_the_crops_an_identity(crops, k1, k2):
    identities = np.concatenate([np.arange(4).repeat(crops), np.arange(100, 120)])  # and twenty strangers
    items = Embedded(plain.clustered(len(identities)).embeddings, identities)
    result = score_leave_one_out(items, rerank=True)
    assert f"(k1 = {k1}, k2 = {k2})" in result["protocol"]
    matrix = plain.reranked(items.embeddings, "cosine", k1, k2)
    plain.assert_same_scores(result, plain.scores(matrix, items, items, same_items=True))


def test_two_crops_an_identity_lose_nothing_unless_the_published_sizes_are_asked_for(mmmcia):
    def score(*options):
        mmmcia("score", "retrieval", Path(__file__).parent / "two_crops.npz", *options, "--out", "m.json")
        return json.loads(Path("m.json").read_text())

    assert score()["mAP"] == pytest.approx(81.4, abs=0.05)
    assert score("--rerank")["mAP"] == pytest.approx(81.4, abs=0.05)
    published = score("--rerank", "--k1", 20, "--k2", 6)
    assert published["mAP"] == pytest.approx(65.9, abs=0.05)
    assert published["provenance"]["query"] == "two_crops.npz"  # and not the absolute path that was typed


@pytest.mark.parametrize(
    ("options", "cause"), [({"k1": 3}, "is off"), ({"rerank": True, "k2": 0}, "at least 1")]
)
def test_bad_neighbourhoods_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        score_leave_one_out(plain.clustered(30), **options)
