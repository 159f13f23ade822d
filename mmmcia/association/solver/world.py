"""Positions in the world frame of the user's calibration."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mmmcia.association.solver.adjustment import Adjustment
from mmmcia.association.solver.boxes import Boxes, Optics
from mmmcia.association.solver.geometry import Positions
from mmmcia.association.solver.ground import half_height, map_positions, project
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import box_matrices, information, residuals, state_equations

_PARALLEL = 1e-6  # rays whose normal matrix is this ill-conditioned do not meet
_FEWEST_ON_PLANE = 6
_LEVEL = np.cos(np.radians(3))  # a ground this near to square with a world axis is taken to be so


@dataclass(frozen=True, eq=False)
class World:
    """The ground and the objects on it, in the calibration's frame and unit."""

    frame: np.ndarray | None  # (3, 4) from map x, map y, height and 1 to the world; None without a ground
    centre_height: float  # of the typical object, over the ground
    size: float  # of the typical object, negative for cameras that look along −z; 0 if unknown

    @classmethod
    def fit(cls, problem: Problem, labels: np.ndarray) -> "World":
        return cls._of(problem.boxes, *_triangulated(problem, labels))

    @classmethod
    def positions_in(
        cls,
        problem: Problem,
        labels: np.ndarray,
        world: "World | None" = None,
        homographies: np.ndarray | None = None,
        moved: Collection[str] = (),
    ) -> Positions:
        """Objects' centres and ground positions, by label.

        A centre is triangulated where two rays meet. Otherwise it lies over the object's foot point or,
        with no ground, at the depth that the typical size implies.

        Args:
            world, homographies: fitted to these boxes if they are not given.
            moved: the cameras whose calibration no longer holds.
        """
        boxes, everyone = problem.boxes, problem
        if moved:
            stale = np.array([camera.name in moved for camera in boxes.optics])
            problem = replace(problem, set_aside=~problem.has_camera | stale[:, None])
        centres, sizes = _triangulated(problem, labels)
        world = world or cls._of(boxes, centres, sizes)
        alone, ground = np.isnan(sizes), None
        if world.frame is not None:
            homographies = world.homographies(boxes.optics) if homographies is None else homographies
            ground = map_positions(everyone, labels, homographies)
            ground[~alone] = (centres[~alone] - world.frame[:, 3]) @ world.frame[:, :2]
            centres[alone] = ground[alone] @ world.frame[:, :2].T + world.frame[:, 2:] @ (
                world.centre_height,
                1,
            )
        elif world.size:
            cameras, to_world = normalised_cameras(boxes.optics)
            own = np.flatnonzero(alone[labels] & problem.located)
            rows = box_matrices(boxes.points[own]) @ cameras[boxes.view[own]]
            targets = np.array([0, 0, world.size / to_world[0, 0]]) - rows[:, :, 3]
            points = np.linalg.solve(rows[:, :, :3], targets[:, :, None])[:, :, 0]
            centres[labels[own]] = points @ to_world[:3, :3].T + to_world[:3, 3]
        return centres, ground

    def homographies(self, optics: Sequence[Optics]) -> np.ndarray:
        """(V, 3, 3) from undistorted pixels to the map; zeros without a ground or a calibration."""
        return np.zeros((len(optics), 3, 3)) if self.frame is None else plane_homographies(optics, self.frame)

    @classmethod
    def _of(cls, boxes: Boxes, centres: np.ndarray, sizes: np.ndarray) -> "World":
        """The ground is z = 0 if objects stand on that, and otherwise the plane that they do stand on."""
        cameras = [camera.calibration for camera in boxes.optics if camera.calibration]
        if not cameras or any(camera.ground_only for camera in cameras):
            return cls(np.eye(3, 4) if cameras else None, 0, 0)
        above = np.mean([camera.centre for camera in cameras], axis=0)
        centres, sizes, half = (
            centres[np.isfinite(sizes)],
            sizes[np.isfinite(sizes)],
            half_height(boxes.upright),
        )
        met = len(sizes)
        size = float(np.median(sizes)) if met else _size_on_z0(boxes)
        side = np.sign(above[2])
        heights = side * centres[:, 2] / np.abs(sizes) if met else np.array([half])
        if size and abs(above[2]) > half * abs(size) and np.mean(np.abs(heights / half - 1.1) < 0.9) > 0.7:
            return cls(np.eye(3, 4), float(side * np.median(heights) * abs(size)), size)
        if met >= _FEWEST_ON_PLANE:
            middle = np.median(centres, axis=0)
            distances = np.linalg.norm(centres - middle, axis=1)
            near = centres[distances <= 3 * np.median(distances)]
            variances, axes = np.linalg.eigh(np.cov(near.T))
            if variances[0] < min((size / 2) ** 2, variances[1] / 9):
                up = axes[:, 0] * np.sign(axes[:, 0] @ (above - middle))
                up = np.round(up) if np.abs(up).max() > _LEVEL else up
                first = np.eye(3)[int(abs(up[0]) > 0.8)]
                first = (first - up * (first @ up)) / np.sqrt(1 - (first @ up) ** 2)
                origin = up * np.median(centres @ up - half * np.abs(sizes))
                return cls(np.column_stack([first, np.cross(up, first), up, origin]), half * abs(size), size)
        return cls(None, 0, size if met else 0)


@lru_cache(maxsize=1)  # one solve asks several times
def normalised_cameras(optics: tuple[Optics, ...]) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3, 4) cameras scaled by their focal lengths, and the (4, 4) matrix from their frame to the world.

    In that frame the cameras have their centroid at zero and a spread of one. Zeros for a view with none.
    """
    cameras, to_world = np.zeros((len(optics), 3, 4)), np.eye(4)
    if known := {place: camera.calibration for place, camera in enumerate(optics) if camera.calibration}:
        centres = np.array([camera.centre for camera in known.values()])
        to_world[:3, :3] *= np.sqrt(centres.var(axis=0).sum()) or 1
        to_world[:3, 3] = centres.mean(axis=0)
        intrinsics = np.array([camera.intrinsic for camera in known.values()])
        scales = np.sqrt(np.abs(np.linalg.det(intrinsics) / intrinsics[:, 2, 2] ** 3)) * intrinsics[:, 2, 2]
        projections = np.array([camera.projection for camera in known.values()])
        cameras[list(known)] = projections @ to_world / (scales * to_world[0, 0])[:, None, None]
    cameras.flags.writeable = to_world.flags.writeable = False
    return cameras, to_world


def plane_homographies(optics: Sequence[Optics], frame: np.ndarray | None = None) -> np.ndarray:
    """(V, 3, 3) from undistorted pixels to a `World.frame`'s ground, or to z = 0; zeros uncalibrated."""
    embedding = np.vstack([np.eye(3, 4) if frame is None else frame, [0, 0, 0, 1]])[:, [0, 1, 3]]
    projections = [
        camera.calibration.projection if camera.calibration else np.zeros((3, 4)) for camera in optics
    ]
    columns = (np.reshape(projections, (-1, 3, 4)) @ embedding).transpose(0, 2, 1)
    return np.cross(columns[:, [1, 2, 0]], columns[:, [2, 0, 1]])  # the adjugate, which needs no division


def _size_on_z0(boxes: Boxes) -> float:
    """The median size of the boxes' objects if they stand on z = 0; 0 if their feet do not meet it."""
    across = np.linalg.norm(
        project(plane_homographies(boxes.optics)[boxes.view], boxes.feet)[1][:, :, 0], axis=1
    )
    sizes = (across * boxes.points[:, 2])[np.isfinite(across)]
    return float(np.median(sizes)) if len(sizes) else 0.0


def _triangulated(problem: Problem, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By label, (N, 3) centres from the boxes' centres alone, and (N,) sizes. NaN without rays that meet."""
    boxes = problem.boxes
    centres, sizes = np.full((len(labels), 3), np.nan), np.full(len(labels), np.nan)
    fit = Adjustment(problem, labels)
    if not len(fit) or any(camera.calibration and camera.calibration.ground_only for camera in boxes.optics):
        return centres, sizes
    fit.reweigh()
    cameras, to_world = normalised_cameras(boxes.optics)
    equations = state_equations(cameras, fit.view, fit.points)
    normal = fit.objects.sum(information(equations, fit.precisions * [[1], [1], [0]])).transpose(2, 0, 1)
    strengths = np.linalg.eigvalsh(normal[:, :3, :3])
    met = strengths[:, 0] > _PARALLEL * strengths[:, 2]
    points = np.ones((len(fit), 4))
    points[met, :3] = np.linalg.solve(normal[met, :3, :3], -normal[met, :3, 3:4])[:, :, 0]
    own = (residuals(equations, points.T.take(fit.owner, axis=1))[2] + 1) * to_world[0, 0]
    firsts = fit.objects.labels[met]
    centres[firsts] = points[met] @ to_world[:3].T
    sizes[firsts] = (np.bincount(fit.owner, own) / np.bincount(fit.owner))[met]
    return centres, np.where(sizes == 0, np.nan, sizes)
