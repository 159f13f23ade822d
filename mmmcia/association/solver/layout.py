"""The one model behind every source of geometry.

An object at X with size S has the state Y = (X, 1)/S. A camera P, scaled by its focal length, sees it as
P·Y = (x, y, 1)/s, where (x, y) is the box's centre and s its size. So each box gives three equations that
are linear in Y and in P: two for the centre's offset, in object sizes, and one for the ratio of sizes.
This holds in any projective frame, so estimated cameras need no metric upgrade.
"""

from dataclasses import dataclass, replace

import numpy as np

TARGET = np.array([0.0, 0.0, 1.0])  # what the three equations give for a perfect box
TAILS = 3.0  # degrees of freedom of the Student distribution of residuals
USUAL_NOISE = np.array([0.06, 0.06, 0.12])
_HIDDEN_SHIFT = 0.5  # how far the centre moves for each unit of size that occlusion takes


@dataclass(frozen=True, eq=False)
class Layout:
    """The V cameras of a scene, and where its objects tend to be."""

    cameras: np.ndarray  # (V, 3, 4); zeros for a view without geometry
    mean: np.ndarray  # (4,) of the objects' states
    precision: np.ndarray  # (4, 4) of the states; a shared plane shows as one large eigenvalue
    noise: np.ndarray  # (3,) scale of the three residuals
    doubt: np.ndarray | None = None  # (V, 12, 12) covariance of the cameras' entries, when estimated

    @classmethod
    def blank(cls, views: int) -> "Layout":
        return cls(np.zeros((views, 3, 4)), np.zeros(4), np.eye(4), USUAL_NOISE)

    @property
    def known(self) -> np.ndarray:
        """(V,) whether each view has a camera."""
        return np.asarray(self.cameras.any(axis=(1, 2)))

    def without(self, views: np.ndarray) -> "Layout":
        """The layout with no camera for the views of the (V,) mask."""
        kept = ~views[:, None, None]
        return replace(
            self, cameras=self.cameras * kept, doubt=None if self.doubt is None else self.doubt * kept
        )

    def states(
        self, information: np.ndarray, belief: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Means (K, 4) and covariances (K, 4, 4) of objects, from their boxes' summed ``information``.

        ``belief`` (K, 1, 1) scales the prior for each.
        """
        precision = belief * self.precision
        covariances = np.linalg.inv(information[:, :, :4] + precision)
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


def hidden_variance(size_residuals: np.ndarray) -> np.ndarray:
    """A box smaller than its object is partly hidden, which moves its centre by about this variance."""
    return (_HIDDEN_SHIFT * np.minimum(np.maximum(size_residuals, -1), 0)) ** 2


def robust_precisions(residuals: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """(n, 3) weights for the next least-squares step, which discount hidden boxes and outliers."""
    variances = variances.copy()
    variances[:, :2] += hidden_variance(residuals[:, 2:])
    squares = residuals**2 / variances
    centre = (TAILS + 2) / (TAILS + squares[:, 0] + squares[:, 1])
    size = np.minimum(centre, (TAILS + 1) / (TAILS + squares[:, 2]))
    return np.minimum(np.column_stack([centre, centre, size]), 1) / variances


def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(n, a, b) matrices times (n, b) vectors."""
    return np.einsum("nab,nb->na", matrices, vectors)


def runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts non-negative ``labels``, and where each label starts in it: for ``reduceat``."""
    order = labels.argsort(kind="stable")
    ordered = labels[order]
    first = np.ones(len(labels), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return order, first.nonzero()[0]


def damped(normal: np.ndarray, share: float = 1e-9) -> np.ndarray:
    """Positive semi-definite (…, d, d) matrices made invertible, whatever the units of their axes."""
    return normal + np.eye(normal.shape[-1]) * (share * normal + 1e-30)
