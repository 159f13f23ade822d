"""Products and their packaging. Variants of one class share a shape and a design, and differ in details."""

import colorsys
from dataclasses import dataclass

import cv2
import numpy as np

from mmmcia.datasets.generated.seeds import stream
from mmmcia.datasets.generated.shapes import FORMS, TILES, Form, Solid, build_solid

CLASSES, SUBCLASSES = 42, 120
_DRAWN = 128  # a tile's side while it is drawn

Colour = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Product:
    cls: int
    form: Form
    solid: Solid
    texture: np.ndarray  # uint8 (t, 6t, 3)


def catalogue(seed: int, tile: int) -> list[Product]:
    """The 120 products in 42 classes that all scenes of one seed draw from; the index is the ``subcls``."""
    sizes = 2 + stream(seed, "catalogue").multinomial(SUBCLASSES - 2 * CLASSES, [1 / CLASSES] * CLASSES)
    return [make_product(seed, cls, variant, tile) for cls in range(CLASSES) for variant in range(sizes[cls])]


def make_product(seed: int, cls: int, variant: int, tile: int) -> Product:
    """One variant of a class, with ``tile`` pixels to the side of each tile of its texture."""
    shared, own = stream(seed, "class", cls), stream(seed, "variant", cls, variant)
    form = FORMS[cls % len(FORMS)]
    extent = np.array(form.smallest) + np.subtract(form.largest, form.smallest) * shared.random(3)
    if form.sides > 4:
        extent[1] = extent[0]
    if own.random() < 0.3:
        extent *= own.uniform(0.8, 1.2)
    # Main, second, accent and paper colours. The accent is the flavour: it always changes.
    palette = [random_colour(shared), random_colour(shared), random_colour(own), random_colour(shared, 0.12)]
    if own.random() < 0.35:
        palette[own.integers(2)] = random_colour(own)
    strip = np.hstack([_tile(shared, own, palette, side) for side in range(TILES)])
    strip = cv2.resize(strip, (TILES * tile, tile), interpolation=cv2.INTER_AREA)
    return Product(cls, form, build_solid(form, extent), strip)


def random_colour(rng: np.random.Generator, saturation: float = 1.0) -> Colour:
    """RGB in 0..255. Pale colours are light too."""
    hue = rng.random()
    strength = rng.uniform(0.25, 1) * saturation
    value = 1 - 0.75 * saturation * rng.random() ** 2
    return tuple(235 * channel for channel in colorsys.hsv_to_rgb(hue, strength, value))


def _tile(
    shared: np.random.Generator, own: np.random.Generator, palette: list[Colour], side: int
) -> np.ndarray:
    """One face of the packaging. ``shared`` is drawn from in the same way for every variant."""
    main, second, accent, paper = palette
    ground = palette[shared.choice(4, p=(0.62, 0.18, 0.0, 0.2) if side % 2 else (0.75, 0.15, 0.05, 0.05))]
    tile = np.empty((_DRAWN, _DRAWN, 3), np.uint8)
    cv2.rectangle(tile, (0, 0), (_DRAWN, _DRAWN), ground, -1)
    for colour in (second, main, paper)[: shared.integers(1, 4)]:
        _ornament(tile, shared, colour)
    if shared.random() < 0.85:  # some faces do not tell the variants apart
        _ornament(tile, shared, accent)
        x, y = shared.integers(35, 93, 2).tolist()
        emblem = np.add((x, y), own.integers(-26, 27, (5, 2)))
        cv2.fillConvexPoly(tile, cv2.convexHull(emblem.astype(np.int32)), accent, cv2.LINE_AA)
    ink = (25, 25, 25) if sum(ground) > 380 else paper
    height = int(shared.choice((6, 18, 26)))
    top = int(shared.integers(8, 70))
    for line in range(5 if height == 6 else 1):
        _lettering(tile, shared, top + 10 * line, height, ink)
    return tile


def _ornament(tile: np.ndarray, rng: np.random.Generator, colour: Colour) -> None:
    kind = rng.integers(5)
    x, y = rng.integers(10, _DRAWN - 10, 2).tolist()
    a, b = rng.integers(12, 40, 2).tolist()
    if kind == 0:
        cv2.rectangle(tile, (0, y - a // 2), (_DRAWN, y + a // 2), colour, -1)
    elif kind == 1:
        cv2.ellipse(tile, (x, y), (a, b), 0, 0, 360, colour, -1, cv2.LINE_AA)
    elif kind == 2:
        cv2.line(tile, (0, x), (_DRAWN, y), colour, a, cv2.LINE_AA)
    elif kind == 3:
        cv2.rectangle(tile, (x - a, y - b), (x + a, y + b), colour, -1)
    else:
        for left in range(x % a, _DRAWN, a + 8):
            cv2.rectangle(tile, (left, y - b), (left + a // 3, y + b), colour, -1)


def _lettering(tile: np.ndarray, rng: np.random.Generator, top: int, height: int, ink: Colour) -> None:
    """A line of made-up letters. Real fonts differ between OpenCV's versions."""
    lefts = np.arange(14, _DRAWN - 10 - height, height)
    strokes = rng.integers(0, 3, (len(lefts), 5, 2)) * (0.3 * height, 0.5 * height)
    strokes += np.column_stack([lefts, np.full(len(lefts), top)])[:, None]
    cv2.polylines(tile, list(strokes.astype(np.int32)), False, ink, 1 + height // 9, cv2.LINE_AA)
