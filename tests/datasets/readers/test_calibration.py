import json

import cv2
import numpy as np
import pytest

from mmmcia.datasets.readers.calibration import read_calibration
from mmmcia.structures import View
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


def left_camera(fields):
    return read_calibration({"left": fields}, ["left"])["left"]


POSE = np.array([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])
K, LENS = INTRINSICS.values()


@pytest.mark.parametrize(
    "fields",
    [
        {"K": K, "D": LENS, "R": QUARTER_TURN, "t": [1, 2, 3], "name": "left", "rms": 0.3, "_ours": 1},
        {"mtx": K, "dist": [LENS], **EXTRINSICS},
        {"cameraMatrix": np.array(K), "dist_coeffs": LENS, "extrinsic": POSE[:3]},
        {"Camera_Matrix": K, "DistortionCoeffs": LENS, "camera_to_world": np.linalg.inv(POSE)},
        INTRINSICS
        | {
            "pose": {
                "position": dict(x=-2, y=1, z=-3),
                "orientation": dict(x=0, y=0, z=-(0.5**0.5), w=0.5**0.5),
            }
        },
        {"K": K, "D": LENS, "R": np.eye(3), "P": np.eye(3, 4), "distortion_model": "plumb_bob", **EXTRINSICS},
        {"projection_matrix": -7 * (K @ POSE[:3]), "distortion": LENS},
    ],
)
def test_the_usual_spellings_give_one_camera(fields):
    camera = left_camera(fields)
    np.testing.assert_allclose(camera.projection, K @ POSE[:3], atol=1e-9)
    assert camera.distortion.tolist() == LENS


def test_a_lens_under_another_name_in_an_opencv_file(tmp_path):
    write_opencv(tmp_path / "left.xml", {"camera_matrix": K, "DistortionCoeffs": LENS, **EXTRINSICS})
    assert_left_camera(tmp_path)


def test_a_homography_takes_pixels_to_the_ground():
    camera = left_camera({"homography": [[2, 0, 1], [0, 3, 0], [0, 0.01, 1]], "image_size": [64, 48]})
    seen = camera.homography @ [10, 100, 1]
    assert camera.ground_only and camera.size == (64, 48) and seen[:2] / seen[2] == pytest.approx([10.5, 150])


ROS = """image_width: 640
image_height: 480
camera_name:
camera_matrix:
  rows: 3
  cols: 3
  data: [250.0, 0, 320, 0, 250, 240, 0, 0, 1]
distortion_model: equidistant
distortion_coefficients:
  rows: 1
  cols: 4
  data: [-0.04, 0.002, -0.003, 1e-05]
rectification_matrix:
  rows: 3
  cols: 3
  data: [1, 0, 0, 0, 1, 0, 0, 0, 1]
projection_matrix:
  rows: 3
  cols: 4
  data: [240.0, 0, 320, 0, 0, 240, 240, 0, 0, 0, 1, 0]
"""


def test_ros_camera_info_states_its_lens_and_size_and_needs_a_pose(tmp_path):
    (tmp_path / "left.yaml").write_text(ROS)
    with pytest.raises(InputError, match=r"left\.yaml: has a lens and no pose"):
        read_calibration(tmp_path, ["left"])
    (tmp_path / "left.yaml").write_text(ROS + "rvec: [0, 0, 0]\ntvec: [0, 0, 4]\n")
    camera = read_calibration(tmp_path, ["left"])["left"]
    assert (camera.fisheye, camera.size, camera.intrinsic[0, 0]) == (True, (640, 480), 250)
    with pytest.raises(
        InputError, match="camera left: the calibration is for images of 640×480, and the image is 320×240"
    ):
        View("left", np.empty((0, 4)), size=(320, 240), calibration=camera)
    with pytest.raises(InputError, match="this holds one camera; give the folder"):
        read_calibration(tmp_path / "left.yaml", ["left"])


@pytest.mark.parametrize(
    "content",
    [
        {"units": "m", "cameras": {"left": FIELDS}},
        {"cameras": [FIELDS | {"name": "left"}]},
        [FIELDS | {"id": "left"}],
    ],
)
def test_cameras_under_a_key_or_in_a_list(tmp_path, content):
    (tmp_path / "rig.json").write_text(json.dumps(content))
    assert_left_camera(tmp_path / "rig.json")


STEREO = {
    "M1": K,
    "D1": LENS,
    "M2": np.multiply(K, [[2], [2], [1]]),
    "D2": LENS,
    "R": QUARTER_TURN,
    "T": [1, 2, 3],
    "F": np.eye(3),
}


@pytest.mark.parametrize("names", [("left", "right"), ("cam2", "cam10")])
def test_a_stereo_file_in_one_part_or_two(tmp_path, names):
    write_opencv(tmp_path / "parts/intrinsics.yml", {k: v for k, v in STEREO.items() if len(k) == 2})
    write_opencv(tmp_path / "parts/extrinsics.yml", {k: v for k, v in STEREO.items() if len(k) == 1})
    for path in (write_opencv(tmp_path / "stereo.yml", STEREO), tmp_path / "parts"):
        first, second = map(read_calibration(path, names[::-1]).get, names)
        assert (first.intrinsic[0, 0], first.centre.tolist()) == (900, [0, 0, 0])
        assert (second.intrinsic[0, 0], second.translation.tolist()) == (1800, [1, 2, 3])


def test_a_stereo_file_must_say_which_of_two_plain_names_is_first(tmp_path):
    path = write_opencv(tmp_path / "stereo.yml", STEREO)
    with pytest.raises(InputError, match=r"stereo file does not say .* camera_names: \[east, west\]"):
        read_calibration(path, ["west", "east"])
    path.write_text(path.read_text() + "camera_names: [west, east]\n")
    assert read_calibration(path, ["east", "west"])["east"].intrinsic[0, 0] == 1800


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k1": -0.3}, "the field 'k1' is unknown, and may change"),
        ({"convention": "opengl"}, "the field 'convention' is unknown"),
        ({"dist": LENS}, "distortion_coefficients and dist both give"),
        ({"extrinsic": POSE}, "world_to_camera and rvec both give the pose"),
        ({"distortion_model": "omni"}, "the lens model 'omni' is none of plumb_bob"),
        ({"fisheye": True}, "a fisheye lens has 4"),
        ({"camera_matrix": np.transpose(K)}, "transposed"),
        ({"binning_x": 2}, "binning changes the pixels"),
        ({"image_width": 640}, "image_size holds"),
        ({"rvec": None, "tvec": None, "pose": [0] * 7}, "pose needs orientation with x, y, z, w"),
        ({"rvec": None, "tvec": None, "homography": np.eye(3)}, "no lens distortion"),
    ],
)
def test_what_could_change_the_meaning_is_an_error(change, message):
    with pytest.raises(InputError, match=f"calibration, camera left: .*{message}"):
        left_camera(FIELDS | change)


def test_another_format_is_named(tmp_path):
    (tmp_path / "rig.toml").write_text("[cam_0]\n")
    with pytest.raises(InputError, match="TOML files are not read; give the cameras as JSON"):
        read_calibration(tmp_path / "rig.toml", ["left"])
