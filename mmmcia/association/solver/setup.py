"""The one model behind every source of geometry.

An object at X with size S has the state Y = (X, 1)/S. A camera P, scaled by its focal length, sees it as
P·Y = (x, y, 1)/s, where (x, y) is the box's centre and s its size. So each box gives three equations that
are linear in Y and in P: two for the centre's offset, in object sizes, and one for the ratio of sizes.
This holds in any projective frame, so estimated cameras need no metric upgrade.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.warp import Warp

TARGET = np.array([0.0, 0.0, 1.0])  # what the three equations give for a perfect box


@dataclass(frozen=True, eq=False)
class Setup:
    """V cameras, how rough their boxes are, and where objects tend to be."""

    cameras: np.ndarray  # (V, 3, 4); zeros for a view without geometry
    mean: np.ndarray  # (4,) of the objects' states
    precision: np.ndarray  # (4, 4) of the states; a shared plane shows as one large eigenvalue
    noise: np.ndarray  # (V, 3) scale of the three residuals
    camera_covariance: np.ndarray | None = None  # (V, 12, 12) of the cameras' entries, when estimated
    warp: Warp | None = None  # applied to the boxes before the cameras

    @classmethod
    def blank(cls, views: int, config: SolverConfig) -> "Setup":
        return cls(np.zeros((views, 3, 4)), np.zeros(4), np.eye(4), np.tile(config.usual_noise, (views, 1)))

    @cached_property
    def known(self) -> np.ndarray:
        """(V,) whether each view has a camera."""
        return np.asarray(self.cameras.any(axis=(1, 2)))

    @property
    def planar(self) -> bool:
        """Whether the cameras are homographies, which ignore a state's fourth coordinate."""
        return not self.cameras[:, :, 3].any()

    def without(self, views: np.ndarray) -> "Setup":
        """The set-up with no camera for the views of the (V,) mask."""
        kept, covariance = ~views[:, None, None], self.camera_covariance
        return replace(
            self,
            cameras=self.cameras * kept,
            camera_covariance=None if covariance is None else covariance * kept,
            warp=self.warp and replace(self.warp, coefficients=self.warp.coefficients * kept[:, 0]),
        )

    def selected(self, views: np.ndarray) -> "Setup":
        """The set-up of the views that an index or a mask picks."""
        warp = self.warp and Warp(self.warp.circles[views], self.warp.coefficients[views])
        return Setup(self.cameras[views], self.mean, self.precision, self.noise[views], warp=warp)

    def reordered(self, names: list[str], wanted: list[str], config: SolverConfig) -> "Setup":
        """From views with ``names`` to the ``wanted`` ones, of which new ones have no camera."""
        new = np.array([name not in names for name in wanted], bool)
        setup = self.selected(np.array([names.index(name) if name in names else 0 for name in wanted], int))
        return replace(setup.without(new), noise=np.where(new[:, None], config.usual_noise, setup.noise))

    def with_camera(self, view: int, camera: np.ndarray) -> "Setup":
        """The set-up with a (3, 3) plane-to-image or a (3, 4) ``camera`` for one view."""
        cameras = self.cameras.copy()
        cameras[view] = 0
        cameras[view, :, : camera.shape[1]] = camera
        return replace(self, cameras=cameras)

    def states(
        self, information: np.ndarray, belief: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Posterior means (K, 4) and covariances (K, 4, 4) of objects.

        ``information`` (K, 4, 5) is summed over each object's boxes. ``belief`` (K, 1, 1) scales the prior.
        """
        precision = belief * self.precision
        covariances = np.linalg.inv(damped(information[:, :, :4] + precision, 1e-13))
        return apply(covariances, information[:, :, 4] + precision @ self.mean), covariances


def equations(points: np.ndarray) -> np.ndarray:
    """(n, 3) centres and sizes to the (n, 3, 3) matrices A for which A·P·Y = ``TARGET``."""
    rows = np.zeros((len(points), 3, 3))
    rows[:, 0, 0] = rows[:, 1, 1] = 1
    rows[:, :, 2] = points * (-1, -1, 1)
    return rows


def information(rows: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """The (n, d, d + 1) normal equations of (n, 3, d) ``rows`` with (n, 3) ``precisions``."""
    weighted = rows.transpose(0, 2, 1) * precisions[:, None]
    return np.concatenate([weighted @ rows, weighted[:, :, 2:]], axis=2)


def hidden_variance(size_residuals: np.ndarray, config: SolverConfig) -> np.ndarray:
    """A box smaller than its object is partly hidden, which moves its centre by about this variance."""
    return (config.hidden_shift * np.minimum(np.maximum(size_residuals, -1), 0)) ** 2


def robust_precisions(residuals: np.ndarray, variances: np.ndarray, config: SolverConfig) -> np.ndarray:
    """(n, 3) weights for the next least-squares step, which discount hidden boxes and outliers.

    This is the E-step for Student residuals (Lange, Little and Taylor, 1989), capped at the Gaussian weight.
    """
    variances, degrees = variances.copy(), config.degrees_of_freedom
    variances[:, :2] += hidden_variance(residuals[:, 2:], config)
    squares = residuals**2 / variances
    weights = np.empty_like(squares)
    weights[:, :] = np.minimum((degrees + 2) / (degrees + squares[:, :1] + squares[:, 1:2]), 1)
    weights[:, 2] = np.minimum(weights[:, 2], (degrees + 1) / (degrees + squares[:, 2]))
    return weights / variances


def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(n, a, b) matrices times (n, b) vectors."""
    return np.einsum("nab,nb->na", matrices, vectors)


def damped(normal: np.ndarray, share: float = 1e-9) -> np.ndarray:
    """Positive semi-definite (…, d, d) matrices made invertible, whatever the units of their axes."""
    return normal + np.eye(normal.shape[-1]) * (share * normal + 1e-30)
