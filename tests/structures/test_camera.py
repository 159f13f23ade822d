import cv2
import numpy as np
import pytest

from mmmcia.structures import Camera
from mmmcia.utils.errors import InputError

INTRINSIC = np.array([[900.0, 0, 960], [0, 900, 540], [0, 0, 1]])


@pytest.mark.parametrize("seed", range(5))
def test_projection_and_undistortion_agree_with_opencv(seed):
    rng = np.random.default_rng(seed)
    rvec, tvec, lens = rng.normal(size=3), np.array([0.5, -1, 6]), rng.normal(size=5) * 0.02
    camera = Camera(INTRINSIC, cv2.Rodrigues(rvec)[0], tvec, lens)
    points = rng.uniform(-1, 1, (20, 3))
    seen = cv2.projectPoints(points, rvec, tvec, INTRINSIC, lens)[0][:, 0]
    ideal = np.column_stack([points, np.ones(20)]) @ camera.projection.T
    np.testing.assert_allclose(camera.undistort(seen), ideal[:, :2] / ideal[:, 2:], atol=1e-3)
    np.testing.assert_allclose(camera.projection @ [*camera.centre, 1], 0, atol=1e-9)
    assert camera.undistort(np.empty((0, 2))).shape == (0, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"intrinsic": np.eye(4)}, "3×3"),
        ({"intrinsic": np.ones((3, 3))}, "singular"),
        ({"rotation": 2 * np.eye(3)}, "not a rotation"),
        ({"translation": np.full(3, np.nan)}, "NaN"),
        ({"distortion": np.zeros(3)}, "3 coefficients"),
    ],
)
def test_bad_calibration(change, message):
    with pytest.raises(InputError, match=message):
        Camera(**{"intrinsic": INTRINSIC, "rotation": np.eye(3), "translation": np.zeros(3)} | change)


@pytest.mark.parametrize(
    ("lens", "fisheye", "reach"),
    [
        ([-0.42, 0.2, 0.002, -0.001, -0.035], False, 1.1),
        ([0.6, 0.1, 0.001, 0.001, 0, 0.95, 0.25, 0.02], False, 1.3),
        ([-0.04, 0.002, -0.003, 0.001], True, 3),
    ],
)
def test_wide_lenses_are_undistorted_to_their_corners(lens, fisheye, reach):
    rays, lens = np.random.default_rng(0).uniform(-reach, reach, (500, 2)) * 0.7, np.array(lens, float)
    points, project = np.column_stack([rays, np.ones(500)])[:, None], cv2.fisheye if fisheye else cv2
    pixels = project.projectPoints(points, np.zeros(3), np.zeros(3), INTRINSIC, lens)[0][:, 0]
    camera = Camera(INTRINSIC, np.eye(3), np.zeros(3), lens, fisheye)
    np.testing.assert_allclose(
        camera.undistort(pixels), (points[:, 0] @ INTRINSIC.T)[:, :2], atol=0.05, rtol=0
    )


def test_points_beyond_what_the_lens_model_covers_keep_their_order():
    camera = Camera(INTRINSIC, np.eye(3), np.zeros(3), np.array([-0.4, 0, 0.001, 0]))
    pixels = INTRINSIC[:2, 2] + np.linspace(0, 4000, 60)[:, None] * (1, 0)
    assert (np.diff(camera.undistort(pixels)[:, 0]) > 0).all()
