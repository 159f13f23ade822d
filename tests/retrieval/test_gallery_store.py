"""A gallery on disk: stored formats, damage, killed writers and several at once."""

import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from mmmcia.retrieval import format1
from mmmcia.retrieval.gallery import Gallery, merge_into_gallery, remove_from_gallery
from mmmcia.utils.errors import InputError

FIXTURES = {version: Path(__file__).parent / f"gallery-format-{version}" for version in (1, 2)}
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def add(path, names):
    embeddings = np.random.default_rng(0).normal(size=(len(names), 3))
    return merge_into_gallery(path, embeddings, list(names), None, None, model="fixture", cut=None).size


def content(path):
    gallery = Gallery.open(path)
    found = gallery.search(np.eye(3), model="fixture", top_k=10**6)
    columns = gallery.images, gallery.identities, gallery.cameras, found.indices, found.scores
    return gallery.cut, [column.tolist() for column in columns]


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def start(job, *arguments):
    process = multiprocessing.get_context("fork").Process(target=job, args=arguments)
    process.start()
    return process


def exit_code(process):
    process.join()
    return process.exitcode


@pytest.mark.parametrize("version", FIXTURES)
def test_each_stored_format_opens_unchanged(version):
    folder = shutil.copytree(FIXTURES[version], "g")
    gallery = Gallery.open(folder)
    assert (gallery.model, gallery.cut, len(gallery)) == ("fixture", 0.7, 4)
    last = "b.jpg" if version == 1 else str(Path("crops/b.jpg").resolve())
    assert gallery.images.tolist() == ["a.jpg", "c.jpg", "车/d.jpg", last]
    assert gallery.identities.tolist() == ["007", "", "8", "9"]
    assert gallery.cameras.tolist() == ["north", "south", "", "east"]
    matches = gallery.search(np.array([[0, 5, 0]]), model="fixture", top_k=2)
    assert (matches.indices.tolist(), matches.matched.tolist()) == ([[3, 2]], [[True, False]])
    np.testing.assert_allclose(matches.scores, [[0.8, 0.6]], atol=1e-6)
    assert files(folder) == files(FIXTURES[version])
    assert add(folder, "xyz") == 7


def test_the_first_change_migrates_format_1_whole_and_leaves_none_of_its_files():
    folder = Path(shutil.copytree(FIXTURES[1], "g"))
    (folder / "notes.json").write_text("the user's own")
    add(folder, "")
    assert content(folder) == content(FIXTURES[1])
    assert sorted(files(folder)) == ["gallery.sqlite", "notes.json"]


def add_many(folder):
    add(folder, ["a.jpg", *map(str, range(1500))])


def remove_one(folder):
    remove_from_gallery(folder, identities=["007"])


def killed_at_step(job, folder, step):
    """Count SQL statements, runs of SQLite's instructions and deletions of files, and die at one."""
    steps, connect, unlink = itertools.count(), sqlite3.connect, os.unlink

    def tick(*_):
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def watched(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the file
        database.set_trace_callback(lambda sql: "VALUES (NULL" in sql or tick())
        database.set_progress_handler(tick, 10_000)
        return database

    sqlite3.connect, Path.unlink = watched, lambda path: tick() or unlink(path)
    job(folder)


@forks
@pytest.mark.parametrize("version", FIXTURES)
@pytest.mark.parametrize("job", [add_many, remove_one])
def test_a_writer_killed_at_any_step_leaves_the_gallery_as_before_or_as_after(version, job):
    folder = Path("g")
    before = content(shutil.copytree(FIXTURES[version], folder))
    job(folder)
    after, finished = content(folder), []
    for step in itertools.count():
        shutil.rmtree(folder)
        if exit_code(start(killed_at_step, job, shutil.copytree(FIXTURES[version], folder), step)) == 0:
            break
        found = content(folder)
        assert found in (before, after)
        finished.append(found == after)
        add(folder, "z")  # the next writer carries on, and clears up
        assert Gallery.open(folder).images.tolist() == [*found[1][0], "z"]
        assert list(files(folder)) == ["gallery.sqlite"]
        if job is remove_one and found == after:
            assert b"a.jpg" not in files(folder)["gallery.sqlite"]
    assert finished == sorted(finished) and set(finished) == {False, True}


@forks
def test_a_writer_killed_while_it_creates_a_gallery_leaves_a_usable_folder():
    for step in itertools.count():
        if exit_code(start(killed_at_step, lambda folder: add(folder, "ab"), f"g{step}", step)) == 0:
            break
        assert add(f"g{step}", "abc") == 3
    assert step > 10


@forks
@pytest.mark.parametrize("version", [None, 1])
def test_four_writers_and_a_reader_at_once_lose_nothing(version):
    kept = list(Gallery.open(shutil.copytree(FIXTURES[version], "g")).images) if version else []

    def write(name):
        for number in range(10):
            add("g", [f"{name}{number}", f"brief {name}"])
            remove_from_gallery("g", images=[f"brief {name}"])

    writers = [start(write, name) for name in "wxyz"]
    while version and any(writer.is_alive() for writer in writers):
        assert list(Gallery.open("g").images[:4]) == kept
    assert list(map(exit_code, writers)) == [0] * 4
    assert sorted(Gallery.open("g").images) == sorted(kept + [f"{x}{n}" for x in "wxyz" for n in range(10)])


def test_a_reader_outlives_a_migration(monkeypatch):
    read = format1.read_entries

    def migrate_first(folder):
        monkeypatch.setattr(format1, "read_entries", read)
        add(folder, "xyz")
        return read(folder)

    monkeypatch.setattr(format1, "read_entries", migrate_first)
    assert len(Gallery.open(shutil.copytree(FIXTURES[1], "g"))) == 7


@pytest.mark.parametrize("version", FIXTURES)
def test_a_full_disk_loses_nothing(monkeypatch, version):
    def connect(*arguments, connect=sqlite3.connect, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 5")
        return database

    before = content(shutil.copytree(FIXTURES[version], "g"))
    monkeypatch.setattr(sqlite3, "connect", connect)
    with pytest.raises(InputError, match="disk is full"):
        add_many("g")
    assert content("g") == before


@pytest.mark.parametrize("pattern", ["6*.f32", "6*.json", "gallery.json"])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut off", "one bit"])
def test_a_damaged_file_of_format_1_is_named_and_not_migrated(pattern, damage):
    (path,) = Path(shutil.copytree(FIXTURES[1], "g")).glob(pattern)
    stored = path.read_bytes()
    path.unlink()
    flipped = stored[:12] + bytes([stored[12] ^ 1]) + stored[13:]
    if damage != "missing":
        path.write_bytes({"empty": b"", "cut off": stored[:-5], "one bit": flipped}[damage])
    before = files("g")
    for action in (Gallery.open, lambda folder: add(folder, "x")):
        with pytest.raises(InputError, match=path.name if before.get("gallery.json") else "gallery"):
            action("g")
    assert files("g").items() >= before.items()


@pytest.mark.parametrize("change", [{"name": "../elsewhere"}, {"replaced": [4]}, {"rows": 10**12}])
def test_a_wrong_manifest_is_refused(change):
    path = Path(shutil.copytree(FIXTURES[1], "g")) / "gallery.json"
    manifest = json.loads(path.read_text())
    manifest["segments"][0].update(change)
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"gallery\.json"):
        Gallery.open("g")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda stored: stored[: len(stored) // 2], "damaged"),
        (lambda stored: b"query,rank\n" * 100, "damaged"),
        (lambda stored: stored.replace(np.float32(0.8).tobytes(), np.float32(0.81).tobytes()), "checksum"),
        (lambda stored: stored[:63] + b"\3" + stored[64:], "format 3 needs a newer mmmcia"),
    ],
)
def test_a_damaged_or_newer_database_is_named(damage, cause):
    path = Path(shutil.copytree(FIXTURES[2], "g")) / "gallery.sqlite"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"gallery\.sqlite: .*{cause}"):
        Gallery.open("g")
