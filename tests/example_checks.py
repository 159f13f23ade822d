"""What the docs' examples must leave behind, on the labelled files that test_docs.py gives them."""

import csv
import json
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ROOT

from mmmcia.apis import load_model, score_tracking
from mmmcia.association.solver import Rig
from mmmcia.datasets.readers.messytable import read_messytable
from mmmcia.retrieval.gallery import Gallery


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def pairs(labels):
    return {(i, j) for (i, first), (j, second) in combinations(enumerate(labels), 2) if first == second}


def golden(task):
    return json.loads((ROOT / "tests/golden" / task / "expected.json").read_text())


def assert_scores(args, printed, expected):
    saved = json.loads(args.out.read_text())
    assert {name: saved[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert all(f"{value:.2f}" in printed for value in expected.values())


def check(args, printed):
    assert "No problems" in printed and str(len(rows(args.input))) in printed
    assert len(list(args.out.glob("sample_*.png"))) == 3


def associate(args, printed):
    given, result = rows(args.input), rows(args.out)
    assert [{name: row[name] for name in given[0]} for row in result] == given
    true, found = (pairs([(row["scene"], row[name]) for row in result]) for name in ("identity", "object_id"))
    f1 = 200 * len(true & found) / (len(true) + len(found))
    assert f1 > 90 and f"{f1:.2f}" in printed
    assert ("world_z" in result[0]) == bool(args.calibration)
    if args.report:
        assert all(scene in args.report.read_text() for scene in {row["scene"] for row in given})


def rig(args, printed):
    assert set(Rig.load(args.out).sizes) == {row["camera"] for row in rows(args.input)}


def track(args, printed):
    assert score_tracking("labels.csv", args.out)["IDF1"] > 85  # a tracker for each camera gets about 50
    if args.mot:
        lines = {file.stem: len(file.read_text().splitlines()) for file in args.mot.iterdir()}
        assert lines == Counter(row["camera"] for row in rows(args.out) if row["track_id"])
    if args.save_rig:
        assert set(Rig.load(args.save_rig).sizes) == {"cam1", "cam2"}


def score_tracks(args, printed):
    scores = score_tracking(args.labels, args.tracks)
    assert_scores(args, printed, {name: scores[name] for name in ("IDF1", "HOTA", "MOTA")})


def score_association(args, printed):
    expected = golden("association")["esc" if args.esc else "appearance"]
    if args.out:
        assert_scores(args, printed, {name: expected[name] for name in ("AP", "FPR-95", "IPAA-100")})
    if args.solve:
        published, _, solver = printed.partition("Scene solver: estimated geometry, fitted weights")
        assert f"{expected['AP']:.2f}" in published and float(solver.split("%")[1].split()[0]) > 80


def score_retrieval(args, printed):
    saved, plain = json.loads(args.out.read_text()), golden("retrieval")
    assert "re-rank" in saved["protocol"] and saved["scored_queries"] == plain["scored_queries"]
    assert saved["mAP"] > plain["mAP"] + 1 and f"{saved['mAP']:.2f}" in printed


def index(args, printed):
    crops = [row for row in rows(args.input) if row["split"] == args.split]
    assert Gallery.open(args.gallery).identities.tolist() == [row["identity"] for row in crops]


def search(args, printed):
    images = Gallery.open(args.gallery).images.tolist()
    embeddings = load_model(args.model).embed([args.input, *images])
    query, *others = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    best = np.sort(others @ query)[::-1][: args.top_k]
    assert [float(row["score"]) for row in rows(args.out)] == pytest.approx(best, abs=5e-3)
    assert args.input.name in args.report.read_text()


def embed(args, printed):
    saved, given = np.load(args.out), rows(args.input)
    assert saved["image"].tolist() == [row["image"] for row in given]
    last = load_model(args.model).embed([given[-1]["image"]])
    assert np.linalg.norm(saved["embedding"] - last, axis=1).argmin() == len(given) - 1


def entries(args, printed):
    assert [(row["image"], row["identity"]) for row in rows(args.out)] == [
        ("left.jpg", "van 7"),
        ("right.jpg", "taxi"),
    ]


def remove(args, printed):
    assert Gallery.open(args.gallery).identities.tolist() == (["van 7"] if args.identity else [])


def tested(args, printed):
    saved = json.loads(args.out.read_text())
    assert_scores(args, printed, {"AP": saved["AP"], "IPAA-80": saved["IPAA-80"]})
    assert {file.suffix for file in args.show_dir.iterdir()} >= {".html", ".png"}


def export(args, printed):
    assert args.out.stat().st_size > 10_000  # the page's check runs it


def explain(args, printed):
    patches, heat = np.split(np.asarray(Image.open(args.out), float), 2)
    for image, box, patch in zip(
        args.pair, np.reshape(args.boxes, (2, 4)), np.hsplit(patches, 2), strict=True
    ):
        shown = np.asarray(Image.open(image).crop(tuple(box)), float).mean((0, 1))
        middle = slice(len(patch) // 4, -len(patch) // 4)  # at a zoom-out of 2
        assert patch[middle, middle].mean((0, 1)) == pytest.approx(shown, abs=20)
    assert np.abs(heat - patches).mean() > 20


def own_data(names):
    result, on_the_map = names["result"], names["on_the_map"]
    first = result.positions[result.object_ids["1"][1]]
    for view, box in zip(
        names["scene"].views, (names["boxes"]["1"][1], names["boxes"]["2"][0]), strict=False
    ):
        x, y, depth = view.calibration.intrinsic @ (
            view.calibration.rotation @ first + view.calibration.translation
        )
        assert box[0] < x / depth < box[2] and box[1] < y / depth < box[3]
    assert on_the_map.object_ids["2"][0] == on_the_map.object_ids["1"][1]
    assert on_the_map.map_positions.shape == (2, 2) and np.isfinite(on_the_map.map_positions).all()


def models(names):
    ours = load_model("reid.pth", precision="fp32").embed(["query.jpg", "left.jpg"])
    near, far = np.linalg.norm(ours - names["embeddings"], axis=1)
    assert near < 0.02 * far


def solver(names):
    assert pairs(names["solution"].object_ids.tolist()) == pairs(names["scene"].codes().tolist())
    assert len(Rig.load("rig.json").sizes) == len(names["scene"].views)


def generated(names):
    counts = [len(read_messytable(f"scenes/labels/{split}.json")) for split in ("train", "val", "test")]
    assert counts == [2, 1, 1] and {Image.open(f).size for f in Path("scenes/images").iterdir()} == {
        (960, 540)
    }
    assert Counter(row["split"] for row in rows("vehicles/crops.csv")) == {"train": 48, "val": 24, "test": 24}


AFTER_COMMAND = {
    **{f.__name__: f for f in (check, associate, rig, track, index, search, embed, remove, export, explain)},
    "list": entries,
    "test": tested,
    "score association": score_association,
    "score retrieval": score_retrieval,
    "score tracking": score_tracks,
}
AFTER_PAGE = {
    "own-data.md": own_data,
    "models.md": models,
    "solver.md": solver,
    "generated-scenes.md": generated,
}
