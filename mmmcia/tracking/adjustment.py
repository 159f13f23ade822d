"""Bundle adjustment of the cameras' homographies, clocks and noise on matched boxes."""

from dataclasses import replace

import numpy as np

from mmmcia.tracking.cameras import Cameras
from mmmcia.tracking.colocation import Placed
from mmmcia.tracking.densities import DEGREES_OF_FREEDOM, inverse_2d
from mmmcia.tracking.graph import Edges
from mmmcia.tracking.ground import Located
from mmmcia.tracking.observations import Observations
from mmmcia.utils.groups import sum_by

_LEAST_NOISE = np.array([0.02, 0.02, 0.04])
# The prior on one step: a homography's six affine and two projective entries, the lag (s) and the drift.
_STEP_DEVIATIONS = np.array([*[0.05] * 6, 0.02, 0.02, 0.2, 0.003])
_UNKNOWNS = len(_STEP_DEVIATIONS)


def bundle_adjusted(
    cameras: Cameras,
    seen: Observations,
    placed: Placed,
    located: Located,
    pairs: Edges,
    free_clocks: bool,
    fixed: np.ndarray,
) -> Cameras:
    """After one damped Gauss-Newton step on the ``pairs``, whose weights are their probabilities.

    The damping shares every correction among the cameras, so the common ground is their average. The (C,)
    ``fixed`` cameras keep their homographies. ``placed`` and ``located`` are what `Cameras.place` gave.
    """
    i, j, probabilities = pairs
    if len(i) < 10:
        return cameras
    count = len(cameras.ground)
    residuals = placed.points[i] - placed.points[j]
    precisions = inverse_2d(placed.covariances[i] + placed.covariances[j])
    scaled = np.einsum("nab,nb->na", precisions, residuals)
    # Reweighted least squares for Student residuals.
    weights = (
        probabilities * (DEGREES_OF_FREEDOM + 2) / (DEGREES_OF_FREEDOM + (scaled * residuals).sum(axis=1))
    )

    # Derivatives are taken at the fused point: at the noisy ones, they would shrink the ground.
    fused = placed.points[i] - np.einsum("nab,nb->na", placed.covariances[i], scaled)
    grounds, on = cameras.ground.max() + 1, cameras.ground[placed.camera[i]]
    centres = sum_by(on, fused, grounds) / np.maximum(np.bincount(on, minlength=grounds), 1)[:, None]
    scale = np.median(np.abs(fused - centres[on])) * 2 + 1
    point = np.column_stack([(fused - centres[on]) / scale, np.ones(len(i))])
    jacobians = np.zeros((len(i), 2, _UNKNOWNS))
    jacobians[:, 0, :3] = jacobians[:, 1, 3:6] = scale * point
    jacobians[:, :, 6:8] = -scale * point[:, :2, None] * point[:, None, :2]
    own, other = placed.velocity_variances[i, None], placed.velocity_variances[j, None]
    jacobians[:, :, 8] = (
        -(placed.velocities[i] * other + placed.velocities[j] * own) / (own + other) * free_clocks
    )
    jacobians[:, :, 9] = jacobians[:, :, 8] * (seen.time[i, None] - cameras.middle)
    steps = _solve(
        placed.camera[i], placed.camera[j], jacobians, precisions * weights[:, None, None], residuals, fixed
    )

    frames = np.tile(np.diag([scale, scale, 1]), (count, 1, 1))
    frames[:, :2, 2] = centres[cameras.ground]
    changes = np.column_stack([steps[:, :8] * ~fixed[:, None], np.zeros(count)])
    changes = np.eye(3) + changes.reshape(count, 3, 3)
    clocks = np.column_stack([cameras.offsets, cameras.drifts]) + steps[:, 8:]
    reference = np.unique(cameras.ground, return_index=True)[1][cameras.ground]
    clocks -= clocks[reference]

    # Each source of noise grows by how much more of the residuals lies along it than it predicts.
    observed, expected = np.tile(5 / cameras.noise**2, (2, 1, 1))
    for side in (i, j):
        axes = located.axes[side]
        along = np.column_stack([np.einsum("nak,na->nk", axes, scaled) ** 2, (scaled**2).sum(axis=1)])
        predicted = np.column_stack(
            [(axes * (precisions @ axes)).sum(axis=1), np.einsum("naa->n", precisions)]
        )
        observed += sum_by(placed.camera[side], along * weights[:, None], count)
        expected += sum_by(placed.camera[side], predicted * probabilities[:, None], count)
    return replace(
        cameras,
        homographies=frames @ changes @ np.linalg.inv(frames) @ cameras.homographies,
        noise=np.maximum(cameras.noise * np.sqrt(observed / expected), _LEAST_NOISE),
        offsets=clocks[:, 0],
        drifts=clocks[:, 1],
    )


def _solve(
    first: np.ndarray,
    second: np.ndarray,
    jacobians: np.ndarray,
    precisions: np.ndarray,
    residuals: np.ndarray,
    fixed: np.ndarray,
) -> np.ndarray:
    """(C, 10) steps, for (n, 2) residuals that change by ``jacobians`` · (first camera's step − second's)."""
    count, weighted = len(fixed), precisions @ jacobians
    normal, gradient = np.zeros((count, _UNKNOWNS, count, _UNKNOWNS)), np.zeros((count, _UNKNOWNS))
    which = first * count + second
    for code in np.unique(which).tolist():
        (a, b), own = divmod(code, count), which == code
        part = weighted[own].reshape(-1, _UNKNOWNS).T
        block, slope = part @ jacobians[own].reshape(-1, _UNKNOWNS), part @ residuals[own].ravel()
        for camera, sign in ((a, 1), (b, -1)):
            gradient[camera] += sign * slope
            normal[camera, :, a] += sign * block
            normal[camera, :, b] -= sign * block
    damping = np.tile(1 / _STEP_DEVIATIONS**2, (count, 1))
    damping[fixed, :8] = 1e14
    system = normal.reshape(gradient.size, -1) + np.diag(damping.ravel())
    return -np.linalg.solve(system, gradient.ravel()).reshape(count, _UNKNOWNS)
