"""What the cameras of one scene share: the table, the light, and the objects with their shadows."""

from dataclasses import dataclass

import cv2
import numpy as np

from mmmcia.datasets.generated.products import Colour, random_colour
from mmmcia.datasets.generated.shapes import Solid

_TABLE = np.array([1.7, 1.4])  # metres


@dataclass(frozen=True, eq=False)
class Stage:
    """n objects, at most 255, with f faces between them."""

    table: np.ndarray  # uint8 (h, w, 3)
    table_frame: np.ndarray  # (3, 3), from homogeneous pixels of ``table`` to the world
    floor: Colour
    textures: list[np.ndarray]  # one for each object
    faces: Solid  # of all objects in turn, with frames in pixels of their textures
    owners: np.ndarray  # (f,) the object of each face
    shades: np.ndarray  # (f,) the light on each face
    tint: np.ndarray  # (3,) the strength and colour of the light


def build_stage(
    rng: np.random.Generator, solids: list[Solid], textures: list[np.ndarray], density: float
) -> Stage:
    """Light the objects on a random table, whose picture has ``density`` pixels to the metre."""
    light = np.append(rng.uniform(-0.9, 0.9, 2), 1)
    tint = rng.uniform(0.8, 1.15) * (1 + rng.uniform(-0.12, 0.12) * np.array([1, 0, -1]))
    ambient = rng.uniform(0.5, 0.75)

    width, height = np.ceil(_TABLE * density).astype(int).tolist()
    lit = cv2.resize(_table_light(rng, solids, light, ambient), (width, height))
    table = cv2.multiply(_surface(rng, width, height), cv2.merge([lit] * 3), scale=1 / 255)
    table_frame = np.array([[1 / density, 0, -_TABLE[0] / 2], [0, 1 / density, -_TABLE[1] / 2], [0, 0, 0]])

    owners = np.repeat(np.arange(len(solids)), [len(solid.normals) for solid in solids])
    frames = np.concatenate([solid.frames for solid in solids])
    frames[:, :, :2] /= np.array([len(texture) for texture in textures])[owners, None, None]
    frames[:, :, 2] += frames[:, :, :2].sum(axis=2) / 2  # a pixel's centre is half a pixel into its tile
    normals = np.concatenate([solid.normals for solid in solids])
    faces = Solid(np.concatenate([solid.corners for solid in solids]), frames, normals)
    direct = (normals @ light / np.linalg.norm(light)).clip(0)
    shades = ambient + (1.1 - ambient) * direct
    floor = tuple(rng.uniform(0.2, 0.7) * np.array(random_colour(rng, 0.3)))
    return Stage(table, table_frame, floor, textures, faces, owners, shades, tint)


def _table_light(
    rng: np.random.Generator, solids: list[Solid], light: np.ndarray, ambient: float
) -> np.ndarray:
    """A coarse uint8 map of the light on the table: uneven, with each object's soft shadow."""
    density = 160
    width, height = (_TABLE * density).astype(int).tolist()
    shadows = np.full((height, width), 255, np.uint8)
    for solid in solids:
        corners = solid.corners.reshape(-1, 3)
        cast = (corners[:, :2] - corners[:, 2:] * light[:2] + _TABLE / 2) * density
        cv2.fillConvexPoly(shadows, cv2.convexHull(cast.astype(np.int32)), (255 * ambient,))
    uneven = cv2.resize(rng.integers(190, 256, (3, 3), np.uint8), (width, height))
    return cv2.multiply(cv2.GaussianBlur(shadows, (7, 7), 0), uneven, scale=1 / 255)


def _surface(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Wood, stone, a checked, striped or spotted cloth, or plain paint, as uint8 (height, width, 3)."""
    kind = rng.integers(6)
    colours = np.array([random_colour(rng, 0.5), random_colour(rng, 0.6)])
    repeats = int(rng.integers(8, 30))
    if kind == 0:
        colours = rng.uniform(0.7, 1.15) * np.array([[205, 165, 115], [140, 95, 60]])
        blend = rng.integers(0, 256, (160, 5), np.uint8)
    elif kind == 1:
        blend = rng.integers(0, 160, (3 * repeats, 4 * repeats), np.uint8)
    elif kind == 5:
        blend = rng.integers(0, 40, (100, 120), np.uint8)
    else:
        y, x = np.mgrid[-7.5:8, -7.5:8]
        motif = (100 * (x > 0) + 100 * (y > 0), 180 * (x > 2), 220 * (np.hypot(x, y) < 4))[kind - 2]
        blend = np.tile(motif.astype(np.uint8), (repeats, repeats * 6 // 5))
    ramp = np.linspace(colours[0], colours[1], 256).clip(0, 255).astype(np.uint8)
    return cv2.resize(ramp[blend], (width, height))
