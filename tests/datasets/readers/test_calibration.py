import json

import cv2
import numpy as np
import pytest

from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.utils.errors import InputError

INTRINSICS = {
    "camera_matrix": [[900, 0, 960], [0, 900, 540], [0, 0, 1]],
    "distortion_coefficients": [0.1, 0, 0, 0, 0],
}
EXTRINSICS = {"rvec": [0, 0, np.pi / 2], "tvec": [1, 2, 3]}
FIELDS = INTRINSICS | EXTRINSICS
QUARTER_TURN = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]


def write_opencv(path, fields=FIELDS, flags=cv2.FILE_STORAGE_WRITE):
    path.parent.mkdir(parents=True, exist_ok=True)
    storage = cv2.FileStorage(str(path), flags)
    for name, values in fields.items():
        storage.write(name, np.atleast_2d(values).astype(float))
    storage.release()
    return path


def write_json(folder, fields):
    (folder / "rig.json").write_text(json.dumps({"left": fields, "comment": "not a camera"}))
    return folder / "rig.json"


def assert_left_camera(path):
    (camera,) = read_calibration(path, ["left", "left"]).values()
    assert camera.intrinsic.tolist() == INTRINSICS["camera_matrix"]
    assert (camera.distortion.tolist(), camera.translation.tolist()) == ([0.1, 0, 0, 0, 0], [1, 2, 3])
    np.testing.assert_allclose(camera.rotation, QUARTER_TURN, atol=1e-12)


@pytest.mark.parametrize("change", [{}, {"rvec": QUARTER_TURN}, {"tvec": [[1], [2], [3]]}])
def test_json(tmp_path, change):
    assert_left_camera(write_json(tmp_path, FIELDS | change))


@pytest.mark.parametrize("suffix", ["xml", "yml", "yaml"])
@pytest.mark.parametrize("flags", [cv2.FILE_STORAGE_WRITE, cv2.FILE_STORAGE_WRITE_BASE64])
def test_one_opencv_file_a_camera(tmp_path, suffix, flags):
    write_opencv(tmp_path / f"left.{suffix}", flags=flags)
    assert_left_camera(tmp_path)


def test_two_opencv_files_a_camera(tmp_path):
    write_opencv(tmp_path / "in" / "intr_left.xml", INTRINSICS)
    with pytest.raises(InputError, match="one extr_left; found in/intr_left"):
        read_calibration(tmp_path, ["left"])
    write_opencv(tmp_path / "out" / "deep" / "extr_left.yml", EXTRINSICS)
    assert_left_camera(tmp_path)
    write_opencv(tmp_path / "old" / "intr_left.xml", INTRINSICS)
    with pytest.raises(InputError, match=r"in/intr_left\.xml, old/intr_left\.xml"):
        read_calibration(tmp_path, ["left"])


def test_a_missing_camera_lists_those_found(tmp_path):
    for path in (write_json(tmp_path, FIELDS), write_opencv(tmp_path / "left.xml").parent):
        with pytest.raises(InputError, match=r"no calibration for camera right; found .*left"):
            read_calibration(path, ["left", "right"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tvec": None}, "needs tvec with 3 numbers"),
        ({"camera_matrix": [0] * 9}, "singular"),
        ({"camera_matrix": [[1, 2], [3]]}, "differ in length"),
        ({"rvec": [1] * 9}, "not a rotation"),
        ({"rvec": [1e300, 0, 0]}, "huge values"),
        ({"rvec": "up"}, "rvec holds text"),
        ({"distortion_coefficients": [1, 2]}, "2 coefficients"),
    ],
)
def test_bad_numbers_name_the_camera(tmp_path, change, message):
    with pytest.raises(InputError, match=rf"rig\.json, camera left: .*{message}"):
        read_calibration(write_json(tmp_path, FIELDS | change), ["left"])


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        ("xml", lambda text: text[: text.index("type_id=") + 8], "broken XML"),
        ("xml", lambda text: text.replace("<cols>5", "<cols>8"), "fewer than its rows and cols"),
        ("xml", lambda text: text.replace("960.", "wide"), "camera_matrix holds text"),
        ("yml", lambda text: text + "a: " + "[" * 200_000, "more than 5,000"),
        ("yml", lambda text: text.replace("   rows", "\trows"), "line 4: Tabs"),
    ],
)
def test_damaged_opencv_files(tmp_path, suffix, damage, message):
    path = write_opencv(tmp_path / f"left.{suffix}")
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=rf"left\.{suffix}.*{message}"):
        read_calibration(tmp_path, ["left"])
