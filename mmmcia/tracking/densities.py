"""Student densities of residuals, and closed forms for the 2×2 covariances of points on the ground."""

import numpy as np

DEGREES_OF_FREEDOM = 4.0  # of the Student distribution, whose heavy tails forgive a stray box


def student(squares: np.ndarray, dimensions: int) -> np.ndarray:
    """Log density at a squared Mahalanobis distance, for unit scale, with a Gaussian's normalisation."""
    return -(DEGREES_OF_FREEDOM + dimensions) / 2 * np.log1p(
        squares / DEGREES_OF_FREEDOM
    ) - dimensions / 2 * np.log(2 * np.pi)


def quadratic_2d(
    x: np.ndarray, y: np.ndarray, xx: np.ndarray, xy: np.ndarray, yy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The squared Mahalanobis distance of (x, y) times the covariance's determinant, and that determinant."""
    return (yy * x - 2 * xy * y) * x + xx * y * y, xx * yy - xy * xy


def student_density_2d(distances: np.ndarray, determinant: np.ndarray) -> np.ndarray:
    """The bivariate Student density, from what `quadratic_2d` returns."""
    base = 1 + distances / (DEGREES_OF_FREEDOM * determinant)
    return 0.5 / np.pi / (np.sqrt(determinant) * base * base * base)  # the power is 4 / 2 + 1


def entries(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The xx, xy and yy of symmetric (…, 2, 2) matrices."""
    return covariances[..., 0, 0], covariances[..., 0, 1], covariances[..., 1, 1]


def inverse_2d(matrices: np.ndarray) -> np.ndarray:
    """Of symmetric (…, 2, 2) matrices; many times quicker than the general routine."""
    xx, xy, yy = entries(matrices)
    return matrices[..., ::-1, ::-1] * np.array([[1, -1], [-1, 1]]) / (xx * yy - xy * xy)[..., None, None]
