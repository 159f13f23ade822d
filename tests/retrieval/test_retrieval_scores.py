import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from retrieval import plain_retrieval as plain
from support import DEVICE

from mmmcia.retrieval import distances
from mmmcia.retrieval.measures import HEADLINE, counted, measure
from mmmcia.retrieval.scores import (
    Embedded,
    check_targets,
    draw_gallery,
    score_draws,
    score_leave_one_out,
    score_retrieval,
)
from mmmcia.retrieval.targets import Targets
from mmmcia.utils.errors import InputError


def labelled(identities, cameras=None, width=2):
    cameras = None if cameras is None else np.array(cameras)
    return Embedded(np.ones((len(identities), width), np.float32), np.array(identities), cameras)


def score_ranking(identities, cameras):
    """Scores of a query with identity 1 and camera 0, whose ranking is the given order."""
    gallery = Embedded(np.arange(len(identities))[:, None] + 1, np.array(identities), np.array(cameras))
    return score_retrieval(labelled([1], [0], width=1), gallery, metric="euclidean")


@st.composite
def items(draw, most):
    """Few distinct embeddings, all of length 2, so that ties are many and exact under both metrics."""
    count = draw(st.integers(1, most))
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    names = draw(st.sampled_from([None, ["1"], ["1", "2", "10"], ["", "1", "2"]]))
    return Embedded(
        random.choice([-1, 1], size=(count, 4)).astype(np.float32),
        random.choice(["", "a", "b", "007", "7"], size=count),
        None if names is None else random.choice(names, size=count),
    )


def test_scores_equal_the_authors_evaluator(golden):
    files = [np.load(golden / "retrieval" / f"{name}.npz") for name in ("query", "gallery")]
    result = score_retrieval(*(Embedded(f["embedding"], f["identity"], f["camera"]) for f in files))
    expected = json.loads((golden / "retrieval" / "expected.json").read_text())
    assert {key: result[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert [result["CMC"][rank - 1] for rank in (1, 5, 10)] == [result[f"CMC@{rank}"] for rank in (1, 5, 10)]


def test_one_query_by_hand():
    result = score_ranking([1, 1, 2, 1, 1, 3, 2, 1], [0, 1, 0, 1, 2, 1, 2, 1])
    assert [result[key] for key in HEADLINE[:4]] == pytest.approx([25100 / 336, 1300 / 24, 400 / 7, 100])
    assert result["by_camera"] == {
        "1": {"CGM": pytest.approx(700 / 12), "queries": 1},
        "2": {"CGM": 50, "queries": 1},
    }


def test_queries_without_a_target_are_skipped():
    tenths = [[1, 2, 6, 3, 4, 5], [2, 4, 5, 3, 1, 6], [2, 3, 4, 5, 6, 1], [1, 2, 3, 4, 5, 6]]
    targets = Targets([1, 2, 3, 4], [0, 1, 2, 0], [1, 1, 1, 2, 2, 3], [1, 1, 2, 0, 1, 2])
    rows = ((index, np.array(tenths[index]) / 10) for index in targets.scored)
    result = measure(counted(rows, targets), targets)
    assert (result["mCGM"], result["mAP"], result["scored_queries"]) == pytest.approx((56.25, 200 / 3, 2))
    assert result["CMC"] == [50] + [100] * 49


@pytest.mark.parametrize(
    ("errors", "cgm", "ap"), [(0, 100, 100), (1, 95, 99.8963), (5, 64.5, 98.1977), (10, 20.1988, 88.9242)]
)
def test_figure_4_of_the_paper(errors, cgm, ap):
    ranking = []
    for camera in range(1, 11):
        ranking += [(2, camera)] * (camera > 10 - errors) + [(1, camera)] * 10
    result = score_ranking(*zip(*ranking, strict=True))
    assert (result["mCGM"], result["mAP"]) == pytest.approx((cgm, ap), abs=1e-4)


@given(items(12), items(90), st.sampled_from(distances.METRICS), st.booleans())
@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_scores_equal_a_full_sort(device, query, gallery, metric, same_items):
    query = gallery if same_items else query
    matrix = plain.distances(query.embeddings, gallery.embeddings, metric)
    expected = plain.scores(matrix, query, gallery, same_items)
    score, sets = (score_leave_one_out, [gallery]) if same_items else (score_retrieval, [query, gallery])
    if expected is None:
        with pytest.raises(InputError, match="no query has a target"):
            score(*sets, metric=metric)
        return
    result = score(*sets, metric=metric, device=device)
    plain.assert_same_scores(result, expected)
    for breakdown, key in (("by_camera", "CGM"), ("by_query_camera", "mAP")):
        groups = {} if set(expected[breakdown]) == {""} else expected[breakdown]
        assert {name: (row[key], row["queries"]) for name, row in result[breakdown].items()} == {
            name: pytest.approx((100 * np.mean(values), len(values))) for name, values in groups.items()
        }


@pytest.fixture(params=["numpy", "torch", "device"])
def small_blocks(request, monkeypatch):
    """Returns the device to score on."""
    monkeypatch.setattr(distances, "_DEVICE_BLOCK_BYTES", 4000)
    monkeypatch.setattr(distances, "_BLOCK_QUERIES", 7)
    monkeypatch.setattr(distances, "_TILE_ROWS", 64)
    monkeypatch.setattr(distances, "TORCH_FROM", 0 if request.param == "torch" else np.inf)
    return DEVICE if request.param == "device" else "cpu"


@pytest.mark.parametrize("metric", distances.METRICS)
def test_blocks_and_backends_change_nothing(small_blocks, metric):
    query, gallery = plain.clustered(30, seed=1), plain.clustered(150)
    gallery.embeddings.flags.writeable = False
    expected = plain.scores(plain.distances(query.embeddings, gallery.embeddings, metric), query, gallery)
    plain.assert_same_scores(score_retrieval(query, gallery, metric=metric, device=small_blocks), expected)


@pytest.mark.parametrize("queries", [1, 9])
@pytest.mark.parametrize("position", [0, 63, 64, 130])
def test_copies_of_an_embedding_rank_in_gallery_order(small_blocks, queries, position):
    random = np.random.default_rng(position)
    query = Embedded(random.normal(size=(queries, 300)), np.ones(queries, int))
    gallery = Embedded(np.tile(random.normal(size=300), (131, 1)), (np.arange(131) == position).astype(int))
    assert score_retrieval(query, gallery, device=small_blocks)["mAP"] == pytest.approx(100 / (position + 1))


@pytest.mark.parametrize("options", [{"rerank": True}, {"expand": True}])
def test_reranking_and_expansion_are_the_same_on_a_device(options):
    query, gallery = plain.clustered(30, noise=1.5, seed=1), plain.clustered(150, noise=1.5)
    found = score_retrieval(query, gallery, device=DEVICE, **options)
    plain.assert_same_scores(found, score_retrieval(query, gallery, **options))


def test_neither_the_matrix_nor_a_copy_of_the_gallery_is_held(monkeypatch):
    monkeypatch.setattr(distances, "BLOCK_BYTES", 2**20)
    query, gallery = plain.clustered(256, 500, 256, seed=1), plain.clustered(20_000, 500, 256)
    tracemalloc.start()
    score_retrieval(query, gallery)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * min(gallery.embeddings.nbytes, 4 * len(query) * len(gallery))


def test_small_inputs_import_nothing_heavy():
    code = (
        "import sys, numpy as np, mmmcia.retrieval.gallery; from mmmcia.retrieval.scores import *;"
        "items = Embedded(np.eye(2), np.arange(2)); score_retrieval(items, items);"
        "print({'torch', 'scipy', 'mmengine'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_numbers_and_text_name_the_same_identity():
    assert score_retrieval(labelled([7]), labelled(["007", "7"]))["mAP"] == 50


def test_an_embedding_of_zeros_is_at_right_angles_to_everything():
    gallery = Embedded(np.array([[-1, 0], [0, 0], [1, 0]]), np.array([2, 1, 2]))
    assert score_retrieval(labelled([1]), gallery)["mAP"] == 50


@pytest.mark.parametrize(
    ("query", "gallery", "cause"),
    [
        (labelled([1, 2], ["c1", "c1"]), labelled([1, 2], ["c1", "c1"]), "seen by camera c1 only"),
        (labelled([1, 2], [1, 2]), labelled([1, 2], [1, 2]), "seen by one camera only"),
        (labelled([1]), labelled([2]), "no query's identity appears"),
        (labelled([""]), labelled([""]), "no query's identity appears"),
        (labelled([]), labelled([1]), "no queries"),
        (labelled([1]), labelled([]), "gallery is empty"),
    ],
)
def test_the_cause_of_having_no_target_is_named_from_labels_alone(query, gallery, cause):
    with pytest.raises(InputError, match=cause):
        score_retrieval(query, gallery)
    with pytest.raises(InputError, match=cause):
        check_targets(query.identities, query.cameras, gallery.identities, gallery.cameras)


@pytest.mark.parametrize(
    ("embeddings", "options", "cause"),
    [
        (np.ones((2, 3)), {}, "2 wide and gallery embeddings 3"),
        (np.array([[1, 1], [1, np.nan]]), {}, "gallery embeddings, row 1: NaN"),
        (np.array([[1, 1], [1, 1e300]]), {}, "gallery embeddings, row 1: NaN, infinite or huge"),
        (np.ones(2), {}, r"must be \(rows, width\)"),
        (np.ones((3, 2)), {}, r"identities has shape \(2,\), for 3"),
        (np.ones((2, 2)), {"metric": "l1"}, "choose cosine or euclidean"),
        (np.ones((2, 2)), {"device": "gpu"}, "unknown device 'gpu'"),
    ],
)
def test_bad_input_is_named(embeddings, options, cause):
    with pytest.raises(InputError, match=cause):
        score_retrieval(labelled([1]), Embedded(embeddings, np.array([1, 2])), **options)


def test_an_item_never_finds_itself():
    with pytest.raises(InputError, match="no identity has two images"):
        score_leave_one_out(labelled([1, 2, 3]))
    assert score_leave_one_out(labelled([2, 1, 1]))["CMC"][:2] == [0, 100]


def test_draws_put_one_image_of_each_identity_in_the_gallery():
    identities = np.array(["a", "b", "", "a", "a", "", "c", "b"])
    galleries = [draw_gallery(identities, np.random.default_rng(seed)) for seed in range(30)]
    assert {tuple(sorted(identities[gallery])) for gallery in galleries} == {("", "", "a", "b", "c")}
    assert set(np.concatenate(galleries)) == set(range(8))


@pytest.mark.parametrize("rerank", [False, True])
def test_draws_are_averaged_and_ignore_cameras(rerank):
    items = plain.clustered(80, noise=1.5)
    random, each = np.random.default_rng(3), []
    for _ in range(3):
        gallery = draw_gallery(items.identities, random)
        split = np.delete(np.arange(80), gallery), gallery
        sets = [Embedded(items.embeddings[rows], items.identities[rows]) for rows in split]
        each.append(score_retrieval(*sets, rerank=rerank)["mAP"])
    one_camera = Embedded(items.embeddings, items.identities, np.zeros(80, int))
    result = score_draws(one_camera, draws=3, seed=3, rerank=rerank)
    assert (result["mAP"], result["deviation"]["mAP"]) == pytest.approx((np.mean(each), np.std(each)))
    assert result["deviation"]["mAP"] > 0
    assert result["scored_queries"] == 68
    assert "3 draws (seed 3)" in result["protocol"]
    assert json.loads(json.dumps(result)) == result
