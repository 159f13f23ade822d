"""A calibrated pinhole camera."""

from dataclasses import dataclass

import numpy as np

from mmmcia.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class Camera:
    """A world point X is seen at ``intrinsic @ (rotation @ X + translation)``, up to scale.

    The scale may be negative for visible points: MultiviewX's cameras look along −z.
    """

    intrinsic: np.ndarray  # (3, 3)
    rotation: np.ndarray  # (3, 3)
    translation: np.ndarray  # (3,)
    distortion: np.ndarray | None = None  # OpenCV's 4, 5, 8, 12 or 14 coefficients

    def __post_init__(self) -> None:
        if (self.intrinsic.shape, self.rotation.shape, self.translation.shape) != ((3, 3), (3, 3), (3,)):
            raise InputError("a camera needs a 3×3 intrinsic matrix, a 3×3 rotation and 3 translations")
        lens = np.zeros(4) if self.distortion is None else self.distortion
        if lens.shape not in ((4,), (5,), (8,), (12,), (14,)):
            raise InputError(f"distortion has {lens.size} coefficients, not 4, 5, 8, 12 or 14")
        if not np.isfinite([*self.intrinsic.flat, *self.rotation.flat, *self.translation, *lens]).all():
            raise InputError("the calibration holds NaN or infinite values")
        if abs(np.linalg.det(self.intrinsic)) < 1e-9:
            raise InputError("the intrinsic matrix is singular")
        if np.abs(self.rotation @ self.rotation.T - np.eye(3)).max() > 1e-2:
            raise InputError("the rotation matrix is not a rotation")

    @property
    def centre(self) -> np.ndarray:
        """Where the camera stands in the world, (3,)."""
        return -self.rotation.T @ self.translation

    @property
    def projection(self) -> np.ndarray:
        """The (3, 4) matrix from homogeneous world points to undistorted pixels."""
        return self.intrinsic @ np.column_stack([self.rotation, self.translation])

    def undistort(self, pixels: np.ndarray) -> np.ndarray:
        """Where (n, 2) pixels would lie through a perfect lens."""
        if self.distortion is None or not self.distortion.any() or not len(pixels):
            return pixels
        import cv2  # most cameras never need it, and scoring starts faster without

        points = np.ascontiguousarray(pixels, np.float64)[:, None]
        return cv2.undistortPoints(points, self.intrinsic, self.distortion, P=self.intrinsic)[:, 0]
