"""Which products a scene holds, and where they come to rest on the table, which is the plane z = 0."""

from dataclasses import dataclass

import cv2
import numpy as np

from mmmcia.datasets.generated.products import Product
from mmmcia.datasets.generated.shapes import Solid

_CELL = 0.005  # metres, in the map of heights
_CELLS = 400
_REACH = (0.62, 0.5)  # no object's centre is farther out in x and y
_HIGHEST_SUPPORT = 0.2


@dataclass(frozen=True)
class Difficulty:
    objects: tuple[int, int, int]  # the fewest, the likeliest number, the most
    copies: float  # the chance that an object repeats an earlier one
    look_alikes: float  # the chance that it only shares an earlier one's class
    stacking: float  # the chance that it is tried on top of another first
    room: float  # metres; the scatter of positions over the root of the number of objects


DIFFICULTIES = {
    "easy": Difficulty((6, 16, 30), 0.08, 0.1, 0.05, 0.055),
    "medium": Difficulty((12, 25, 44), 0.25, 0.2, 0.2, 0.04),
    "hard": Difficulty((20, 28, 73), 0.45, 0.25, 0.4, 0.03),
}


def choose_products(rng: np.random.Generator, products: list[Product], difficulty: Difficulty) -> list[int]:
    """Indices into ``products``, one for each object of a scene."""
    classes = np.array([product.cls for product in products])
    chosen = [int(rng.integers(len(products)))]
    for _ in range(round(rng.triangular(*difficulty.objects)) - 1):
        earlier, draw = chosen[rng.integers(len(chosen))], rng.random()
        if draw < difficulty.copies:
            chosen.append(earlier)
            continue
        alike = draw < difficulty.copies + difficulty.look_alikes
        unused = np.ones(len(products), bool)
        unused[chosen] = False
        siblings = unused & (classes == classes[earlier])
        chosen.append(int(rng.choice(np.flatnonzero(siblings if alike and siblings.any() else unused))))
    return chosen


def turn(rng: np.random.Generator, product: Product) -> tuple[Solid, bool]:
    """The product standing or lying on the origin, facing anywhere, and whether its top can bear another."""
    form = product.form
    lying = rng.random() < form.lies
    rotation = _about_z(rng.uniform(0, 2 * np.pi))
    if lying:
        # Boxes mostly lie on a broad face; round things on any.
        side = 2 * rng.integers(2) + (rng.random() < 0.2) if form.sides == 4 else rng.integers(form.sides)
        onto_side = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
        rotation = rotation @ onto_side @ _about_z(2 * np.pi * side / form.sides)
    corners = product.solid.corners.reshape(-1, 3) @ rotation.T
    low, high = corners.min(axis=0), corners.max(axis=0)
    shift = -np.append((low + high)[:2] / 2, low[2])
    return product.solid.moved(rotation, shift), form.sides == 4 if lying else len(form.rings) == 2


def arrange(rng: np.random.Generator, products: list[Product], difficulty: Difficulty) -> list[Solid]:
    """Put each product down, on the table or on others, so that no two intersect."""
    heights = np.zeros((_CELLS, _CELLS), np.float32)
    bears = np.ones((_CELLS, _CELLS), bool)
    scatter = difficulty.room * np.sqrt(len(products)) * np.array([1.15, 0.85])
    supports: list[np.ndarray] = []
    solids = []
    for product in products:
        solid, flat = turn(rng, product)
        footprint = _footprint(solid)
        half = len(footprint) // 2
        on_top = 6 if supports and rng.random() < difficulty.stacking else 0
        for attempt in range(200):
            if attempt < on_top:
                place = supports[rng.integers(len(supports))] + rng.normal(0, 0.015, 2)
            else:
                place = rng.normal(0, scatter * (1 + attempt / 40))
            column, row = np.round(np.clip(place, np.negative(_REACH), _REACH) / _CELL).astype(int).tolist()
            top, left = row + _CELLS // 2 - half, column + _CELLS // 2 - half
            window = np.s_[top : top + len(footprint), left : left + len(footprint)]
            below = heights[window][footprint]
            floor = float(below.max())
            if floor == 0:
                break
            if attempt < on_top and floor < _HIGHEST_SUPPORT:
                borne = (below > floor - 0.004) & bears[window][footprint]
                if borne.mean() > 0.45:
                    break
        position = np.array([column * _CELL, row * _CELL, floor])
        solids.append(solid.moved(np.eye(3), position))
        heights[window][footprint] = solids[-1].corners[..., 2].max()
        bears[window][footprint] = flat
        if flat:
            supports.append(position[:2])
    return solids


def _about_z(angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _footprint(solid: Solid) -> np.ndarray:
    """A square mask of the cells under a solid on the origin, with a cell to spare all round."""
    cells = np.round(solid.corners[..., :2].reshape(-1, 2) / _CELL).astype(np.int32)
    half = int(np.abs(cells).max()) + 1
    mask = np.zeros((2 * half + 1, 2 * half + 1), np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(cells + half), (1,))
    return cv2.dilate(mask, np.ones((3, 3), np.uint8)).astype(bool)
