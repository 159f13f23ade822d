from pathlib import Path

import pytest

from mmmcia.datasets.readers.reid import read_reid
from mmmcia.utils.errors import InputError


@pytest.fixture
def put(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*names, text=""):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text.encode())

    return write


def rows(layout, split):
    crops = read_reid(layout, ".", split)
    images = [Path(image).relative_to(Path.cwd()).as_posix() for image in crops.images]
    return list(zip(images, crops.identities, crops.cameras, strict=True))


@pytest.mark.parametrize(
    ("split", "folder"), [("train", "image_train"), ("query", "image_query"), ("gallery", "image_test")]
)
def test_veri776(put, split, folder):
    first, second = f"{folder}/0002_c002_00030600_0.jpg", f"{folder}/0776_c020_00000001_1.JPG"
    put(second, first, f"{folder}/Thumbs.db", f"{folder}/._0002_c002_00030600_0.jpg")
    assert rows("veri776", split) == [(first, "0002", "2"), (second, "0776", "20")]
    put(f"{folder}/car.jpg")
    with pytest.raises(InputError, match=r"car\.jpg: the name must give identity and camera"):
        rows("veri776", split)


def test_market1501_drops_junk_and_keeps_distractors(put):
    names = ["-1_c1s1_000401_03.jpg", "0000_c6s1_000151_01.jpg", "0001_c1s1_001051_00.jpg.jpg"]
    put(*(f"bounding_box_test/{name}" for name in names))
    assert [row[1:] for row in rows("market1501", "gallery")] == [("0000", "6"), ("0001", "1")]


@pytest.mark.parametrize(("split", "name"), [("train", "train_list"), ("test_13164", "test_list_13164")])
def test_vehicleid(put, split, name):
    put("image/0000123.jpg", "image/0000007.jpg")
    put(f"train_test_split/{name}.txt", text="\ufeff0000123 4567\r\n\r\n0000007\t12 \r\n")
    assert rows("vehicleid", split) == [("image/0000007.jpg", "12", ""), ("image/0000123.jpg", "4567", "")]


@pytest.mark.parametrize(
    ("line", "message"), [("0000007", "expected a line like"), ("1 5", "listed twice"), ("2 5", "no image")]
)
def test_a_bad_line_is_named(put, line, message):
    put("image/1.jpg")
    put("train_test_split/train_list.txt", text=f"1 5\n\n{line}\n")
    with pytest.raises(InputError, match=rf"train_list\.txt, line 3: .*{message}"):
        rows("vehicleid", "train")


WILD = [("images/00001/000001.jpg", "00001", "23"), ("images/00009/000002.jpg", "00009", "0")]
WILD_LISTS = [
    ("train", "train_list", "train_list_start0"),
    ("query_3000", "test_3000_query", "test_3000_id_query"),
    ("gallery_10000", "test_10000", "test_10000_id"),
]


@pytest.mark.parametrize(("split", "bare", "labelled"), WILD_LISTS)
@pytest.mark.parametrize("header", ["", "id/image;Camera ID;Time;Model;Type;Color\n"])
def test_veriwild_in_both_forms(put, split, bare, labelled, header):
    put(*(row[0] for row in WILD))
    put(f"train_test_split/{bare}.txt", text="00009/000002.jpg\n00001/000001\n")
    put("train_test_split/vehicle_info.txt", text=f"{header}00001/000001;23;a b;c\n00009/000002;0;\n")
    assert rows("veriwild", split) == WILD
    put("train_test_split/vehicle_info.txt", text=header)
    with pytest.raises(InputError, match=r"line 1: vehicle_info\.txt gives no camera for 00009/000002"):
        rows("veriwild", split)
    put(f"train_test_split/{labelled}.txt", text="00001/000001.jpg 0 23\n00009/000002.jpg 1 0\n")
    assert rows("veriwild", split) == WILD


@pytest.mark.parametrize(
    ("layout", "split", "message"),
    [
        ("veri", "train", "choose from veri776, vehicleid"),
        ("veri776", "test", "choose from train, query, gallery"),
        ("vehicleid", "query", "choose from train, test_800"),
        ("veriwild", "query", "choose from train, query_3000"),
        ("veri776", "train", "image_train: No such file"),
        ("veriwild", "train", "neither train_list_start0"),
        ("market1501", "query", "has no images"),
    ],
)
def test_wrong_requests(put, layout, split, message):
    put("query/Thumbs.db")
    with pytest.raises(InputError, match=message):
        rows(layout, split)
