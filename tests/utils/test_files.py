import errno
import io
import os
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmmcia.utils import files
from mmmcia.utils.errors import InputError, import_extra
from mmmcia.utils.progress import progress


def test_a_file_appears_only_when_whole(tmp_path):
    path = tmp_path / "new" / ("x" * 250)
    with files.atomic_write(path) as file:
        file.write(b"all")
        assert not path.exists()
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"all"]


def test_a_full_disk_keeps_the_old_file_and_names_it(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*/a\.json"):
        files.write_json(tmp_path / "a.json", [1])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_another_files_error_keeps_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"input\.txt"), files.atomic_write(tmp_path / "out"):
        (tmp_path / "input.txt").read_text()


def test_only_a_plain_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(InputError, match="a folder or a device"):
            files.write_json(path, [])


def test_list_files(tmp_path):
    for name in ("b.JPG", "a/c.jpg", "a/d.txt", "._b.jpg", ".git/e.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert files.list_files(tmp_path, (".jpg",)) == [tmp_path / "b.JPG"]
    assert files.list_files(tmp_path, (".jpg",), recursive=True) == [tmp_path / "a/c.jpg", tmp_path / "b.JPG"]


def test_json_round_trip(tmp_path):
    files.write_json(tmp_path / "a.json", {"é": [1.5]})
    assert files.read_json(tmp_path / "a.json", dict[str, list[float]]) == {"é": [1.5]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"[1,\nNaN]", ", line 2: .*NaN"),
        (b'[1,\n"\xe9"]', ", line 2: not UTF-8"),
        (b'{"a": 1}', ": Expected `array`"),
        pytest.param(b"[" * 100_000, ": maximum recursion", id="nested"),
    ],
)
def test_bad_json(tmp_path, data, message):
    (tmp_path / "a.json").write_bytes(data)
    with pytest.raises(InputError, match=rf"a\.json{message}"):
        files.read_json(tmp_path / "a.json", list)


def test_arrays_round_trip_and_pickles_are_refused(tmp_path):
    files.write_arrays(tmp_path / "a.npz", name=["é"])
    assert files.read_arrays(tmp_path / "a.npz")["name"].tolist() == ["é"]
    with pytest.raises(InputError, match="no array named other; it holds name"):
        files.read_arrays(tmp_path / "a.npz", ("other",))
    files.write_arrays(tmp_path / "a.npz", name=np.array([{}]))
    with pytest.raises(InputError, match="of numbers and strings"):
        files.read_arrays(tmp_path / "a.npz")


@pytest.mark.parametrize("shape", [b"(3,", b"(999999999999999,)", b"(9" + b"9" * 30 + b",)", b"([],)"])
def test_a_false_array_header(tmp_path, shape):
    header = b"{'descr': '<f8', 'fortran_order': False, 'shape': " + shape + b"}\n"
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("a.npy", b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header)
    with pytest.raises(InputError, match="not a whole"):
        files.read_arrays(tmp_path / "a.npz")


@given(st.data())
def test_a_damaged_archive_gives_the_arrays_or_an_input_error(tmp_path_factory, data):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, a=np.arange(3))
    damaged = bytearray(buffer.getvalue())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    path.write_bytes(damaged)
    try:
        assert files.read_arrays(path, ("a",))["a"].tolist() == [0, 1, 2]
    except InputError as error:
        assert "damaged.npz" in str(error)


def test_a_missing_extra_says_how_to_get_it():
    assert import_extra("os", "search") is os
    with pytest.raises(InputError, match=r"no_such_module is not installed.*\[search\]"):
        import_extra("no_such_module", "search")


def test_progress_is_silent_in_a_pipe(capsys):
    assert list(progress(iter("ab"), "Working", total=2)) == ["a", "b"]
    assert capsys.readouterr() == ("", "")


def test_a_relative_path_keeps_links_unless_it_would_miss(tmp_path):
    for name in ("project", "disk/crops", "disk/deep/results"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "project/crops").symlink_to(tmp_path / "disk/crops")
    (tmp_path / "project/results").symlink_to(tmp_path / "disk/deep/results")
    image = tmp_path / "project/crops/a.png"
    assert files.relative_path(image, tmp_path / "project/new") == "../crops/a.png"
    assert files.relative_path(image, tmp_path / "project/results") == "../../crops/a.png"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (path := tmp_path / "private.json").touch(0o600)
    files.write_json(path, [1])
    assert path.stat().st_mode & 0o777 == 0o600 and path.read_text() == "[\n 1\n]\n"
