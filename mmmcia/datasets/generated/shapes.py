"""Solids made of flat convex faces, in metres, with z up.

A solid's texture is a strip of six square tiles: four that wrap round its side, its top, its bottom.
"""

from dataclasses import dataclass

import numpy as np

TILES = 6
_CORNERS = 10  # every face is padded to this many, so that a scene's faces fit in one array


@dataclass(frozen=True)
class Form:
    """A kind of product: a regular polygon swept upwards through rings of changing width."""

    sides: int
    rings: tuple[tuple[float, float, float], ...]  # height, width and depth, as shares of the whole
    smallest: tuple[float, float, float]  # width, depth, height
    largest: tuple[float, float, float]
    lies: float  # how often it is found on its side


_STRAIGHT = ((0, 1, 1), (1, 1, 1))
_BOX = Form(4, _STRAIGHT, (0.06, 0.035, 0.08), (0.13, 0.07, 0.18), 0.55)
_CAN = Form(10, _STRAIGHT, (0.055, 0.055, 0.06), (0.085, 0.085, 0.15), 0.3)
_TRAY = Form(4, ((0, 0.85, 0.85), (1, 1, 1)), (0.1, 0.08, 0.03), (0.18, 0.13, 0.06), 0.0)
_CARTON = Form(4, ((0, 1, 1), (0.8, 1, 1), (1, 1, 0.1)), (0.055, 0.055, 0.11), (0.075, 0.075, 0.19), 0.3)
_POUCH = Form(4, ((0, 1, 0.4), (0.35, 1, 1), (1, 1, 0.1)), (0.08, 0.035, 0.1), (0.12, 0.055, 0.16), 0.7)
_CUP = Form(10, ((0, 0.65, 0.65), (1, 1, 1)), (0.07, 0.07, 0.05), (0.13, 0.13, 0.11), 0.1)
_BOTTLE = Form(
    8,
    ((0, 1, 1), (0.6, 1, 1), (0.85, 0.4, 0.4), (1, 0.4, 0.4)),
    (0.05, 0.05, 0.14),
    (0.075, 0.075, 0.22),
    0.3,
)
_BALL = Form(
    7, ((0, 0.5, 0.5), (0.3, 1, 1), (0.7, 1, 1), (1, 0.5, 0.5)), (0.06, 0.06, 0.055), (0.09, 0.09, 0.085), 0.3
)
FORMS = (_BOX, _CAN, _BOTTLE, _BOX, _TRAY, _CUP, _POUCH, _BOX, _CAN, _CARTON, _BOX, _BALL, _TRAY, _BOX)


@dataclass(frozen=True, eq=False)
class Solid:
    """f faces. ``frames[i] @ (u, v, 1)`` is the point of face i that shows the texture at (u, v) tiles."""

    corners: np.ndarray  # (f, 10, 3), the last corner repeated as needed
    frames: np.ndarray  # (f, 3, 3)
    normals: np.ndarray  # (f, 3), outwards

    def moved(self, rotation: np.ndarray, shift: np.ndarray) -> "Solid":
        frames = rotation @ self.frames
        frames[:, :, 2] += shift
        return Solid(self.corners @ rotation.T + shift, frames, self.normals @ rotation.T)


def build_solid(form: Form, extent: np.ndarray) -> Solid:
    """The form at a width, depth and height, standing on the origin."""
    angles = (np.arange(form.sides) + 0.5) * 2 * np.pi / form.sides
    outline = np.column_stack([np.cos(angles), np.sin(angles)])
    outline *= extent[:2] / 2 / np.abs(outline).max(axis=0)
    rings = [
        np.column_stack([outline * (x, y), np.full(form.sides, z * extent[2])]) for z, x, y in form.rings
    ]
    faces = []
    for level in range(len(rings) - 1):
        v_low, v_high = 1 - form.rings[level][0], 1 - form.rings[level + 1][0]
        for side in range(form.sides):
            low, high = (ring[[side, (side + 1) % form.sides]] for ring in rings[level : level + 2])
            across = max(low[1] - low[0], high[1] - high[0], key=np.linalg.norm) * form.sides / 4
            down = (low.mean(axis=0) - high.mean(axis=0)) / (v_low - v_high)
            origin = high.mean(axis=0) - across * (side + 0.5) * 4 / form.sides - down * v_high
            faces.append((np.concatenate([low, high[::-1]]), across, down, origin))
    for tile, ring, facing in ((4, rings[-1], -1), (5, rings[0], 1)):
        across, down = np.diag(2 * np.abs(ring).max(axis=0) * (1, facing, 0))[:2]
        faces.append((ring, across, down, (0, 0, ring[0, 2]) - across * (tile + 0.5) - down / 2))
    corners = np.array([face[0][np.minimum(np.arange(_CORNERS), len(face[0]) - 1)] for face in faces])
    frames = np.array([face[1:] for face in faces]).transpose(0, 2, 1)
    normals = np.cross(frames[:, :, 1], frames[:, :, 0])
    return Solid(corners, frames, normals / np.linalg.norm(normals, axis=1, keepdims=True))
