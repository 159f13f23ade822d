"""Geometry from the views' calibration, in any world frame and unit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmmcia.association.solver.adjustment import Adjustment, bundle_adjusted
from mmmcia.association.solver.boxes import Boxes, Sample, arrange, optics_of
from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.geometry import Geometry, Positions, Start
from mmmcia.association.solver.ground import half_height, project
from mmmcia.association.solver.objects import unplaced
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import Setup, apply, box_matrices
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.association.solver.world import World, normalised_cameras, plane_homographies

_MAD_TO_DEVIATION = 1.48


class CalibratedGeometry(Geometry):
    """The cameras that one scene carries. A view without one is matched by appearance."""

    given = True

    def arrange(self, samples: Sequence[Sample], config: SolverConfig) -> Boxes:
        return arrange(samples, optics_of([scene for scene, _ in samples], calibrated=True), config)

    def start(self, boxes: Boxes, affinity: np.ndarray | None, weights: SolverWeights) -> Start:
        return calibrated_setups(boxes)[0], unplaced(boxes)

    def refine(self, problem: Problem, labels: np.ndarray) -> Setup:
        if not problem.boxes.upright:
            return bundle_adjusted(problem, labels, 2, free_cameras=False)
        # A few people show their ground less well than their feet on z = 0 do.
        if len(fit := Adjustment(problem, labels)):
            fit.reweigh()
            fit.fit_noise(free_cameras=False)
            fit.fit_gains()
            if not problem.setup.mean.any():
                fit.fit_prior()
        return fit.setup

    def restart(
        self, problem: Problem, weights: SolverWeights, labels: np.ndarray, attempt: int
    ) -> Start | None:
        setups = calibrated_setups(problem.boxes) if problem.boxes.upright else []  # others have only one
        return (setups[attempt], unplaced(problem.boxes)) if attempt < len(setups) else None

    def positions(self, problem: Problem, labels: np.ndarray) -> Positions:
        return World.positions_in(problem, labels)


def calibrated_setups(boxes: Boxes) -> list[Setup]:
    """Set-ups to try in turn: upright objects standing on z = 0, if the boxes allow it, then anywhere."""
    blank = Setup.blank(len(boxes.optics), boxes.config)
    if any(camera.calibration and camera.calibration.ground_only for camera in boxes.optics):
        return [_from_homographies(boxes, blank)]
    cameras, to_world = normalised_cameras(boxes.optics)
    if not (known := cameras[boxes.view].any(axis=(1, 2))).any():
        return [blank]
    # Centred on zero, this prior lets states take either sign, as cameras that look along −z need.
    reach = np.median(np.linalg.norm(cameras[boxes.view[known], 2, :3], axis=1) * boxes.points[known, 2])
    anywhere = replace(blank, cameras=cameras, precision=np.eye(4) * reach**2)
    standing = _standing(boxes, anywhere, to_world) if boxes.upright else None
    return [anywhere] if standing is None else [standing, anywhere]


def _standing(boxes: Boxes, setup: Setup, to_world: np.ndarray) -> Setup | None:
    """The set-up with the prior that the boxes imply if their feet are on z = 0; None if they disagree."""
    points = project(plane_homographies(boxes.optics)[boxes.view], boxes.feet)[0]
    own = np.flatnonzero(np.isfinite(points).all(axis=1))
    if not len(own):
        return None
    feet = np.column_stack([points[own], np.zeros(len(own)), np.ones(len(own))]) @ np.linalg.inv(to_world).T
    rows = box_matrices(boxes.points[own]) @ setup.cameras[boxes.view[own]]
    misses, upward = apply(rows, feet), rows[:, :, 2]
    heights = -(misses[:, :2] * upward[:, :2]).sum(axis=1) / ((upward[:, :2] ** 2).sum(axis=1) + 1e-30)
    sizes = misses[:, 2] + heights * upward[:, 2]  # negative for cameras that look along −z
    size, ratio = np.median(sizes), np.median(heights / np.where(sizes == 0, np.inf, sizes))
    cameras_side = -np.sign(feet[0, 2])  # their centroid is the origin
    if not size or not 0.5 < ratio * np.sign(size) * cameras_side / half_height(True) < 2.5:
        return None
    spread = _MAD_TO_DEVIATION * np.median(np.abs(sizes / size - 1))
    if spread > boxes.config.standing_spread:
        return None
    # In (X/S, Y/S, height/S, 1/S), where the ground's own z has been taken off.
    to_ground = np.eye(4)
    to_ground[2, 3] = -feet[0, 2]
    prior = _ground_prior(feet[:, :2], size, ratio, max(spread, boxes.config.size_spread))
    return replace(
        setup, mean=np.linalg.solve(to_ground, prior[0]), precision=to_ground.T @ prior[1] @ to_ground
    )


def _from_homographies(boxes: Boxes, blank: Setup) -> Setup:
    """Cameras under which a typical object stands on the ground and rises straight up the image."""
    homographies = plane_homographies(boxes.optics)
    points, jacobians, divisors = project(homographies[boxes.view], boxes.feet)
    if not (usable := np.isfinite(divisors)).any():
        return blank
    size = np.median((np.linalg.norm(jacobians[:, :, 0], axis=1) * boxes.points[:, 2])[usable])
    origin, cameras = np.median(points[usable], axis=0), blank.cameras.copy()
    to_ground = np.array([[size, 0, origin[0]], [0, size, origin[1]], [0, 0, 1]])
    for view in np.unique(boxes.view[usable]):
        gain = np.median((divisors / boxes.points[:, 2])[usable & (boxes.view == view)])
        cameras[view][:, [0, 1, 3]] = gain * np.linalg.solve(homographies[view], to_ground)
        cameras[view, 1, 2] = -1
    prior = _ground_prior(
        (points[usable] - origin) / size, 1, half_height(boxes.upright), 2 * boxes.config.size_spread
    )
    return replace(blank, cameras=cameras, mean=prior[0], precision=prior[1])


def _ground_prior(
    points: np.ndarray, size: float, ratio: float, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and precision of states around the (n, 2) ``points``, with centres ``ratio`` sizes up."""
    middle = np.median(points, axis=0)
    extent = 2 * np.median(np.abs(points - middle)) / abs(size) + 10
    centred = np.eye(4)
    centred[:2, 3] = -middle
    deviations = np.array([extent, extent, 0.05 * abs(ratio), spread / abs(size)])
    return np.array([*middle / size, ratio, 1 / size]), centred.T @ (centred / deviations[:, None] ** 2)
