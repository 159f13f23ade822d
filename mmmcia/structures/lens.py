"""Inverting OpenCV's two lens models, on (n, 2) points in focal lengths from the principal point.

``cv2.undistortPoints`` takes five fixed-point steps, which leave the corners of a wide lens far off, and
more such steps can diverge. Here a table inverts the radial part, and Newton's method adds the rest.
"""

import numpy as np

_ANGLES = np.linspace(0, np.radians(88), 2048)  # from the axis; a pinhole image has no place for 90°
_NEWTON_STEPS = 8


def undistort_fisheye(points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The equidistant model (Kannala and Brandt, 2006): r = θ(1 + k₁θ² + k₂θ⁴ + k₃θ⁶ + k₄θ⁸)."""
    return _invert_radius(points, _ANGLES * np.polyval([*coefficients[::-1], 1], _ANGLES**2))[0]


def undistort_pinhole(points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The Brown–Conrady model, with OpenCV's rational, prism and tilt terms."""
    k1, k2, _, _, k3, k4, k5, k6 = np.append(coefficients, np.zeros(4))[:8]
    radii = np.tan(_ANGLES)
    factors = np.polyval([k3, k2, k1, 1], radii**2) / np.polyval([k6, k5, k4, 1], radii**2)
    ideal, within = _invert_radius(points, radii * factors)
    if (coefficients[2:4].any() or coefficients[8:].any()) and within.any():
        ideal[within] = _newton(ideal[within], points[within], coefficients)
    return ideal


def _invert_radius(points: np.ndarray, distorted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ideal points, from the ``distorted`` radius at each angle, and which lie within the model's range.

    A polynomial turns back beyond the part of the image that it was fitted on. There the last scale holds.
    """
    end = max(int(np.argmin(np.append(np.diff(distorted) > 0, False))) + 1, 2)
    radii = np.maximum(np.hypot(*points.T), 1e-12)
    inside = np.minimum(radii, max(distorted[end - 1], 1e-12))
    scales = np.tan(np.interp(inside, distorted[:end], _ANGLES[:end])) / inside
    return points * scales[:, None], inside == radii


def _newton(ideal: np.ndarray, points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Each point's best iterate, since next to the turning point there may be no solution."""
    import cv2  # most cameras never need it, and scoring starts faster without

    best, least = ideal.copy(), np.full(len(ideal), np.inf)
    for _ in range(_NEWTON_STEPS):
        rays = np.column_stack([ideal, np.ones(len(ideal))])
        seen, jacobian = cv2.projectPoints(
            rays, np.zeros(3), np.zeros(3), np.eye(3), coefficients.astype(float)
        )
        errors = seen[:, 0] - points
        better = (lengths := np.hypot(*errors.T)) < least
        best[better], least[better] = ideal[better], lengths[better]
        if least.max() < 1e-7:
            break
        slopes = jacobian[:, 3:5].reshape(-1, 2, 2)  # moving the camera in x and y moves the ray alike
        ideal = ideal - np.linalg.solve(slopes + 1e-9 * np.eye(2), errors[:, :, None])[:, :, 0].clip(
            -0.1, 0.1
        )
    return best
