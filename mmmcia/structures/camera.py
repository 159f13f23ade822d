"""A calibrated camera."""

from dataclasses import dataclass

import numpy as np

from mmmcia.structures.lens import undistort_fisheye, undistort_pinhole
from mmmcia.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class Camera:
    """A world point X is seen at ``intrinsic @ (rotation @ X + translation)``, up to scale.

    The scale may be negative for visible points: MultiviewX's cameras look along −z.
    """

    intrinsic: np.ndarray  #: (3, 3)
    rotation: np.ndarray  #: (3, 3)
    translation: np.ndarray  #: (3,)
    distortion: np.ndarray | None = None  #: OpenCV's 4, 5, 8, 12 or 14 coefficients, or a fisheye's 4
    fisheye: bool = False  #: the equidistant lens of ``cv2.fisheye``
    size: tuple[int, int] | None = None  #: width and height of the images that were calibrated, if stated
    ground_only: bool = False  #: made from a homography: it projects only the plane z = 0 rightly

    def __post_init__(self) -> None:
        if (self.intrinsic.shape, self.rotation.shape, self.translation.shape) != ((3, 3), (3, 3), (3,)):
            raise InputError("a camera needs a 3×3 intrinsic matrix, a 3×3 rotation and 3 translations")
        lens = np.zeros(4) if self.distortion is None else self.distortion
        if self.fisheye and lens.shape != (4,):
            raise InputError(f"distortion has {lens.size} coefficients, and a fisheye lens has 4")
        if lens.shape not in ((4,), (5,), (8,), (12,), (14,)):
            raise InputError(f"distortion has {lens.size} coefficients, not 4, 5, 8, 12 or 14")
        if not np.isfinite([*self.intrinsic.flat, *self.rotation.flat, *self.translation, *lens]).all():
            raise InputError("the calibration holds NaN or infinite values")
        if np.linalg.matrix_rank(self.intrinsic) < 3:
            raise InputError("the intrinsic matrix is singular")
        if not self.ground_only and np.abs(self.intrinsic[2, :2]).max() > 1e-6 * abs(self.intrinsic[2, 2]):
            raise InputError(
                "the intrinsic matrix's last row is not 0, 0, 1; if it is transposed, as MATLAB and "
                "column-major files have it, transpose it back"
            )
        if np.abs(self.rotation @ self.rotation.T - np.eye(3)).max() > 1e-2:
            raise InputError("the rotation matrix is not a rotation")

    @classmethod
    def from_homography(cls, homography: np.ndarray, size: tuple[int, int] | None = None) -> "Camera":
        """From the (3, 3) matrix that takes a pixel to the ground, which becomes the plane z = 0."""
        if np.linalg.matrix_rank(homography) < 3:
            raise InputError("the homography is singular")
        return cls(np.linalg.inv(homography), np.eye(3), np.array([0.0, 0, 1]), size=size, ground_only=True)

    @classmethod
    def from_projection(cls, projection: np.ndarray, size: tuple[int, int] | None = None) -> "Camera":
        """From a (3, 4) matrix at any scale, by RQ decomposition."""
        from scipy.linalg import rq

        if np.linalg.matrix_rank(projection[:, :3]) < 3:
            raise InputError("the projection matrix is singular")
        projection = projection * np.sign(np.linalg.det(projection[:, :3]))
        intrinsic, rotation = rq(projection[:, :3])
        signs = np.sign(intrinsic.diagonal())
        intrinsic, rotation = intrinsic * signs, signs[:, None] * rotation
        translation = np.linalg.solve(intrinsic, projection[:, 3])
        return cls(intrinsic / intrinsic[2, 2], rotation, translation, size=size)

    @property
    def centre(self) -> np.ndarray:
        """Where the camera stands in the world, (3,)."""
        return -self.rotation.T @ self.translation

    @property
    def projection(self) -> np.ndarray:
        """The (3, 4) matrix from homogeneous world points to undistorted pixels."""
        return self.intrinsic @ np.column_stack([self.rotation, self.translation])

    @property
    def homography(self) -> np.ndarray:
        """The (3, 3) matrix from undistorted pixels to the plane z = 0; singular for a camera on it."""
        first, second, third = self.projection[:, [0, 1, 3]].T
        return np.cross([second, third, first], [third, first, second])  # the adjugate

    @property
    def distorts(self) -> bool:
        return self.fisheye or (self.distortion is not None and bool(self.distortion.any()))

    def undistort(self, pixels: np.ndarray) -> np.ndarray:
        """Where (n, 2) pixels would lie through a perfect lens."""
        if not self.distorts or not len(pixels):
            return pixels
        intrinsic = self.intrinsic / self.intrinsic[2, 2]
        focal, centre = intrinsic[:2, :2].T, intrinsic[:2, 2]
        invert = undistort_fisheye if self.fisheye else undistort_pinhole
        coefficients = np.zeros(4) if self.distortion is None else self.distortion
        return invert((pixels - centre) @ np.linalg.inv(focal), coefficients) @ focal + centre
