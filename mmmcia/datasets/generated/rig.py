"""Nine cameras round a table. Each keeps its lens and a rough place, and is put up anew for each set-up."""

from dataclasses import dataclass

import numpy as np

from mmmcia.datasets.generated.seeds import stream
from mmmcia.structures import Camera

CAMERAS = tuple("123456789")


@dataclass(frozen=True, eq=False)
class Station:
    """A camera as it stands in one set-up."""

    camera: Camera
    response: np.ndarray  # (3, 3) from true to recorded RGB: exposure, white balance and saturation


def intrinsics(seed: int, size: tuple[int, int]) -> list[np.ndarray]:
    """Each camera's (3, 3) matrix for images of a width and height."""
    rng = stream(seed, "lenses")
    matrices = []
    for _ in CAMERAS:
        focal = rng.uniform(1.1, 1.3) * np.sqrt(size[0] * size[1])
        x, y = rng.uniform(0.49, 0.51, 2) * size
        matrices.append(np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]]))
    return matrices


def set_up(rng: np.random.Generator, lenses: list[np.ndarray]) -> list[Station]:
    """The first camera looks down from above; the others stand in a ring, at any height."""
    stations = []
    for index, lens in enumerate(lenses):
        if index == 0:
            azimuth, elevation = rng.normal(-90, 15), rng.uniform(75, 89)
        else:
            azimuth, elevation = 45 * index + rng.uniform(-35, 35), rng.triangular(14, 25, 70)
        target = np.append(rng.normal(0, 0.11, 2).clip(-0.22, 0.22), 0.04)
        camera = aim(lens, target, azimuth, elevation, rng.uniform(0.85, 1.3), roll=rng.normal(0, 7))
        stations.append(Station(camera, random_response(rng)))
    return stations


def random_response(rng: np.random.Generator) -> np.ndarray:
    greyness = rng.uniform(0.02, 0.25)
    gains = rng.uniform(0.85, 1.15) * rng.uniform(0.9, 1.1, (3, 1))
    return gains * ((1 - greyness) * np.eye(3) + greyness / 3)


def aim(
    lens: np.ndarray, target: np.ndarray, azimuth: float, elevation: float, distance: float, roll: float
) -> Camera:
    """A camera that looks at ``target`` from a distance in metres. Angles are degrees."""
    azimuth, elevation, roll = np.radians([azimuth, elevation, roll])
    forward = -np.append(np.cos(elevation) * np.array([np.cos(azimuth), np.sin(azimuth)]), np.sin(elevation))
    level = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    right = np.cos(roll) * level + np.sin(roll) * np.cross(forward, level)
    rotation = np.array([right, np.cross(forward, right), forward])
    return Camera(lens, rotation, -rotation @ (target - distance * forward))
