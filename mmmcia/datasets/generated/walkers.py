"""Figures that walk about a yard, as a ring of fixed cameras and an imperfect detector see them."""

import colorsys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from mmmcia.datasets.generated.rig import aim
from mmmcia.datasets.generated.seeds import stream
from mmmcia.structures import Camera

_WIDTH = 0.33  # of a figure, over its height
_SPEEDS, _HEIGHTS = (0.7, 1.5), (1.55, 1.9)  # metres a second, and metres
_PERSONAL_SPACE = 0.9  # metres


class Sight(NamedTuple):
    """What one camera has in view at one moment, the farthest figure first."""

    identities: np.ndarray  # (n,) int
    boxes: np.ndarray  # (n, 4) of the whole figures, which may reach outside the image
    hidden: np.ndarray  # (n,) the share of each box that nearer ones cover


@dataclass(frozen=True)
class Yard:
    """A round yard of a ``radius`` in metres.

    With ``turnover``, figures leave after about so many seconds, and new ones come.
    """

    walkers: int = 6
    cameras: int = 3
    size: tuple[int, int] = (640, 360)
    radius: float = 5.0
    frame_rate: float = 10.0
    elevation: tuple[float, float] = (18, 32)  # degrees from which the cameras look down
    turnover: float = np.inf
    seed: int = 0

    def rig(self) -> dict[str, Camera]:
        rng, (width, height) = stream(self.seed, "yard cameras"), self.size
        rig = {}
        for number in range(self.cameras):
            focal = rng.uniform(0.8, 1.2) * width
            lens = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
            azimuth = 360 * (number + rng.uniform(-0.15, 0.15)) / max(self.cameras, 3)
            target = np.append(rng.normal(0, 0.15 * self.radius, 2), 0.4)
            rig[f"cam{number + 1}"] = aim(
                lens, target, azimuth, rng.uniform(*self.elevation), 2.3 * self.radius, rng.normal(0, 1.5)
            )
        return rig

    def walk(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For ever, each frame's (n,) identities, (n, 2) places and (n,) heights.

        Figures make for a goal and avoid each other.
        """
        rng, step, names = stream(self.seed, "walk"), 1 / self.frame_rate, count(self.walkers)

        def somewhere(count: int) -> np.ndarray:
            return (
                self.radius * np.sqrt(rng.uniform(size=count)) * np.exp(2j * np.pi * rng.uniform(size=count))
            )

        identities, places, goals = np.arange(self.walkers), somewhere(self.walkers), somewhere(self.walkers)
        speeds, heights = (rng.uniform(*limits, self.walkers) for limits in (_SPEEDS, _HEIGHTS))
        velocities = np.zeros(self.walkers, complex)
        while True:
            yield identities.copy(), np.column_stack([places.real, places.imag]), heights.copy()
            for arrived in np.flatnonzero(np.abs(goals - places) < 0.7):
                if abs(goals[arrived]) > self.radius:  # it has left, and another comes in elsewhere
                    identities[arrived], heights[arrived] = next(names), rng.uniform(*_HEIGHTS)
                    places[arrived] = 1.5 * self.radius * np.exp(2j * np.pi * rng.uniform())
                    velocities[arrived] = 0
                goals[arrived] = somewhere(1)[0]
                if rng.uniform() < self.radius / self.turnover:
                    goals[arrived] *= 1.6 * self.radius / abs(goals[arrived])
            apart = places[:, None] - places
            push = (
                np.exp(1j * np.angle(apart) + 0.4j)
                * np.maximum(1 - np.abs(apart) / (1.5 * _PERSONAL_SPACE), 0)
                * (apart != 0)
            ).sum(axis=1)
            wish = speeds * np.exp(1j * np.angle(goals - places)) + 3 * push
            velocities += (wish - velocities) * min(step / 0.7, 1)
            places = places + velocities * step

    def sights(self) -> Iterator[dict[str, Sight]]:
        """For ever, each frame's sight of every camera."""
        rig = self.rig()
        for identities, places, heights in self.walk():
            yield {name: self._see(camera, identities, places, heights) for name, camera in rig.items()}

    def _see(self, camera: Camera, identities: np.ndarray, places: np.ndarray, heights: np.ndarray) -> Sight:
        feet, heads = (
            np.column_stack([places, level * heights, np.ones(len(places))]) @ camera.projection.T
            for level in (0, 1)
        )
        depth = np.maximum(feet[:, 2], 0.1)
        half = _WIDTH / 2 * heights * camera.intrinsic[0, 0] / depth
        (x, y), (top_x, top_y) = (ends[:, :2].T / np.maximum(ends[:, 2], 0.1) for ends in (feet, heads))
        round_ = half * camera.rotation[2, 2] ** 2  # from above, a figure is as deep as it is wide
        boxes = np.column_stack(
            [
                np.minimum(x, top_x) - half,
                np.minimum(y, top_y) - round_,
                np.maximum(x, top_x) + half,
                np.maximum(y, top_y) + round_,
            ]
        )
        order = np.argsort(-depth)
        order = order[(_area(self.clipped(boxes)) > 0.5 * _area(boxes))[order] & (depth[order] > 1)]
        boxes = boxes[order]
        shared = _area(
            np.concatenate(
                [np.maximum(boxes[:, None, :2], boxes[:, :2]), np.minimum(boxes[:, None, 2:], boxes[:, 2:])],
                axis=2,
            )
        )
        return Sight(identities[order], boxes, np.minimum(np.triu(shared, 1).sum(axis=1) / _area(boxes), 1))

    def clipped(self, boxes: np.ndarray) -> np.ndarray:
        return np.clip(boxes, 0, np.tile(self.size, 2) - 1)

    def detect(
        self, sight: Sight, rng: np.random.Generator, noise: float = 0.03
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Boxes, scores and identities (−1 for a false box). Hidden figures score less or are missed."""
        found = (rng.uniform(size=len(sight.boxes)) > 0.03) & (
            sight.hidden < rng.uniform(0.55, 0.85, len(sight.boxes))
        )
        boxes = sight.boxes[found]
        boxes = boxes + noise * np.tile(boxes[:, 2:] - boxes[:, :2], 2) * rng.normal(size=boxes.shape)
        scores = (0.95 - 0.6 * sight.hidden[found]) * rng.uniform(0.9, 1, len(boxes))
        identities = sight.identities[found]
        if rng.uniform() < 0.05:
            corner = rng.uniform(0, 0.8, 2) * self.size
            boxes = np.vstack([boxes, [*corner, *(corner + np.multiply(self.size, (0.05, 0.2)))]])
            scores, identities = np.append(scores, rng.uniform(0.3, 0.6)), np.append(identities, -1)
        return self.clipped(boxes).round(1), scores.round(3), identities

    def clothes(self, identity: int) -> np.ndarray:
        """(3, 3) RGB of a figure's head, top and trousers."""
        rng = stream(self.seed, f"clothes {identity}")
        head = np.array([0.9, 0.72, 0.58]) * rng.uniform(0.45, 1.05)
        top, trousers = (
            colorsys.hsv_to_rgb(rng.uniform(), *rng.uniform(low, high, 2))
            for low, high in ((0.45, 0.95), (0.2, 0.6))
        )
        return 255 * np.array([head, top, trousers])


def _area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)
