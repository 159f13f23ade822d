"""Bundle adjustment of the cameras' homographies, clocks and noise on matched boxes."""

from dataclasses import replace

import numpy as np

from mmmcia.tracking.cameras import Cameras
from mmmcia.tracking.colocation import Placed
from mmmcia.tracking.ground import Located
from mmmcia.tracking.matching import TAILS, inverse_2d
from mmmcia.tracking.observations import Observations, sum_by
from mmmcia.tracking.tracklets import Edges

_LEAST_NOISE = np.array([0.02, 0.02, 0.04])
# How far one step may go: in a homography's affine and projective entries, the lag (s) and the clock's rate.
_STRIDES = np.array([*[0.05] * 6, 0.02, 0.02, 0.2, 0.003])
_UNKNOWNS = len(_STRIDES)


def adjusted(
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
    ``fixed`` cameras keep their homographies.
    """
    i, j, belief = pairs
    if len(i) < 10:
        return cameras
    count = len(cameras.ground)
    residuals = placed.points[i] - placed.points[j]
    precisions = inverse_2d(placed.covariances[i] + placed.covariances[j])
    pulls = np.einsum("nab,nb->na", precisions, residuals)
    weights = belief * (TAILS + 2) / (TAILS + (pulls * residuals).sum(axis=1))

    # Derivatives are taken at the fused point: at the noisy ones, they would shrink the ground.
    fused = placed.points[i] - np.einsum("nab,nb->na", placed.covariances[i], pulls)
    grounds, on = cameras.ground.max() + 1, cameras.ground[placed.camera[i]]
    centres = sum_by(on, fused, grounds) / np.maximum(np.bincount(on, minlength=grounds), 1)[:, None]
    scale = np.median(np.abs(fused - centres[on])) * 2 + 1
    point = np.column_stack([(fused - centres[on]) / scale, np.ones(len(i))])
    rows = np.zeros((len(i), 2, _UNKNOWNS))
    rows[:, 0, :3] = rows[:, 1, 3:6] = scale * point
    rows[:, :, 6:8] = -scale * point[:, :2, None] * point[:, None, :2]
    own, other = placed.velocity_variances[i, None], placed.velocity_variances[j, None]
    rows[:, :, 8] = -(placed.velocities[i] * other + placed.velocities[j] * own) / (own + other) * free_clocks
    rows[:, :, 9] = rows[:, :, 8] * (seen.time[i, None] - cameras.middle)
    steps = _solve(
        placed.camera[i], placed.camera[j], rows, precisions * weights[:, None, None], residuals, fixed
    )

    frames = np.tile(np.diag([scale, scale, 1]), (count, 1, 1))
    frames[:, :2, 2] = centres[cameras.ground]
    changes = np.eye(3) + np.column_stack([steps[:, :8] * ~fixed[:, None], np.zeros(count)]).reshape(
        count, 3, 3
    )
    clocks = np.column_stack([cameras.offsets, cameras.drifts]) + steps[:, 8:]
    reference = np.unique(cameras.ground, return_index=True)[1][cameras.ground]
    clocks -= clocks[reference]

    # Each source of noise grows by how much more of the residuals lies along it than it predicts.
    felt, expected = np.tile(5 / cameras.noise**2, (2, 1, 1))
    for side in (i, j):
        axes = located.axes[side]
        along = np.column_stack([np.einsum("nak,na->nk", axes, pulls) ** 2, (pulls**2).sum(axis=1)])
        due = np.column_stack([(axes * (precisions @ axes)).sum(axis=1), np.einsum("naa->n", precisions)])
        felt += sum_by(placed.camera[side], along * weights[:, None], count)
        expected += sum_by(placed.camera[side], due * belief[:, None], count)
    return replace(
        cameras,
        homographies=frames @ changes @ np.linalg.inv(frames) @ cameras.homographies,
        noise=np.maximum(cameras.noise * np.sqrt(felt / expected), _LEAST_NOISE),
        offsets=clocks[:, 0],
        drifts=clocks[:, 1],
    )


def _solve(
    first: np.ndarray,
    second: np.ndarray,
    rows: np.ndarray,
    precisions: np.ndarray,
    residuals: np.ndarray,
    fixed: np.ndarray,
) -> np.ndarray:
    """(C, 10) steps, for residuals that change by ``rows`` · (first camera's step − second's)."""
    count, weighted = len(fixed), precisions @ rows
    normal, gradient = np.zeros((count, _UNKNOWNS, count, _UNKNOWNS)), np.zeros((count, _UNKNOWNS))
    which = first * count + second
    for code in np.unique(which).tolist():
        (a, b), own = divmod(code, count), which == code
        part = weighted[own].reshape(-1, _UNKNOWNS).T
        block, slope = part @ rows[own].reshape(-1, _UNKNOWNS), part @ residuals[own].ravel()
        for camera, sign in ((a, 1), (b, -1)):
            gradient[camera] += sign * slope
            normal[camera, :, a] += sign * block
            normal[camera, :, b] -= sign * block
    damping = np.tile(1 / _STRIDES**2, (count, 1))
    damping[fixed, :8] = 1e14
    system = normal.reshape(gradient.size, -1) + np.diag(damping.ravel())
    return -np.linalg.solve(system, gradient.ravel()).reshape(count, _UNKNOWNS)
