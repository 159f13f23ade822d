"""The map: where boxes stand on the ground, through a homography for each camera."""

import numpy as np

from mmmcia.association.solver.boxes import UPRIGHT_SIZE, Boxes, Size
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import (
    TARGET,
    Setup,
    apply,
    box_matrices,
    damped,
    robust_precisions,
    solved,
)

_FOCAL_WEIGHT = 0.3  # of the one constraint that needs the focal length, which is a guess
_SIZE_DISCOUNT = 9.0  # of the variance of sizes, since one homography serves objects of all sizes
_FEWEST_FEET, _STEPS = 6, 4


def half_height(upright: bool) -> float:
    """From a box's centre to its foot point, in sizes."""
    return 0.5 / UPRIGHT_SIZE if upright else 0.5


def project(homographies: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(n, 3, 3) homographies on (n, 2) pixels: the points, their (n, 2, 2) Jacobians, and the (n,) divisors.

    A zero homography gives NaN.
    """
    seen = apply(homographies[:, :, :2], pixels) + homographies[:, :, 2]
    divisors = np.where(seen[:, 2] == 0, np.nan, seen[:, 2])
    points = seen[:, :2] / divisors[:, None]
    jacobians = homographies[:, :2, :2] - points[:, :, None] * homographies[:, 2:, :2]
    return points, jacobians / divisors[:, None, None], divisors


def map_positions(
    problem: Problem, labels: np.ndarray, homographies: np.ndarray, feet: np.ndarray | None = None
) -> np.ndarray:
    """(N, 2) by label: the mean of each object's foot points, weighted by their covariances on the ground."""
    boxes = problem.boxes
    points, jacobians, _ = project(homographies[boxes.view], boxes.feet if feet is None else feet)
    (a, b), (c, d) = jacobians.transpose(1, 2, 0)
    determinants = a * d - b * c
    used = (problem.located & (np.abs(determinants) > 0)).nonzero()[0]
    (x, y, size), scale = problem.variances.take(used, axis=1), (determinants * boxes.points[:, 2])[used]
    # The rows of the inverse Jacobians, over the foot point's deviations in pixels.
    rows = np.array([[d, -b], [-c, a]]).take(used, axis=2) / (np.sqrt([x, y + size / 4]) * scale)[:, None]
    origin = points[used[0]] if len(used) else np.zeros(2)  # a far-off origin would cost digits
    targets = np.einsum("ain,ni->an", rows, points[used] - origin)
    normal = np.einsum("ain,ajn->ijn", rows, np.concatenate([rows, targets[:, None]], axis=1))
    sums = np.array([np.bincount(labels[used], entry, len(boxes)) for entry in normal.reshape(6, -1)], float)
    positions, placed = np.full((len(boxes), 2), np.nan), sums[0].nonzero()[0]
    positions[placed] = solved(sums.take(placed, axis=1).reshape(2, 3, -1)).T + origin
    return positions


def fitted_homographies(problem: Problem, positions: np.ndarray, near: np.ndarray) -> np.ndarray:
    """(V, 3, 3) that take each camera's foot points to the (N, 2) ``positions`` of their objects.

    A camera with too few known positions keeps its homography in ``near``.
    """
    boxes, fitted = problem.boxes, near.copy()
    known = problem.located & np.isfinite(positions).all(axis=1)
    for view in np.flatnonzero(np.bincount(boxes.view[known], boxes.novelty[known]) >= _FEWEST_FEET):
        own = np.flatnonzero(known & (boxes.view == view))
        origin = np.median(positions[own], axis=0)
        ground = np.column_stack([positions[own] - origin, np.ones(len(own))])
        # The solver's own equations, at the foot. Sizes as depths keep a narrow path from being degenerate.
        rows = box_matrices(np.column_stack([boxes.feet[own], boxes.points[own, 2]]))
        design = (rows[:, :, :, None] * ground[:, None, None]).reshape(-1, 9)
        variances = problem.variances.T[own] * (1, 1, _SIZE_DISCOUNT)
        precisions, targets = 1 / variances, np.tile(TARGET, len(own))
        for _ in range(_STEPS):
            weighted = design.T * (precisions * boxes.novelty[own, None]).ravel()
            to_image = np.linalg.solve(damped(weighted @ design), weighted @ targets)
            errors = (design @ to_image - targets).reshape(-1, 3)
            precisions = robust_precisions(errors.T, variances.T, boxes.config).T
        shift = np.array([[1, 0, origin[0]], [0, 1, origin[1]], [0, 0, 1]])
        fitted[view] = shift @ np.linalg.pinv(to_image.reshape(3, 3))
    return fitted


def typical_size(boxes: Boxes, homographies: np.ndarray) -> float:
    """The median object's height, or its size if it is not upright, in map units. 1 if none is known."""
    across = np.linalg.norm(project(homographies[boxes.view], boxes.feet)[1][:, :, 0], axis=1)
    sizes = (across * boxes.points[:, 2] * 2 * half_height(boxes.upright))[np.isfinite(across)]
    return float(np.median(sizes)) if len(sizes) else 1.0


def learned_homographies(setup: Setup, sizes: list[Size], upright: bool) -> np.ndarray:
    """(V, 3, 3) from foot points to a right-handed map whose unit is about the typical object's height.

    States of objects of one size fill a plane that is affine to the ground. Metric rectification fixes the
    rest: for a camera that is not rolled, a step across its view moves a box by that many object sizes, and
    changes neither its depth nor its row. The first camera looks along the map's y.
    """
    seen = setup.cameras @ setup.mean
    depths = np.where(seen[:, 2:] == 0, 1, seen[:, 2:])
    typical = np.column_stack([seen[:, :2], np.ones(len(seen))]) / depths
    rows = (box_matrices(typical) @ setup.cameras).reshape(-1, 4)
    root = np.linalg.cholesky(damped(np.linalg.inv(setup.precision)))
    plane = root @ np.linalg.eigh((rows @ root).T @ (rows @ root))[1][:, 2:]  # the widest two directions
    to_image = setup.cameras @ np.column_stack([plane, setup.mean])

    centres = np.array(
        [np.divide(size, 2) if size else own[:2] for size, own in zip(sizes, typical, strict=True)]
    )
    focals = 2 * np.maximum(np.abs(centres).max(axis=1, keepdims=True), np.abs(typical[:, 2:]))
    right, down = (to_image[:, :2, :2] - centres[:, :, None] * to_image[:, 2:, :2]).transpose(1, 0, 2)
    ahead = focals * to_image[:, 2, :2]

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.column_stack([a[:, 0] * b[:, 0], a[:, 0] * b[:, 1] + a[:, 1] * b[:, 0], a[:, 1] * b[:, 1]])

    along = _FOCAL_WEIGHT * (product(down, down) + product(ahead, ahead))
    design = np.vstack([product(right, right), along, product(right, ahead), product(right, down)])
    xx, xy, yy = np.linalg.lstsq(design, np.repeat([1, _FOCAL_WEIGHT, 0, 0], len(right)), rcond=None)[0]
    strengths, axes = np.linalg.eigh([[xx, xy], [xy, yy]])
    basis = axes * np.sqrt(np.maximum(strengths, 1e-3 * abs(strengths[1]) + 1e-30))
    if np.linalg.det(np.stack([right, ahead - down], axis=1) @ basis).sum() < 0:
        basis = basis[:, ::-1]
    angle = np.arctan2(*(right[0] @ basis)[::-1])
    basis = basis @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    to_image[:, :, :2] = to_image[:, :, :2] @ basis * 2 * half_height(upright)
    to_image[:, 1, 2] += half_height(upright)
    return np.linalg.pinv(to_image)
