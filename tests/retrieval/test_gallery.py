import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmmcia.retrieval import search, segments
from mmmcia.retrieval.gallery import Gallery, add_to_gallery
from mmmcia.utils.errors import InputError

FIXTURE = Path(__file__).parent / "gallery-format-1"


def add(path, names, cut=None, model="m", width=4):
    embeddings = np.random.default_rng(len(names)).normal(size=(len(names), width))
    return add_to_gallery(path, embeddings, list(names), None, None, model=model, cut=cut)


def writer(path, code):
    start = "import os, sys, numpy as np; from mmmcia.retrieval.gallery import add_to_gallery\n"
    add = "add = lambda names: add_to_gallery(sys.argv[1], np.ones((len(names), 4)), names, None, None, "
    return subprocess.Popen([sys.executable, "-c", f"{start}{add}model='m', cut=None)\n{code}", str(path)])


@pytest.fixture
def folder(tmp_path):
    add(tmp_path / "gallery", "abc")
    return tmp_path / "gallery"


def test_a_gallery_of_the_first_format_opens_and_grows(tmp_path):
    gallery = Gallery.open(FIXTURE)
    assert (gallery.model, gallery.cut, len(gallery)) == ("fixture", 0.7, 4)
    assert gallery.images.tolist() == ["a.jpg", "c.jpg", "车/d.jpg", "b.jpg"]
    assert gallery.identities.tolist() == ["007", "", "8", "9"]
    assert gallery.cameras.tolist() == ["north", "south", "", "east"]
    matches = gallery.search(np.array([[0, 5, 0]]), model="fixture", top_k=2)
    assert (matches.indices.tolist(), matches.matched.tolist()) == ([[3, 2]], [[True, False]])
    np.testing.assert_allclose(matches.scores, [[0.8, 0.6]], atol=1e-6)
    assert add(shutil.copytree(FIXTURE, tmp_path / "copy"), "xyz", model="fixture", width=3) == 7


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(0, 40), max_size=25), min_size=1, max_size=6), st.integers(1, 12))
def test_a_gallery_behaves_like_a_dictionary_and_a_stable_sort(batches, top_k):
    random, entries = np.random.default_rng(top_k), {}
    queries = random.choice([-1, 1], size=(3, 4))
    with TemporaryDirectory() as path:
        for turn, names in enumerate(batches):
            embeddings = random.choice([-1, 1], size=(len(names), 4))
            for name, embedding in zip(map(str, names), embeddings, strict=True):
                entries.pop(name, None)
                entries[name] = embedding, str(turn)
            size = add_to_gallery(path, embeddings, names, [turn] * len(names), None, model="m", cut=0.5)
            assert size == len(entries)
        gallery = Gallery.open(path)
        matches = gallery.search(queries, model="m", top_k=top_k)
        assert len(list(Path(path).glob("*.f32"))) <= size.bit_length()
    assert gallery.images.tolist() == list(entries)
    assert gallery.identities.tolist() == [turn for _, turn in entries.values()]
    cosines = queries @ np.array([embedding for embedding, _ in entries.values()]).reshape(-1, 4).T / 4
    np.testing.assert_array_equal(matches.indices, np.argsort(-cosines, axis=1, kind="stable")[:, :top_k])
    np.testing.assert_array_equal(matches.scores, -np.sort(-cosines, axis=1)[:, :top_k])
    np.testing.assert_array_equal(matches.matched, matches.scores >= 0.5)


@pytest.mark.parametrize("width", [4, 16, 64])
@pytest.mark.parametrize("skipped", [0, 3, 400])
def test_faiss_gives_the_same_rows_despite_ties_and_replaced_entries(monkeypatch, width, skipped):
    pytest.importorskip("faiss")
    random = np.random.default_rng(0)
    queries, entries = (random.choice([-1, 1], (n, width)).astype("f4") / width**0.5 for n in (256, 500))
    gone = random.permutation(500)[:skipped]
    expected = search.best_rows(queries, entries, gone, 5)
    monkeypatch.setattr(search, "_FAISS_FROM_ROWS", 0)
    np.testing.assert_array_equal(search.best_rows(queries, entries, gone, 5), expected)


def test_no_queries_give_no_matches(folder):
    assert Gallery.open(folder).search(np.zeros((0, 4)), model="m").indices.shape == (0, 3)


def test_the_latest_cut_holds_and_without_one_everything_matches(folder):
    assert Gallery.open(folder).search(-np.ones((1, 4)), model="m").matched.all()
    for cut, held in ((0.5, 0.5), (None, 0.5), (np.float32(0.25), 0.25)):
        add(folder, "", cut)
        assert Gallery.open(folder).cut == held


def test_a_small_addition_rewrites_nothing(folder):
    before = {path: path.stat().st_ino for path in folder.glob("*.f32")}
    assert add(folder, "a") == 3
    assert {path: path.stat().st_ino for path in before} == before
    assert sum(path.stat().st_size for path in folder.glob("*.f32")) == 4 * 4 * 4


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda path: add(path, "d", model="other"), "embeddings of model m, not of other"),
        (lambda path: add(path, "d", width=5), "4 wide, and these 5"),
        (lambda path: add(path, "d", cut=np.nan), "from -1 to 1"),
        (lambda path: add(path, ["\udcff.jpg"]), "not valid Unicode"),
        (lambda path: add_to_gallery(path, np.eye(4), ["d"], None, None, model="m", cut=None), "1 images"),
        (lambda path: Gallery.open(path).search(np.eye(4), model="other"), "model m, not of other"),
        (lambda path: Gallery.open(path).search(np.eye(5), model="m"), "4 wide, and these 5"),
        (lambda path: Gallery.open(path).search(np.eye(4), model="m", top_k=0), "at least 1"),
        (lambda path: Gallery.open(path).search(np.full((1, 4), np.inf), model="m"), "row 0: NaN"),
        (lambda path: Gallery.open(path / "absent"), "absent: not a gallery"),
        (lambda path: add(path.parent, "d"), "not a gallery"),
        (lambda path: add(path / segments.MANIFEST, "d"), "not a gallery"),
    ],
)
def test_bad_requests_are_refused_and_change_nothing(folder, action, cause):
    before = {path: path.read_bytes() for path in folder.parent.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=cause):
        action(folder)
    assert {path: path.read_bytes() for path in folder.parent.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("pattern", ["*.f32", "?" * 32 + ".json", "gallery.json"])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut off", "one bit"])
def test_a_damaged_file_is_named(folder, pattern, damage):
    (path,) = folder.glob(pattern)
    content = path.read_bytes()
    path.unlink()
    flipped = content[:12] + bytes([content[12] ^ 1]) + content[13:]
    if damage != "missing":
        path.write_bytes({"empty": b"", "cut off": content[:-5], "one bit": flipped}[damage])
    for action in (Gallery.open, lambda folder: add(folder, "defg")):
        with pytest.raises(InputError, match=path.name):
            action(folder)


@pytest.mark.parametrize(
    ("change", "segment", "cause"),
    [
        ({"format_version": 2, "segments": "new"}, {}, "format 2 needs a newer mmmcia"),
        ({"width": 10**30}, {}, "wrong size"),
        ({}, {"name": "../elsewhere"}, "name"),
        ({}, {"replaced": [3]}, "out of range"),
        ({}, {"replaced": [0, 1, 2]}, "every row"),
        ({}, {"rows": 10**12}, "wrong size"),
    ],
)
def test_a_wrong_manifest_is_refused(folder, change, segment, cause):
    manifest = json.loads((folder / segments.MANIFEST).read_text())
    manifest["segments"][0].update(segment)
    (folder / segments.MANIFEST).write_text(json.dumps(manifest | change))
    with pytest.raises(InputError, match=cause):
        Gallery.open(folder)


@pytest.mark.parametrize("files", [0, 1, 2])
def test_a_killed_writer_loses_nothing_and_is_cleared_up_after(folder, files):
    (folder / "notes.json").write_text("the user's own")
    dying = (
        f"left = [0] * {files}; os.fsync = lambda _: left.pop() if left else os._exit(9)\nadd(list('adef'))"
    )
    assert writer(folder, dying).wait() == 9
    assert Gallery.open(folder).images.tolist() == list("abc")
    assert add(folder, "xyz") == 6
    kept = [path.suffix for path in folder.iterdir() if path.name != segments.LOCK]
    assert sorted(kept) == [".f32", ".json", ".json", ".json"]


def test_a_full_disk_loses_nothing(folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        add(folder, "adef")
    assert Gallery.open(folder).images.tolist() == list("abc")


def test_two_writers_keep_each_others_entries(tmp_path):
    writers = [writer(tmp_path / "new", f"for n in range(40): add([f'{name}{{n}}'])") for name in "ab"]
    assert [process.wait() for process in writers] == [0, 0]
    assert sorted(Gallery.open(tmp_path / "new").images) == sorted(f"{x}{n}" for x in "ab" for n in range(40))


def test_a_reader_outlives_a_merge(folder, monkeypatch):
    opened, read = Gallery.open(folder), segments.read_embeddings

    def merge_first(*arguments):
        monkeypatch.undo()
        add(folder, "defg")
        return read(*arguments)

    monkeypatch.setattr(segments, "read_embeddings", merge_first)
    assert len(Gallery.open(folder)) == 7
    assert sorted(opened.search(np.ones((1, 4)), model="m").indices[0]) == [0, 1, 2]
