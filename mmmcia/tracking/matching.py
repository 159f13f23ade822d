"""How probable each pair is when every item can have only one partner."""

import numpy as np

TAILS = 4.0  # degrees of freedom of the Student distribution of residuals
_ITERATIONS = 8
_LARGEST = 25.0  # log ratio; beyond it the messages' subtractions would lose every digit


def match_log_odds(left: np.ndarray, right: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """(E,) marginal log odds of the edges of a bipartite matching, by belief propagation.

    ``log_ratios`` compares "these two are one object" with "neither has a partner". An edge loses what
    its rivals at either end gain. On a graph without cycles the result is exact.
    """
    ratios = np.exp(np.minimum(log_ratios, _LARGEST))
    free_right = free_left = np.ones(len(ratios))
    for _ in range(_ITERATIONS):
        claims = ratios * free_right
        free_left = 1 / (1 + (np.bincount(left, claims)[left] - claims))
        claims = ratios * free_left
        free_right = 1 / (1 + (np.bincount(right, claims)[right] - claims))
    return np.log(ratios * free_left * free_right + 1e-300)


def student(squares: np.ndarray, dimensions: int) -> np.ndarray:
    """Log density at a squared Mahalanobis distance, for unit scale, with a Gaussian's normalisation."""
    return -(TAILS + dimensions) / 2 * np.log1p(squares / TAILS) - dimensions / 2 * np.log(2 * np.pi)


def quadratic_2d(
    x: np.ndarray, y: np.ndarray, xx: np.ndarray, xy: np.ndarray, yy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The squared Mahalanobis distance of (x, y) times the covariance's determinant, and that determinant."""
    return (yy * x - 2 * xy * y) * x + xx * y * y, xx * yy - xy * xy


def student_density_2d(distances: np.ndarray, determinant: np.ndarray) -> np.ndarray:
    """From what `quadratic_2d` returns."""
    base = 1 + distances / (TAILS * determinant)
    return 0.5 / np.pi / (np.sqrt(determinant) * base * base * base)  # the power is TAILS / 2 + 1


def entries(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The xx, xy and yy of symmetric (…, 2, 2) matrices."""
    return covariances[..., 0, 0], covariances[..., 0, 1], covariances[..., 1, 1]


def inverse_2d(matrices: np.ndarray) -> np.ndarray:
    """Of symmetric (…, 2, 2) matrices; many times quicker than the general routine."""
    xx, xy, yy = entries(matrices)
    return matrices[..., ::-1, ::-1] * np.array([[1, -1], [-1, 1]]) / (xx * yy - xy * xy)[..., None, None]
