"""What speaks for or against each of a view's n boxes showing each of the K objects of the other views."""

from dataclasses import dataclass

import numpy as np

from mmmcia.association.solver.boxes import Boxes
from mmmcia.association.solver.layout import TAILS, Layout, hidden_variance

APPEARANCE_CUES = ("cut", "mean_affinity", "best_affinity", "unlike", "members")
GEOMETRY_CUES = (*APPEARANCE_CUES, "offset", "sharpness", "smaller", "larger", "missed")
_STRAY = 0.15  # share of the prior's precision


@dataclass(frozen=True, eq=False)
class Candidates:
    """The K objects that the other views have formed."""

    labels: np.ndarray  # (K,)
    members: np.ndarray  # (K,) how many boxes each has
    located: np.ndarray  # (K,) how many of those have a camera
    information: np.ndarray  # (K, 4, 5) summed over those
    mean_affinity: np.ndarray  # (K, n) of its boxes to each of the view's
    best_affinity: np.ndarray  # (K, n)


def appearance_cues(candidates: Candidates) -> np.ndarray:
    """(cues, K, n), in the order of ``APPEARANCE_CUES``."""
    mean = candidates.mean_affinity
    cues = np.empty((len(APPEARANCE_CUES), *mean.shape))
    cues[0] = -1
    cues[1] = mean
    cues[2] = candidates.best_affinity
    cues[3] = np.minimum(mean, 0)
    cues[4] = np.log(candidates.members)[:, None]
    return cues


def geometry_cues(
    boxes: Boxes, view: int, layout: Layout, candidates: Candidates, witnesses: np.ndarray
) -> np.ndarray:
    """(cues, K, n): the ``GEOMETRY_CUES`` that follow the appearance cues.

    ``witnesses`` (V,) marks the other views whose boxes have located the candidates.
    """
    # A box that other views have passed over may lie off the plane, on top of a pile for instance.
    passed_over = (candidates.located == 1) & (witnesses.sum() > 1)
    states, covariances = layout.states(
        candidates.information, np.where(passed_over, _STRAY, 1)[:, None, None]
    )
    camera, span = layout.cameras[view], boxes.spans[view]
    seen = (states @ camera.T).T[:, :, None]  # (3, K, 1)
    spread = camera @ covariances @ camera.T
    if layout.doubt is not None:
        doubt = layout.doubt[view].reshape(3, 4, 3, 4).transpose(1, 3, 0, 2).reshape(16, 9)
        spread += ((states[:, :, None] * states[:, None]).reshape(-1, 16) @ doubt).reshape(-1, 3, 3)
    spread = spread.transpose(1, 2, 0)[..., None]  # (3, 3, K, 1)
    x, y, size = boxes.points[span].T
    noise = (layout.noise**2 + boxes.clipped[span]).T

    # The residuals of the box's equations, and their covariance, written out: each term is (K, n).
    dx, dy, ratio = seen[0] - x * seen[2], seen[1] - y * seen[2], size * seen[2]
    hidden = hidden_variance(ratio - 1) / (1 + size**2 * spread[2, 2] / noise[2])
    xz, yz = spread[0, 2] - x * spread[2, 2], spread[1, 2] - y * spread[2, 2]
    xx = spread[0, 0] - x * (spread[0, 2] + xz) + noise[0] + hidden
    yy = spread[1, 1] - y * (spread[1, 2] + yz) + noise[1] + hidden
    xy = spread[0, 1] - x * spread[1, 2] - y * xz
    determinant = np.maximum(xx * yy - xy**2, 1e-12)
    pull_x, pull_y = (yy * dx - xy * dy) / determinant, (xx * dy - xy * dx) / determinant
    # Size is judged at the depth that the centre implies.
    ratio -= size * (xz * pull_x + yz * pull_y)
    explained = (yy * xz**2 - 2 * xy * xz * yz + xx * yz**2) / determinant
    ratio_variance = size**2 * np.maximum(spread[2, 2] - explained, 0) + noise[2]
    log_ratio = np.log(np.maximum(ratio, 0.02))
    wrong_size = -np.log1p(log_ratio**2 / (TAILS * ratio_variance))

    cues = np.empty((len(GEOMETRY_CUES) - len(APPEARANCE_CUES), *dx.shape))
    cues[0] = -np.log1p(np.maximum(dx * pull_x + dy * pull_y, 0) / TAILS)
    cues[1] = np.log(boxes.areas[view] / (2 * np.pi * size**2) / np.sqrt(determinant))
    cues[2] = wrong_size * (log_ratio < 0)
    cues[3] = wrong_size - cues[2]
    missed = _in_sight(states, layout.cameras[witnesses], boxes.frames[witnesses]) - candidates.located
    cues[4] = -np.log1p(np.maximum(missed, 0))[:, None]
    return cues


def likelihood_ratios(cues: np.ndarray) -> np.ndarray:
    """(K, n) density of each box if it shows the object, over that if it lies anywhere."""
    return np.exp((TAILS + 2) / 2 * cues[0] + cues[1] + (TAILS + 1) / 2 * (cues[2] + cues[3]))


def _in_sight(states: np.ndarray, cameras: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """(K,) how many of the cameras have each object in their frame."""
    seen = cameras @ states.T  # (V, 3, K)
    centres, depths = seen[:, :2], seen[:, 2:]
    inside = (centres > frames[:, :2, None] * depths) & (centres < frames[:, 2:, None] * depths)
    return inside.all(axis=1).sum(axis=0)
