import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmmcia.datasets.readers.splits import crops_of_split, scenes_of_split, table_splits
from mmmcia.datasets.readers.table import read_table
from mmmcia.utils.errors import InputError

PARTS = ("train", "val", "test")


@pytest.fixture(scope="session")
def crops(save, folder):
    """A table from "identity" or "identity,split" rows, each with an image of its own."""

    def write(rows):
        for number in range(len(rows)):
            if not (path := folder / f"crop_{number}.png").exists():
                Image.new("L", (4 + number, 4)).save(path)
        lines = (f"\ncrop_{number}.png,{row}" for number, row in enumerate(rows))
        return read_table(save("image,identity,split" + "".join(lines)))

    return write


def identities(table, split):
    return crops_of_split(table, split).identities.tolist()


@given(st.lists(st.integers(0, 40), min_size=3).filter(lambda ids: len(set(ids)) >= 3), st.randoms())
def test_identities_are_divided_whatever_the_row_order(crops, ids, random):
    table = crops(ids)
    parts = [identities(table, part) for part in PARTS]
    assert sorted(int(identity) for part in parts for identity in part) == sorted(ids)
    assert sum(len(set(part)) for part in parts) == len(set(ids))
    assert min(len(set(part)) for part in parts) >= (2 if len(set(ids)) >= 6 else 1)
    shuffled = crops(random.sample(ids, len(ids)))
    assert [sorted(identities(shuffled, part)) for part in PARTS] == [sorted(part) for part in parts]


@pytest.mark.parametrize(("count", "sizes"), [(3, [1, 1, 1]), (10, [8, 1, 1]), (100, [80, 10, 10])])
def test_scene_shares(save, count, sizes):
    rows = "".join(f"\n{scene},{camera},img/a.png,1,2,3,4" for camera in "ab" for scene in range(count))
    table = read_table(save("scene,camera,image,x1,y1,x2,y2" + rows))
    parts = [scenes_of_split(table, part) for part in PARTS]
    assert [len(part) for part in parts] == sizes and table_splits(table) == set(PARTS)
    assert len({scene.name for part in parts for scene in part if len(scene) == 2}) == count


def test_identities_with_one_crop_stay_in_train(crops):
    table = crops([*range(12), *"abcd" * 2])
    assert set(identities(table, "val") + identities(table, "test")) == set("abcd")


def test_the_split_column_is_followed(crops):
    table = crops(["a,Train", "b,val", "c,query", "c,gallery", ",gallery", "d,test"])
    assert {split: identities(table, split) for split in table_splits(table)} == {
        "train": ["a"],
        "val": ["b"],
        "test": ["c", "c", "", "d"],
        "query": ["c"],
        "gallery": ["c", ""],
    }


def test_val_comes_out_of_train_and_never_out_of_test(crops):
    table = crops([f"{identity},train" for identity in "abcdef"] + ["x,test", "y,test"])
    train, val, test = (identities(table, part) for part in PARTS)
    assert (len(val), sorted(train + val), test) == (2, list("abcdef"), ["x", "y"])
    assert table_splits(table) == set(PARTS)
    assert table_splits(crops(["x,test", "y,test", "z,test"])) == {"test"}


@pytest.mark.parametrize(
    ("rows", "split", "message"),
    [
        ("aab", "train", "at least 3 identities, and the table has 2"),
        (["a,train", "b,test"], "val", "at least 2 identities there"),
        ("abc", "query", "choose from train, val, test"),
        (["a", "b", "c", ""], "train", "line 5: a crop to train on needs an identity"),
        (["a,train", "a,gallery"], "train", "line 3: identity 'a' is in two splits"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(crops, rows, split, message):
    with pytest.raises(InputError, match=message):
        crops_of_split(crops(rows), split)
