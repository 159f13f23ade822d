"""What a gallery holds after additions and removals, and what it finds."""

import shutil
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmmcia.retrieval.gallery import (
    Gallery,
    add_to_gallery,
    file_digest,
    merge_into_gallery,
    remove_from_gallery,
)
from mmmcia.utils.errors import InputError


def add(path, names, cut=None, model="m", width=4):
    embeddings = np.random.default_rng(len(names)).normal(size=(len(names), width))
    return merge_into_gallery(path, embeddings, list(names), None, None, model=model, cut=cut).size


def save(**contents):
    """Stand-ins for crops: ``day_a="van"`` writes "van" to day/a."""
    for name, content in contents.items():
        path = Path(name.replace("_", "/"))
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)


def index(files, identities=None, cameras=None, gallery="g", digests=True, **options):
    """Add the files, with embeddings that follow from their contents."""
    paths = [Path(file).absolute() for file in files.split()]
    embeddings = [np.random.default_rng(zlib.crc32(path.read_bytes())).normal(size=64) for path in paths]
    options["digests"] = list(map(file_digest, paths)) if digests else None
    return merge_into_gallery(
        gallery, np.array(embeddings), paths, identities, cameras, model="m", cut=None, **options
    )


def entries(path="g"):
    gallery = Gallery.open(path)
    images = [image.removeprefix(f"{Path.cwd()}/") for image in gallery.images]
    return list(zip(images, gallery.identities, gallery.cameras, strict=True))


def said(changes):
    return [(Path(image).name, what) for image, what in changes.replaced]


@pytest.fixture
def folder(tmp_path):
    add(tmp_path / "gallery", "abc")
    return tmp_path / "gallery"


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(0, 40), max_size=25), min_size=1, max_size=6), st.integers(1, 12))
def test_named_entries_behave_like_a_dictionary_and_a_stable_sort(batches, top_k):
    random, held = np.random.default_rng(top_k), {}
    queries = random.choice([-1, 1], size=(3, 4))
    with TemporaryDirectory() as path:
        for turn, names in enumerate(batches):
            embeddings = random.choice([-1, 1], size=(len(names), 4))
            for name, embedding in zip(map(str, names), embeddings, strict=True):
                held.pop(name, None)
                held[name] = embedding, str(turn)
            changes = merge_into_gallery(
                path, embeddings, names, [turn] * len(names), None, model="m", cut=0.5
            )
            assert changes.size == len(held)
            if turn % 2 and held:
                assert remove_from_gallery(path, images=[max(held)]) == 1
                del held[max(held)]
        gallery = Gallery.open(path)
    matches = gallery.search(queries, model="m", top_k=top_k)
    assert gallery.images.tolist() == list(held)
    assert gallery.identities.tolist() == [turn for _, turn in held.values()]
    cosines = queries @ np.array([embedding for embedding, _ in held.values()]).reshape(-1, 4).T / 4
    np.testing.assert_array_equal(matches.indices, np.argsort(-cosines, axis=1, kind="stable")[:, :top_k])
    np.testing.assert_array_equal(matches.scores, -np.sort(-cosines, axis=1)[:, :top_k])
    np.testing.assert_array_equal(matches.matched, matches.scores >= 0.5)


# Entries of format 1, and embedding files of other programs, have no digests.
with_and_without_digests = pytest.mark.parametrize(
    ("first", "second"), [(True, True), (False, True), (True, False), (False, False)]
)


@with_and_without_digests
def test_blank_labels_keep_the_known_ones_and_a_correction_is_told(first, second):
    save(day_a="van", day_b="bus")
    index("day/a day/b", ["7", "8"], ["north", ""], digests=first)
    changes = index("day/a day/b", digests=second)
    assert (changes.size, changes.known, changes.moved, changes.replaced) == (2, 2, 0, [])
    assert entries() == [("day/a", "7", "north"), ("day/b", "8", "")]
    assert said(index("day/b", ["9"], ["south"], digests=second)) == [("b", "identity 8 became 9")]
    assert entries() == [("day/a", "7", "north"), ("day/b", "9", "south")]


@with_and_without_digests
@pytest.mark.parametrize("way", ["dots", "link", "moved", "copied"])
def test_a_crop_under_another_path_is_stored_once(first, second, way):
    save(day_a="van", night_a="bus")
    index("day/a night/a", ["7", "8"], digests=first)
    if way != "dots":
        make = {"link": lambda old, new: Path(new).symlink_to(old), "moved": shutil.move}
        make.get(way, shutil.copytree)("day", "new")
    changes = index("night/../day/a" if way == "dots" else "new/a", digests=second)
    assert (changes.size, changes.known, changes.moved) == (2, 1, way in ("moved", "copied"))
    image, *labels = entries()[-1]
    assert (Path(image).read_text(), labels) == ("van", ["7", ""])


@with_and_without_digests
@pytest.mark.parametrize("identity", ["8", ""])
def test_a_reused_file_name_keeps_the_older_vehicle(first, second, identity):
    save(day_a="van")
    index("day/a", ["7"], ["north"], digests=first)
    save(day_a="bus")
    changes = index("day/a", [identity], digests=second)
    assert said(changes) == [("a", "holds a new crop; that of identity 7 stays as a (overwritten)")]
    assert entries() == [("day/a (overwritten)", "7", "north"), ("day/a", identity, "")]
    save(old_a="van")
    assert index("old/a", digests=second).size == 2
    assert entries()[-1] == ("old/a", "7", "north")


@pytest.mark.parametrize("identity", ["7", ""])
def test_a_crop_cut_again_replaces_its_entry_and_says_so(identity):
    save(day_a="van")
    index("day/a", [identity])
    save(day_a="van, tighter")
    assert said(index("day/a", [identity])) == [("a", "replaced an earlier crop of this name")]
    assert entries() == [("day/a", identity, "")]


def test_a_path_that_leads_nowhere_replaces_no_good_one():
    save(day_a="van")
    index("day/a")
    stale = {"images": [Path("gone/a").absolute()], "digests": [file_digest("day/a")]}
    add_to_gallery("g", np.ones((1, 64)), identities=["7"], cameras=None, model="m", cut=None, **stale)
    assert entries() == [("day/a", "7", "")]


def test_labels_follow_files_that_swapped_names():
    save(day_a="van", day_b="bus")
    index("day/a day/b", ["van", "bus"])
    save(day_a="bus", day_b="van")
    assert index("day/a day/b").replaced == []
    assert entries() == [("day/a", "bus", ""), ("day/b", "van", "")]


def test_copies_that_come_together_are_stored_once_unless_their_identities_clash():
    save(day_a="van", day_b="van")
    with pytest.raises(InputError, match=r"day/a and \S+day/b are the same picture.* 7 and 8"):
        index("day/a day/b", ["7", "8"])
    assert index("day/a day/b", ["7", ""], ["", "north"]).known == 1
    assert entries() == [("day/b", "7", "north")]


def test_files_that_differ_are_two_crops_even_if_the_model_cannot_tell_them_apart():
    save(day_a="van", night_a="bus")
    for file in ("day/a", "night/a"):
        add_to_gallery("g", np.ones((1, 4)), [Path(file).absolute()], None, None, model="m", cut=None)
    assert len(entries()) == 2


def test_the_names_of_folders_replace_no_stated_label():
    save(cam1_a="van", bus_b="taxi", cam1_c="car")
    index("cam1/a bus/b cam1/c", ["7", "bus", ""], ["north", "", ""])
    save(taxi_b="taxi")
    index("cam1/a taxi/b cam1/c", ["cam1", "taxi", "cam1"], from_folders=True)
    assert [identity for _, identity, _ in entries()] == ["7", "taxi", "cam1"]
    index("cam1/a", None, ["cam1"], from_folders=True)
    assert entries()[-1] == ("cam1/a", "7", "north")


def test_an_embedding_made_with_its_camera_outlasts_one_made_without():
    for embedding, camera in (([1, 0], "north"), ([0, 1], "")):
        add_to_gallery("g", [embedding], ["/a"], None, [camera], model="m", cut=None, digests=["same"])
    assert Gallery.open("g").search(np.array([[1, 0]]), model="m").scores.tolist() == [[1]]


def test_a_program_is_warned_of_what_was_replaced():
    add_to_gallery("g", [[1, 0]], ["a"], ["7"], None, model="m", cut=None)
    with pytest.warns(UserWarning, match="a: replaced an earlier crop of this name\na: identity 7 became 8"):
        assert add_to_gallery("g", [[0, 1]], ["a"], ["8"], None, model="m", cut=None) == 1


def test_a_gallery_moves_with_its_images_and_holds_no_absolute_path(tmp_path):
    save(site_a="van")
    index("site/a", gallery="site/g")
    Path("far").mkdir()
    shutil.move("site", "far/away")
    assert entries("far/away/g") == [("far/away/a", "", "")]
    assert tmp_path.name.encode() not in Path("far/away/g/gallery.sqlite").read_bytes()


@pytest.mark.parametrize(
    ("selection", "left"),
    [
        ({"identities": ["7"]}, "day/b daylight/d"),
        ({"identities": ["07", "8"]}, "day/a night/c"),
        ({"images": ["night/../day/a"]}, "day/b night/c daylight/d"),
        ({"images": ["night/c"]}, "day/a day/b daylight/d"),  # already deleted
        ({"images": ["copy/x", "day/b"]}, "day/a night/c daylight/d"),
        ({"images": ["day", "day/a"], "identities": ["07"]}, "night/c"),
    ],
)
def test_entries_are_removed_by_identity_file_or_folder(selection, left):
    save(day_a="van", day_b="bus", night_c="car", daylight_d="taxi", copy_x="bus")
    index("day/a day/b night/c daylight/d", ["7", "8", "7", "07"])
    shutil.rmtree("night")
    assert remove_from_gallery("g", **selection) == 4 - len(left.split())
    assert [image for image, _, _ in entries()] == left.split()


def test_removing_a_file_removes_the_crops_that_it_held_before():
    for content in ("van", "bus"):
        save(day_a=content)
        index("day/a", [content])
    assert remove_from_gallery("g", images=["day/a"]) == 2


def test_nothing_of_a_removed_entry_stays_on_the_disk():
    """Removing again and again makes SQLite merge pages, which leaves stale copies of their rows."""
    random = np.random.default_rng(1)
    embeddings, identities = random.normal(size=(1500, 384)), random.integers(8, size=1500)
    labels = [f"crop-{row}." for row in range(1500)], [f"person-{number}." for number in identities]
    merge_into_gallery("g", embeddings, *labels, None, model="m", cut=None)
    stored = Gallery.open("g")._vectors.values.view("u4")[:, :2]
    for number in range(7):
        remove_from_gallery("g", identities=[f"person-{number}."])
        disk = b"".join(path.read_bytes() for path in Path("g").iterdir())
        assert [row.tobytes() in disk for row in stored[identities == 7][:10]] == [True] * 10
        traces = [*map(bytes, stored[identities == number]), f"person-{number}.".encode()]
        assert not any(trace in disk for trace in traces)


def test_no_queries_give_no_matches(folder):
    assert Gallery.open(folder).search(np.zeros((0, 4)), model="m").indices.shape == (0, 3)


def test_the_latest_cut_holds_and_without_one_everything_matches(folder):
    assert Gallery.open(folder).search(-np.ones((1, 4)), model="m").matched.all()
    for cut, held in ((0.5, 0.5), (None, 0.5), (np.float32(0.25), 0.25)):
        add(folder, "", cut)
        assert Gallery.open(folder).cut == held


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
        (lambda path: add(path / "gallery.sqlite", "d"), "not a gallery"),
        (lambda path: remove_from_gallery(path.parent, images=["a"]), "not a gallery"),
        (lambda path: remove_from_gallery(path, images=["a", "z"]), "no entry has the image 'z'; nothing"),
        (lambda path: remove_from_gallery(path, identities=[""]), "name an identity"),
        (lambda path: remove_from_gallery(path, identities="ab"), "give lists"),
        (lambda path: remove_from_gallery(path), "name an identity"),
    ],
)
def test_bad_requests_are_refused_and_change_nothing(folder, action, cause):
    before = {path: path.read_bytes() for path in folder.parent.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=cause):
        action(folder)
    assert {path: path.read_bytes() for path in folder.parent.rglob("*") if path.is_file()} == before
