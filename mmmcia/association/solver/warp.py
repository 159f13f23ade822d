"""A smooth correction of each camera's boxes, learned from many scenes.

It takes up what a 3×4 camera cannot: the bending of a wide lens, and boxes that look shorter in some parts
of the image. Positions get the radial and decentring terms of the Brown–Conrady lens; log sizes a quadratic.
"""

from dataclasses import dataclass

import numpy as np

TERMS = 7
_REACH = 1.2  # radii from the centre, beyond which the polynomials are not extrapolated


@dataclass(frozen=True, eq=False)
class Warp:
    circles: np.ndarray  # (V, 3) the x and y of each image's centre, and half its diagonal
    coefficients: np.ndarray  # (V, TERMS)

    @classmethod
    def none(cls, frames: np.ndarray) -> "Warp":
        """No correction yet, for images with the (V, 4) corners ``frames``."""
        radii = np.maximum(np.hypot(*(frames[:, 2:] - frames[:, :2]).T) / 2, 1)
        return cls(
            np.column_stack([(frames[:, :2] + frames[:, 2:]) / 2, radii]), np.zeros((len(frames), TERMS))
        )

    def basis(self, points: np.ndarray, view: np.ndarray) -> np.ndarray:
        """(n, 3, TERMS) what each coefficient adds to x, y and log size of the (n, 3) ``points``."""
        radius = self.circles[view, 2]
        u, v = self._normalised(points, view)
        uu, uv, vv = u * u, u * v, v * v
        rr, basis = uu + vv, np.zeros((3, TERMS, len(u)))
        basis[0, :4] = u * rr, u * rr * rr, rr + 2 * uu, 2 * uv
        basis[1, :4] = v * rr, v * rr * rr, 2 * uv, rr + 2 * vv
        basis[:2] *= radius
        basis[2, 4:] = uu, uv, vv
        return basis.transpose(2, 0, 1)

    def stretch(self, points: np.ndarray, view: np.ndarray) -> np.ndarray:
        """(n, TERMS) the gradient of its log Jacobian, without which shrinking would fit best."""
        u, v = self._normalised(points, view)
        rr = u * u + v * v
        area = np.column_stack([4 * rr, 6 * rr * rr, 8 * u, 8 * v])
        grown = np.maximum(1 + (area * self.coefficients[view, :4]).sum(axis=1, keepdims=True) / 2, 0.3)
        return np.column_stack([area / grown, u * u, u * v, v * v])

    def _normalised(self, points: np.ndarray, view: np.ndarray) -> np.ndarray:
        return np.clip((points[:, :2] - self.circles[view, :2]).T / self.circles[view, 2], -_REACH, _REACH)

    def corrected(self, points: np.ndarray, view: np.ndarray, basis: np.ndarray | None = None) -> np.ndarray:
        """The (n, 3) centres and sizes as a perfect camera would give them."""
        basis = self.basis(points, view) if basis is None else basis
        change = np.einsum("nat,nt->na", basis, self.coefficients[view])
        return np.column_stack(
            [points[:, :2] + change[:, :2], points[:, 2] * np.exp(change[:, 2].clip(-2, 2))]
        )
