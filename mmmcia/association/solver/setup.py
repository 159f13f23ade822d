"""The one model behind every source of geometry.

An object at X with size S has the state Y = (X, 1)/S. A camera P, scaled by its focal length, sees it as
P·Y = (x, y, 1)/s, where (x, y) is the box's centre and s its size. So each box gives three equations that
are linear in Y and in P: two for the centre's offset, in object sizes, and one for the ratio of sizes.
This holds in any projective frame, so estimated cameras need no metric upgrade.

Arrays of small matrices have the boxes or objects on their last axis, along which NumPy's loops then run.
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

    def with_cameras(self, views: np.ndarray, given: np.ndarray) -> "Setup":
        """The set-up with (W, 3, 3) plane-to-image or (W, 3, 4) cameras for the (W,) ``views``."""
        cameras = self.cameras.copy()
        cameras[views] = 0
        cameras[views, :, : given.shape[2]] = given
        return replace(self, cameras=cameras)

    def states(
        self, information: np.ndarray, prior_weight: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Posterior means (4, K) and covariances (4, 4, K) of objects.

        ``information`` (4, 5, K) is summed over each object's boxes. ``prior_weight`` (K,) scales the prior.
        """
        systems = information + prior_weight * self._prior_information
        inverses = np.linalg.inv(damped(systems[:, :4].transpose(2, 0, 1), 1e-13))
        covariances = np.ascontiguousarray(inverses.transpose(1, 2, 0))
        return np.einsum("ijk,jk->ik", covariances, systems[:, 4]), covariances

    def mean_states(self, information: np.ndarray) -> np.ndarray:
        """The means of `states` alone, which are quicker to find."""
        return solved(information + self._prior_information)

    @cached_property
    def _prior_information(self) -> np.ndarray:
        return np.concatenate([self.precision, self.precision @ self.mean[:, None]], axis=1)[:, :, None]


def box_matrices(points: np.ndarray) -> np.ndarray:
    """(n, 3) centres and sizes to the (n, 3, 3) matrices A for which A·P·Y = ``TARGET``."""
    matrices = np.zeros((len(points), 3, 3))
    matrices[:, 0, 0] = matrices[:, 1, 1] = 1
    matrices[:, :, 2] = points * (-1, -1, 1)
    return matrices


def state_equations(cameras: np.ndarray, view: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(3, 5, n) the augmented matrices [A·P | ``TARGET``] of (n, 3) ``points`` in the cameras ``view``."""
    augmented = np.zeros((3, 5, len(cameras)))
    augmented[:, :4] = cameras.transpose(1, 2, 0)
    equations = augmented.take(view, axis=2)
    depth_terms = np.ascontiguousarray(points.T)[:, None] * equations[2]
    equations[:2] -= depth_terms[:2]
    equations[2] = depth_terms[2]
    equations[2, 4] = 1
    return equations


def residuals(equations: np.ndarray, states: np.ndarray) -> np.ndarray:
    """(3, n) of (3, 5, n) ``equations`` at (4, n) ``states``."""
    return np.einsum("ain,in->an", equations[:, :4], states) - equations[:, 4]


def information(equations: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """(4, 5, n) the normal equations of (3, 5, n) ``equations`` with (3, n) ``precisions``."""
    return np.einsum("ain,ajn->ijn", equations[:, :4] * precisions[:, None], equations)


def hidden_variance(size_residuals: np.ndarray, config: SolverConfig) -> np.ndarray:
    """A box smaller than its object is partly hidden, which moves its centre by about this variance."""
    return np.square(config.hidden_shift * np.minimum(np.maximum(size_residuals, -1), 0))


def robust_precisions(residuals: np.ndarray, variances: np.ndarray, config: SolverConfig) -> np.ndarray:
    """(3, n) weights for the next least-squares step, which discount hidden boxes and outliers.

    This is the E-step for Student residuals (Lange, Little and Taylor, 1989), capped at the Gaussian weight.
    """
    variances, degrees = variances.copy(), config.degrees_of_freedom
    variances[:2] += hidden_variance(residuals[2], config)
    x, y, size = residuals * residuals / variances
    centre = np.minimum((degrees + 2) / (degrees + x + y), 1)
    return np.array([centre, centre, np.minimum(centre, (degrees + 1) / (degrees + size))]) / variances


def solved(systems: np.ndarray) -> np.ndarray:
    """(d, K) solutions of the augmented normal equations ``systems`` (d, d + 1, K)."""
    stacked = systems.transpose(2, 0, 1)
    return np.linalg.solve(damped(stacked[:, :, :-1], 1e-13), stacked[:, :, -1:])[:, :, 0].T


def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(n, a, b) matrices times (n, b) vectors."""
    return np.einsum("nab,nb->na", matrices, vectors)


def damped(normal: np.ndarray, share: float = 1e-9) -> np.ndarray:
    """Positive semi-definite (…, d, d) matrices made invertible, whatever the units of their axes."""
    normal = normal.copy(order="K")
    diagonal = np.einsum("...ii->...i", normal)
    diagonal += share * diagonal + 1e-30
    return normal
