"""Scenes of boxes and embeddings without pixels, to test and measure the solver where real data is thin."""

from dataclasses import replace
from typing import Literal

import numpy as np

from mmmcia.structures import Camera, Scene, View

Shape = Literal["plane", "volume", "line", "unrelated"]

_SIZE = (1920, 1080)
_INTRINSIC = np.array([[1400.0, 0, 960], [0, 1400, 540], [0, 0, 1]])
_WIDTH = 32  # of the embeddings


def simulate(
    seed: int,
    views: int = 9,
    objects: int = 25,
    copies: int = 3,
    blur: float = 0.7,
    shape: Shape = "plane",
    missed: float = 0.05,
    false: int = 0,
    rig: int | None = None,
) -> tuple[Scene, np.ndarray]:
    """Balls seen by a ring of calibrated cameras, labelled, with their (boxes, 32) embeddings.

    Every ``copies`` balls look alike. ``blur`` is the noise of embeddings over the spread of kinds.
    "unrelated" scatters the balls anew for each view, so that no geometry holds. ``missed`` is the share of
    boxes lost, ``false`` the number of false boxes in a view, and scenes of one ``rig`` share their cameras.
    """
    random = np.random.default_rng(seed)
    cameras = _ring(np.random.default_rng([1, seed if rig is None else rig]), views)
    kinds = np.arange(objects) // copies
    radii = random.uniform(0.6, 1.4, objects)[kinds] * min(0.035, 0.175 / np.sqrt(objects or 1))
    looks = random.normal(size=(objects, _WIDTH))[kinds]
    centres = _scatter(random, radii, shape)
    made, embeddings = [], [np.empty((0, _WIDTH))]
    for number, camera in enumerate(cameras):
        if shape == "unrelated":
            centres = _scatter(random, radii, shape)
        ghosts = np.full(false, 0.03)
        seen = (
            np.vstack([centres, _scatter(random, ghosts, "volume")]) @ camera.rotation.T + camera.translation
        )
        middles = (seen @ _INTRINSIC.T)[:, :2] / seen[:, 2:]
        halves = (_INTRINSIC[0, 0] * np.append(radii, ghosts) / seen[:, 2])[:, None]
        boxes = np.hstack([middles - halves, middles + halves]) + 0.1 * halves * random.normal(
            size=(len(seen), 4)
        )
        kept = ((middles > 0) & (middles < _SIZE)).all(axis=1) & (random.random(len(seen)) >= missed)
        names = np.array([*map(str, range(objects)), *(f"false {number} {i}" for i in range(false))], str)
        vectors = np.vstack([looks, random.normal(size=(false, _WIDTH))])
        embeddings.append((vectors + blur * random.normal(size=vectors.shape))[kept])
        made.append(
            View(str(number + 1), boxes[kept], size=_SIZE, calibration=camera, identities=names[kept])
        )
    return Scene(str(seed), tuple(made)), np.concatenate(embeddings)


def jitter(scene: Scene, noise: float, seed: int) -> Scene:
    """Add Gaussian noise to each coordinate, as a share of the box's width or height."""
    random = np.random.default_rng(seed)
    sides = (np.tile(view.boxes[:, 2:] - view.boxes[:, :2], 2) for view in scene.views)
    pairs = zip(scene.views, sides, strict=True)
    return replace(scene, views=tuple(replace(v, boxes=random.normal(v.boxes, noise * s)) for v, s in pairs))


def _ring(random: np.random.Generator, count: int) -> list[Camera]:
    cameras = []
    for turn in (np.arange(count) + random.uniform(-0.3, 0.3, count)) * 2 * np.pi / max(count, 3):
        tilt = random.uniform(0.6, 1.2)
        forward = -np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
        right = np.array([-np.sin(turn), np.cos(turn), 0])
        rotation = np.array([right, np.cross(forward, right), forward])
        cameras.append(Camera(_INTRINSIC, rotation, np.array([0, 0, random.uniform(1.1, 1.4)])))
    return cameras


def _scatter(random: np.random.Generator, radii: np.ndarray, shape: Shape) -> np.ndarray:
    """(n, 3) centres, one to a cell of a grid so that the balls stay apart."""
    side = max(len(radii), 1) if shape == "line" else int(np.sqrt(2 * len(radii))) + 1
    cells = random.permutation(side if shape == "line" else side**2)[: len(radii)]
    places = np.column_stack([cells % side, cells // side]) + random.uniform(0.25, 0.75, (len(radii), 2))
    centres = np.column_stack([0.8 * places / side - 0.4, radii])
    if shape == "line":
        centres[:, 1:] = 0
    if shape == "volume":
        centres[:, 2] = random.uniform(-0.3, 0.3, len(radii))
    return centres
