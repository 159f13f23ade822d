"""VeRi-776's image-to-track protocol, from arrays, files and a config."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from retrieval import plain_retrieval as plain
from support import DEVICE, TINY, figures

from mmmcia.datasets.readers.track_lists import TrackList
from mmmcia.retrieval.scores import Embedded, score_retrieval
from mmmcia.utils.errors import InputError
from mmmcia.utils.images import write_image


def by_best_image(matrix, query, gallery, tracks):
    members = {}
    for image, track in enumerate(tracks):
        members.setdefault(track or image, []).append(image)
    firsts = [images[0] for images in members.values()]
    nearest = np.array([[min(row[images]) for images in members.values()] for row in matrix])
    cameras = None if gallery.cameras is None else gallery.cameras[firsts]
    return plain.scores(nearest, query, Embedded(nearest.T, gallery.identities[firsts], cameras))


def tracks_in(gallery, seed):
    """Up to two tracks for an identity in a camera, scattered through the gallery, and some lone images."""
    passes = np.random.default_rng(seed).integers(3, size=len(gallery))
    return [f"{labels} {n}" if n else "" for labels, n in zip(plain.labels(gallery), passes, strict=True)]


def test_a_track_counts_once_at_its_nearest_image():
    query = Embedded(np.zeros((1, 1)), np.array(["a"]), np.array([1]))
    # By distance: junk, two images of one error, a target, an error, and both targets' other images.
    gallery = Embedded(np.arange(1.0, 8)[:, None], np.array(list("abbacaa")), np.array([1, 2, 2, 2, 2, 3, 2]))
    scores = score_retrieval(query, gallery, tracks=np.array([0, 1, 1, 2, 3, 4, 2]), metric="euclidean")
    assert scores["mAP"] == pytest.approx(100 * (1 / 2 + 2 / 4) / 2) and scores["CMC"][:2] == [0, 100]
    assert scores["protocol"].startswith(
        "Image to track, 1 queries against a gallery of 7 images in 5 tracks"
    )


@given(
    st.integers(0, 2**16),
    st.sampled_from(["cosine", "euclidean"]),
    st.sampled_from(["cpu", DEVICE]),
    st.booleans(),
)
def test_scores_are_those_of_a_plain_loop_even_with_ties(seed, metric, device, with_cameras):
    random = np.random.default_rng(seed)
    query, gallery = (
        Embedded(
            random.choice([-1, 1], size=(count, 4)).astype(np.float32),
            random.choice(["a", "b", "c", ""], size=count),
            random.choice(["1", "2", "3"], size=count) if with_cameras else None,
        )
        for count in (12, 50)
    )
    tracks = tracks_in(gallery, seed)
    expected = by_best_image(
        plain.distances(query.embeddings, gallery.embeddings, metric), query, gallery, tracks
    )
    plain.assert_same_scores(
        score_retrieval(query, gallery, tracks=tracks, metric=metric, device=device), expected
    )


@pytest.mark.parametrize(("rerank", "expand"), [(True, False), (False, True)])
def test_images_are_reranked_or_expanded_before_their_tracks_are_ranked(rerank, expand):
    query, gallery = plain.clustered(20, noise=1.5, seed=1), plain.clustered(200, noise=1.5, seed=2)
    pool, tracks = np.concatenate([query.embeddings, gallery.embeddings]), tracks_in(gallery, 0)
    matrix = plain.reranked(pool, "cosine") if rerank else plain.distances(*[plain.expanded(pool)] * 2)
    options = {"rerank": True, "k1": 20, "k2": 6} if rerank else {"expand": expand}
    expected = by_best_image(matrix[:20, 20:], query, gallery, tracks)
    plain.assert_same_scores(score_retrieval(query, gallery, tracks=tracks, **options), expected)


@pytest.mark.parametrize(
    ("tracks", "message"),
    [("xyx", "track x has images of two identities, 'a' and 'b'"), ("xxy", "two cameras"), ("xy", "shape")],
)
def test_a_track_is_one_identity_in_one_camera(tracks, message):
    gallery = Embedded(np.ones((3, 2)), np.array(list("aab")), np.array([1, 2, 1]))
    with pytest.raises(InputError, match=message):
        score_retrieval(gallery, gallery, tracks=np.array(list(tracks)))


@pytest.mark.parametrize(
    "text",
    [
        "0002_c002_t0175 a.jpg c.jpg \n0002_c003_t0483 b.JPG \n",
        "\ufeffa.jpg\timage_test\\c.jpg\r\nb.JPG\r\n\r\n",
    ],
)
def test_a_list_is_read_with_or_without_the_tracks_names(text):
    Path("tracks.txt").write_bytes(text.encode())
    tracks = TrackList("tracks.txt").tracks_of(["x/a.jpg", "b.JPG", "/y/c.jpg"])
    assert tracks.tolist() == ["on line 1", "on line 2", "on line 1"]


@pytest.mark.parametrize(
    ("text", "images", "message"),
    [
        ("t a.jpg\nu a.jpg", ["a.jpg"], "line 2: a.jpg is on line 1 too"),
        ("1 2 3", ["a.jpg"], "line 1: expected .* '2' is no image"),
        ("t a.jpg\nu", ["a.jpg"], "line 2: expected .* 'u' is no image"),
        ("t a.jpg", ["a.jpg", "b.jpg"], "no track has the gallery's image b.jpg"),
        ("t a.jpg b.jpg", ["a.jpg"], "line 1: the gallery has no image b.jpg"),
        ("t a.jpg", ["x/a.jpg", "y/a.jpg"], "cannot tell x/a.jpg from y/a.jpg"),
    ],
)
def test_a_list_that_does_not_fit_the_gallery_is_refused(text, images, message):
    Path("tracks.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        TrackList("tracks.txt").tracks_of(images)


def test_a_config_and_the_score_command_agree_with_the_plain_loop(mmmcia, trained):
    random, lines = np.random.default_rng(0), []
    for identity, camera, visit in np.ndindex(4, 2, 2):
        names = [f"{identity:04}_c{camera + 1:03}_{visit}000{frame}_0.jpg" for frame in range(3)]
        lines.append(f"{identity:04}_c{camera + 1:03}_t{visit:04} {' '.join(names)} \n")
        for name in (f"image_query/{names[0]}", *(f"image_test/{name}" for name in names)):
            write_image(Path("veri", name), random.integers(256, size=(4, 4, 3), dtype=np.uint8))
    Path("test_track.txt").write_text("".join(lines))
    model, exact = trained("retrieval"), ("--precision", "fp32")
    options = (
        "layout=veri776",
        "test_dataloader.dataset.split=[query,gallery]",
        "test_evaluator.tracks=test_track.txt",
    )
    mmmcia(
        "test",
        TINY["retrieval"],
        model,
        "--data-root",
        "veri",
        *exact,
        "--out",
        "a.json",
        "--cfg-options",
        *options,
    )

    sides = []
    for side, folder in (("query", "veri/image_query"), ("gallery", "veri/image_test")):
        mmmcia(
            "embed",
            folder,
            "--pattern",
            "{identity}_c{camera}_*",
            "--model",
            model,
            *exact,
            "--out",
            f"{side}.npz",
        )
        sides.append(dict(np.load(f"{side}.npz")))
    query, gallery = (Embedded(side["embedding"], side["identity"], side["camera"]) for side in sides)
    mmmcia("score", "retrieval", "query.npz", "gallery.npz", "--tracks", "test_track.txt", "--out", "b.json")
    tracks = [Path(image).name[:11] for image in sides[1]["image"]]
    expected = by_best_image(plain.distances(query.embeddings, gallery.embeddings), query, gallery, tracks)
    for result in ("a.json", "b.json"):
        plain.assert_same_scores(figures(result), expected)
        assert "48 images in 16 tracks" in figures(result)["protocol"]
    assert "give the queries' file" in mmmcia(
        "score", "retrieval", "query.npz", "--tracks", "test_track.txt", fails=True
    )
