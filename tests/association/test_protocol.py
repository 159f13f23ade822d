"""The published protocol, against the authors' evaluator and a loop over pairs."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import reduce
from itertools import combinations, permutations

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from mmmcia.association.distances import asnet
from mmmcia.association.epipolar import epipolar_distances, view_angles
from mmmcia.association.matching import match_views
from mmmcia.association.protocol import score_association
from mmmcia.association.scores import count_right_ids, solution_scores
from mmmcia.datasets.readers.embeddings import read_scene_embeddings
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.datasets.readers.wildtrack import read_wildtrack
from mmmcia.structures import Scene, View
from mmmcia.utils.errors import InputError


@pytest.fixture(scope="module")
def reference(golden):
    scenes = read_messytable(golden / "association/labels.json")
    embeddings = read_scene_embeddings(golden / "association/embeddings.npz", scenes)
    return scenes, embeddings, json.loads((golden / "association/expected.json").read_text())


def labelled(name, *views):
    parts = (
        View(str(n), np.tile([0.0, 0, 9, 9], (len(ids), 1)), identities=np.array(list(ids), str))
        for n, ids in enumerate(views)
    )
    return Scene(name, tuple(parts))


@pytest.mark.parametrize("key", ["appearance", "esc"])
def test_scores_equal_the_authors(reference, key):
    scenes, embeddings, expected = reference
    scores = score_association(scenes, embeddings, esc=key == "esc")
    for name, value in expected[key].items():
        # Equal integer costs can be resolved either way, which moves a view pair or two.
        assert scores[name] == pytest.approx(value, abs=0.5 if name in ("IPAA-90", "IPAA-80") else 1e-5)
    for name in ("view_pairs", "instance_pairs", "true_pairs"):
        assert scores[name] == expected[name]


@pytest.mark.parametrize("breakdown", ["by_duplication", "by_angle"])
def test_breakdowns_equal_the_authors(reference, breakdown):
    scenes, embeddings, expected = reference
    found = score_association(scenes, embeddings)[breakdown]
    assert list(found) == list(expected[breakdown])
    base = next(iter(expected[breakdown].values()))["AP"]
    for group, figures in expected[breakdown].items():
        assert {name: found[group][name] for name in figures} == pytest.approx(figures, abs=1e-4)
        assert found[group]["normAP"] == pytest.approx(figures["AP"] / base, abs=1e-5)


def test_a_difficulty_scores_as_its_scenes_do_alone(reference):
    scenes, embeddings, _ = reference
    levels = {"easy": [s.name for s in scenes[:2]], "hard": [s.name for s in scenes[2:]]}
    found = score_association(scenes, embeddings, difficulty=levels)["by_difficulty"]["hard"]
    easy, hard = (score_association(scenes[part], embeddings[part]) for part in (slice(2), slice(2, None)))
    assert found["AP"] == pytest.approx(hard["AP"])
    ratio = hard["by_duplication"]["SPD"]["AP"] / easy["by_duplication"]["SPS"]["AP"]
    assert found["SPD"]["normAP"] == pytest.approx(ratio)


def test_epipolar_term_and_angle_equal_the_authors(reference):
    scenes, _, expected = reference
    first, second = scenes[0].views[:2]
    pair = expected["first_view_pair"]
    row, column = (
        v.identities.tolist().index(i) for v, i in zip((first, second), pair["instances"], strict=True)
    )
    assert epipolar_distances(scenes[0])[row, len(first) + column] == pytest.approx(
        pair["epipolar"], rel=1e-6
    )
    assert view_angles([first.calibration, second.calibration])[0, 1] == pytest.approx(pair["angle"])
    with pytest.raises(InputError, match="needs the calibration of camera 2"):
        epipolar_distances(Scene("two", (first, replace(second, calibration=None))))


def test_wildtracks_true_pairs_lie_near_their_epipolar_lines(shared):
    true, false = [], []
    for scene in read_wildtrack(shared("data/wildtrack-labels"))[::20]:
        distances, same = epipolar_distances(scene), scene.codes()[:, None] == scene.codes()
        across = scene.view_of_box[:, None] < scene.view_of_box
        true += distances[across & same].tolist()
        false += distances[across & ~same].tolist()
    assert np.median(true) < np.median(false) / 10


def test_costs_are_capped_before_the_assignment():
    # Solved as it stands, the diagonal would win and the cut would then leave only (0, 0).
    rows, columns = match_views(np.pad([[0.5, 0.1], [5.0, 0.8]], ((0, 2), (2, 0))), np.array([0, 2, 4]))
    assert (rows.tolist(), columns.tolist()) == ([0], [3])


def slow_scores(scenes, embeddings):
    blocks = [
        (a.identities, b.identities, np.linalg.norm(x[:, None] - y, axis=2))
        for scene, values in zip(scenes, embeddings, strict=True)
        for (a, x), (b, y) in combinations(zip(scene.views, scene.split(values), strict=True), 2)
    ]
    pairs = [(d[i, j], a[i] == b[j]) for a, b, d in blocks for i, j in np.ndindex(d.shape)]
    distances, same = map(np.array, zip(*pairs, strict=True))
    reached = next(d for d in sorted(distances[same]) if (distances[same] <= d).mean() >= 0.95)
    shares = []
    for a, b, d in blocks:
        cost = np.minimum((d / np.percentile(distances, 95) * 1000).astype(int), 701)
        size = max(d.shape)
        options = [
            [(i, j) for i, j in enumerate(p) if i < len(a) and j < len(b)] for p in permutations(range(size))
        ]
        best = min(options, key=lambda option: sum(cost[pair] for pair in option))
        matched = [(a[i], b[j]) for i, j in best if cost[i, j] <= 700]
        right = [
            (x, x) in matched if x in a and x in b else all(x not in m for m in matched) for x in {*a, *b}
        ]
        shares += [np.mean(right)] if right else []
    return {
        "AP": 100 * average_precision_score(same, -distances),
        "FPR-95": 100 * (distances[~same] <= reached).mean(),
        **{f"IPAA-{x}": 100 * np.mean(np.array(shares) >= x / 100) for x in (100, 90, 80)},
    }


@pytest.mark.parametrize("seed", range(12))
def test_scores_equal_a_loop_over_pairs(seed):
    rng = np.random.default_rng(seed)
    scenes = [
        labelled(str(n), *(rng.permutation(list("abcdef"))[: rng.integers(5)] for _ in range(4)))
        for n in range(4)
    ]
    tied = seed % 2  # ties in distance; the matching of ties is not defined, so IPAA is then left out
    embeddings = [np.eye(6)[s.codes()] + rng.normal(0, 0.3, (len(s), 6)) for s in scenes]
    embeddings = [values.round() for values in embeddings] if tied else embeddings
    expected = slow_scores(scenes, embeddings)
    scores = score_association(scenes, embeddings)
    for name in list(expected)[: 2 if tied else None]:
        assert scores[name] == pytest.approx(expected[name])


@pytest.mark.parametrize("seed", range(4))
def test_breakdowns_equal_a_loop_over_pairs(seed):
    rng = np.random.default_rng(seed)

    def view(camera):  # an identity's class may differ between views, or be missing
        ids = rng.permutation(list("abcdef"))[: rng.integers(7)]
        classes, subclasses = rng.choice(["", "x", "y", "z"], (2, len(ids)))
        return View(camera, np.zeros((len(ids), 4)), identities=ids, classes=classes, subclasses=subclasses)

    scenes = [Scene(str(n), tuple(map(view, "pqrs"[: 4 - n % 4]))) for n in range(12)]
    embeddings = [(np.eye(6)[s.codes()] + rng.normal(0, 0.4, (len(s), 6))).round() for s in scenes]
    levels = {"first": list("012345"), "overlapping": list("456789")}
    groups = defaultdict(list)
    for scene, values in zip(scenes, embeddings, strict=True):
        for (a, x), (b, y) in combinations(zip(scene.views, scene.split(values), strict=True), 2):
            for i, j in np.ndindex(len(a), len(b)):
                pair = (a.identities[i] == b.identities[j], -np.linalg.norm(x[i] - y[j]))
                for prefix, own, others in (("SP", a.classes, b.classes), ("SB", a.subclasses, b.subclasses)):
                    duplicated = own[i] and own[i] in others[b.identities != a.identities[i]]
                    name = prefix + ("D" if duplicated else "S")
                    groups["by_duplication", name].append(pair)
                    for level, names in levels.items():
                        if scene.name in names and prefix == "SP":
                            groups["by_difficulty", level, name].append(pair)
                            groups["by_difficulty", level].append(pair)
    scores = score_association(scenes, embeddings, difficulty=levels)
    assert len(groups) == 10
    for path, pairs in groups.items():
        expected = 100 * average_precision_score(*zip(*pairs, strict=True))
        assert reduce(dict.get, path, scores)["AP"] == pytest.approx(expected)


def test_right_ids_by_hand():
    # a and b are shared, c and d are single. a is matched, and c wrongly takes b.
    scene = labelled("pair", "abc", "abd")
    assert count_right_ids(scene, scene.codes(), np.array([0, 2]), np.array([3, 4])).tolist() == [[2, 4]]


def test_solution_scores_by_hand():
    scenes = [labelled("right", "ab", "ba"), labelled("split", "ab", "ab", "a")]
    scores = solution_scores(scenes, [np.array([0, 1, 1, 0]), np.array([0, 1, 0, 1, 2])])
    assert scores == {"IPAA-100": 50, "IPAA-90": 50, "IPAA-80": 50, "F1": 80, "whole scenes": 50}


def test_an_embedding_that_is_not_finite_is_named():
    with pytest.raises(InputError, match="scene pair, box 3: the embedding holds NaN"):
        score_association([labelled("pair", "ab", "ab")], [np.array([[0], [1], [np.nan], [1]])])


def test_one_camera_is_refused():
    with pytest.raises(InputError, match="no identity is seen by two cameras"):
        score_association([labelled("alone", "ab")], [np.eye(2)])


def test_asnet_distance_by_hand():
    # The centres have cosine 0.6 and differ by √20; the surroundings differ by 2.
    distance = asnet(np.array([[5.0, 0, 0, 0]]), np.array([[3.0, 4, 2, 0]]))
    assert distance[0, 0] == pytest.approx(0.4 * 20**0.5 + 0.6 * 2)
