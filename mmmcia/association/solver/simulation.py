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


def simulate_room(
    seed: int,
    scenes: int = 60,
    views: int = 4,
    people: int = 5,
    side: float = 6.0,
    noise: float = 0.02,
    missed: float = 0.05,
    parked: int = 0,
    blur: float = 3.0,
) -> list[tuple[Scene, np.ndarray]]:
    """People who walk about a square room of ``side`` metres, seen by fixed, calibrated cameras on its walls.

    The floor is z = 0. ``noise`` moves each edge of a box by that share of its side. ``parked`` cars stand
    at the edge of the square and never move; boxes then have classes. ``missed`` and ``blur`` are as in
    `simulate`, and the default ``blur`` leaves appearance next to useless.
    """
    random = np.random.default_rng(seed)
    turns = (np.arange(views) + random.uniform(-0.25, 0.25, views)) * 2 * np.pi / max(views, 3)
    cameras = [
        _looking_at(np.array([np.cos(turn) * side, np.sin(turn) * side, random.uniform(2.2, 3.5)]), random)
        for turn in turns
    ]
    # Half the width, half the length, and the height. A person is a narrow box, and a car a wide one.
    shapes = np.vstack([np.tile([0.18, 0.18, 0], (people, 1)), np.tile([0.8, 1.9, 0], (parked, 1))])
    shapes[:, 2] = np.append(random.normal(1.72, 0.08, people), random.uniform(1.3, 1.6, parked))
    names, kinds = np.arange(len(shapes)).astype(str), np.repeat(["person", "car"], [people, parked])
    looks, angles = (
        random.normal(size=(len(shapes), _WIDTH)),
        (np.arange(parked) + random.random()) * 2 * np.pi / max(parked, 1),
    )
    bays = 0.5 * side * np.column_stack([np.cos(angles), np.sin(angles)])
    walkers, samples = random.uniform(-side / 2, side / 2, (people, 2)), []
    signs = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (0, 1)])
    for index in range(scenes):
        for _ in range(20):  # a step, taken again by those who would bump into someone or leave
            steps = walkers + random.normal(0, 0.7, walkers.shape)
            gaps = np.linalg.norm(steps[:, None] - walkers, axis=2) + 9 * np.eye(people)
            free = (gaps.min(axis=1, initial=9) > 0.6) & (np.abs(steps) < side / 2).all(axis=1)
            walkers = np.where((free & (random.random(people) < 0.1))[:, None], steps, walkers)
        corners = np.pad(np.vstack([walkers, bays]), ((0, 0), (0, 1)))[:, None] + signs * shapes[:, None]
        made, embeddings = [], []
        for number, camera in enumerate(cameras):
            seen = corners @ camera.projection[:, :3].T + camera.projection[:, 3]
            pixels = seen[:, :, :2] / np.maximum(seen[:, :, 2:], 0.1)
            boxes = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])
            middles, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, np.tile(boxes[:, 2:] - boxes[:, :2], 2)
            boxes += (
                noise * sides * random.normal(size=boxes.shape) * np.where(kinds == "car", 0.1, 1)[:, None]
            )
            kept = ((middles > 0) & (middles < _SIZE)).all(axis=1) & (seen[:, :, 2].min(axis=1) > 1)
            kept &= random.random(len(boxes)) >= missed
            boxes, classes = np.clip(boxes[kept], 0, np.tile(_SIZE, 2) - 1), kinds[kept] if parked else None
            made.append(View(str(number + 1), boxes, None, _SIZE, camera, names[kept], classes))
            embeddings.append((looks + blur * random.normal(size=looks.shape))[kept])
        samples.append((Scene(str(index), tuple(made)), np.concatenate(embeddings)))
    return samples


def _looking_at(centre: np.ndarray, random: np.random.Generator) -> Camera:
    """A level camera at ``centre`` that looks at about the middle of the room."""
    forward = np.append(random.normal(0, 0.4, 2), 0.7) - centre
    forward /= np.linalg.norm(forward)
    right = np.array([forward[1], -forward[0], 0]) / np.hypot(*forward[:2])
    rotation = np.array([right, np.cross(forward, right), forward])
    return Camera(_INTRINSIC, rotation, -rotation @ centre)
