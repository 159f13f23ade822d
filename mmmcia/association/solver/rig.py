"""Cameras that stay put: learned once from many scenes, and kept in a file."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from mmmcia.association.solver import learning, rig_file
from mmmcia.association.solver.adjustment import Adjustment
from mmmcia.association.solver.boxes import Boxes, Optics, Sample, Size, arrange, optics_of, sizes_differ
from mmmcia.association.solver.calibrated import CalibratedGeometry
from mmmcia.association.solver.confidence import confidence, grouped_rightly
from mmmcia.association.solver.config import DEFAULT_CONFIG, SolverConfig
from mmmcia.association.solver.estimated import EstimatedGeometry
from mmmcia.association.solver.evidence import evidence_over_appearance
from mmmcia.association.solver.geometry import Geometry, Positions, Start
from mmmcia.association.solver.ground import (
    fitted_homographies,
    half_height,
    learned_homographies,
    map_positions,
    project,
    typical_size,
)
from mmmcia.association.solver.grouping import Grouping
from mmmcia.association.solver.learning import Fit, evenly_sampled
from mmmcia.association.solver.objects import true_labels, unplaced
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import Setup
from mmmcia.association.solver.solve import Solution, alternate, group, solutions
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.association.solver.world import World
from mmmcia.structures import Scene, View
from mmmcia.utils.errors import MAX_CAMERAS_IN_SCENE, InputError
from mmmcia.utils.files import PathLike
from mmmcia.utils.settings import one_blas_thread

_NOTHING_SHARED = "no two cameras share enough objects to learn a rig; give more scenes"


@dataclass(frozen=True, eq=False)
class Rig(Geometry):
    """The learned set-up of named cameras, with a map of their ground.

    A view whose camera or image size the rig does not know is matched by appearance, with a warning.
    """

    optics: tuple[Optics, ...]
    setup: Setup
    #: Whether sizes are heights
    upright: bool
    #: (V, 3, 3) from undistorted foot points; zeros for a camera with no map
    to_map: np.ndarray
    #: The typical object's height, or its size if it is not upright, in map units
    object_size: float
    #: (V,) the probability that each camera was learned rightly
    certainty: np.ndarray
    #: The ground in the calibration's frame, if there is a calibration
    world: World | None = None
    #: The cameras whose calibration no longer holds
    moved: frozenset[str] = frozenset()

    given = True

    @classmethod
    @one_blas_thread
    def from_labels(
        cls,
        scenes: Iterable[Scene],
        homographies: Mapping[str, np.ndarray] | None = None,
        config: SolverConfig = DEFAULT_CONFIG,
    ) -> "Rig":
        """Learn from the boxes that have identities; some may be wrong. Long inputs are thinned evenly.

        ``homographies`` take each camera's foot points to a map, which the rig then keeps as its own.
        """
        config = replace(config, least_pooled_noise=config.noise_range[0])  # these matches are not its own
        samples = evenly_sampled(((scene, None) for scene in scenes if scene.labelled), config.fitted)
        boxes = pooled_boxes(samples, config)
        truth = true_labels(boxes, [scene for scene, _ in samples])
        problem = Problem(boxes, None, learning.from_labels(boxes, truth))
        rig = cls.of(problem, truth, problem.setup.known.astype(float))
        rig = replace(rig, certainty=rig._share_right(boxes, truth))
        if homographies is not None:
            to_map = np.array(
                [homographies.get(camera.name, np.zeros((3, 3))) for camera in boxes.optics], float
            )
            rig = replace(rig, to_map=to_map, object_size=typical_size(boxes, to_map))
        return rig._without_unknown()

    @classmethod
    @one_blas_thread
    def from_unlabelled(
        cls,
        pairs: Iterable[Sample],
        weights: SolverWeights | None = None,
        config: SolverConfig = DEFAULT_CONFIG,
    ) -> "Rig":
        """Learn from scenes and their embeddings or None, pooling matches too weak to register any one scene.

        The stream is read once and thinned evenly, so memory is bounded.
        """
        weights, samples = weights or SolverWeights(), evenly_sampled(pairs, config.fitted)
        rig = cls.searched(samples, weights, config)
        # Where nothing moves, all scenes together say no more than one.
        if rig is None:
            largest = max(samples, key=lambda sample: len(sample[0]))
            if estimate := estimated_alone(largest, weights, config)[1]:
                rig = cls.of(*estimate)
        if rig is None:
            raise InputError(_NOTHING_SHARED)
        return rig._without_unknown()

    @classmethod
    @one_blas_thread
    def from_calibration(
        cls,
        pairs: Iterable[Sample],
        weights: SolverWeights | None = None,
        config: SolverConfig = DEFAULT_CONFIG,
    ) -> "Rig":
        """Learn the ground, the objects' sizes and the boxes' noise for scenes that share one calibration.

        Positions are in the calibration's frame. For matching, cameras are refitted where that helps.
        """
        weights, boxes = weights or SolverWeights(), calibrated_sample(pairs, config)
        return cls.of_calibration(
            learning.with_best_camera_model(learning.from_calibration(boxes, weights), weights)
        )

    @classmethod
    @one_blas_thread
    def searched(
        cls, samples: Sequence[Sample], weights: SolverWeights, config: SolverConfig
    ) -> "Rig | None":
        """The rig that the scenes' boxes agree on, if there is one. Cameras that do not hold have zeros."""
        boxes = pooled_boxes(evenly_sampled(samples, config.searched), config)
        if len(samples) < 2 or not (fit := learning.search(boxes, weights)).agreement.holds.any():
            return None
        setup = fit.setup.without(~fit.agreement.holds)
        names, optics = boxes.names, optics_of([scene for scene, _ in samples])
        boxes = arrange(evenly_sampled(samples, config.fitted), optics, config, boxes.upright)
        fit = learning.regrouped(Problem(boxes, None, setup.reordered(names, boxes.names, config)), weights)
        return cls.of_fit(learning.with_best_camera_model(fit, weights))

    @classmethod
    def unmapped(cls, problem: Problem, certainty: np.ndarray) -> "Rig":
        """The rig of a fitted set-up, without a map: enough to try it on other scenes."""
        boxes = problem.boxes
        return cls(
            boxes.optics, problem.setup, boxes.upright, np.zeros((len(certainty), 3, 3)), 1.0, certainty
        )

    @classmethod
    def of_fit(cls, fit: Fit) -> "Rig":
        """The rig of cameras that were learned without labels, trusted as far as they agree."""
        return cls.of(fit.grouping.problem, fit.grouping.labels, certainty_of(fit))

    @classmethod
    def of(cls, problem: Problem, labels: np.ndarray, certainty: np.ndarray) -> "Rig":
        """The rig of a fitted set-up, with a map frame of its own that the ``labels``' objects agree on."""
        boxes, known = problem.boxes, problem.setup.known
        to_map = np.zeros((len(known), 3, 3))
        if known.any():
            sizes = [camera.size for camera, kept in zip(boxes.optics, known, strict=True) if kept]
            to_map[known] = learned_homographies(problem.setup.selected(known), sizes, boxes.upright)
            x, y, size = problem.points.T
            feet = np.column_stack([x, y + half_height(boxes.upright) * size])
            to_map = fitted_homographies(
                problem, map_positions(problem, labels, to_map, feet)[labels], to_map
            )
            to_map[:, :2] /= typical_size(boxes, to_map)
        return replace(cls.unmapped(problem, certainty), to_map=to_map)

    @classmethod
    def of_calibration(cls, fit: Fit) -> "Rig":
        """The rig of calibrated cameras, which keeps their world frame."""
        problem, boxes = fit.grouping.problem, fit.grouping.problem.boxes
        world = World.fit(problem, fit.grouping.labels)
        to_map, certainty = world.homographies(boxes.optics), np.ones(len(boxes.optics))
        return cls(
            boxes.optics, fit.setup, boxes.upright, to_map, typical_size(boxes, to_map), certainty, world
        )

    @classmethod
    def load(cls, source: "PathLike | Rig") -> "Rig":
        """Read a file of any format so far. A rig is returned as it is."""
        return source if isinstance(source, Rig) else cls(**rig_file.read(source))

    def save(self, path: PathLike) -> None:
        """Write JSON, whole or not at all."""
        rig_file.write(path, **vars(self))

    @property
    def sizes(self) -> dict[str, Size]:
        """Each camera's image size, where it is known."""
        return {camera.name: camera.size for camera in self.optics}

    @property
    def homographies(self) -> dict[str, np.ndarray]:
        """For each camera that has a map, the (3, 3) matrix from undistorted foot points to it."""
        return {camera.name: own for camera, own in zip(self.optics, self.to_map, strict=True) if own.any()}

    def ground_points(self, view: View) -> np.ndarray:
        """(n, 2) where the middles of the boxes' bottom edges lie on the map; NaN for a camera with none."""
        feet = np.column_stack([(view.boxes[:, 0] + view.boxes[:, 2]) / 2, view.boxes[:, 3]])
        for camera, homography in zip(self.optics, self.to_map, strict=True):
            if camera.name == view.camera:
                feet = camera.calibration.undistort(feet) if camera.calibration else feet
                return project(np.broadcast_to(homography, (len(feet), 3, 3)), feet)[0]
        return np.full(feet.shape, np.nan)

    def arrange(self, samples: Sequence[Sample], config: SolverConfig) -> Boxes:
        """The rig's cameras come first, in its order, and then those that it does not know."""
        own = {camera.name: camera for camera in self.optics}
        scenes = [scene for scene, _ in samples]
        if any(
            view.camera not in own or view.size not in (None, own[view.camera].size)
            for s in scenes
            for view in s.views
        ):
            for seen in optics_of(scenes):
                if (camera := own.get(seen.name)) is None or sizes_differ(seen.size, camera.size):
                    own[seen.name] = seen
                elif seen.size:
                    own[seen.name] = replace(camera, size=seen.size, border=seen.border)
        return arrange(samples, tuple(own.values()), config, self.upright)

    def start(self, boxes: Boxes, affinity: np.ndarray | None, weights: SolverWeights) -> Start:
        setup = self.setup_for(boxes)
        for camera, count in zip(boxes.optics, boxes.counts.sum(axis=1), strict=True):
            if count and (
                camera.name not in self.sizes or sizes_differ(camera.size, self.sizes[camera.name])
            ):
                what = f"camera {camera.name!r}" + (
                    f" at size {camera.size}" if camera.name in self.sizes else ""
                )
                warnings.warn(f"the rig does not know {what}; it is matched by appearance", stacklevel=2)
        # A detector's boxes may be rougher than those that taught the rig.
        return replace(setup, noise=np.maximum(setup.noise, boxes.config.usual_noise)), unplaced(boxes)

    def setup_for(self, boxes: Boxes) -> Setup:
        """The set-up for boxes that this rig arranged."""
        if all(a is b for a, b in zip(boxes.optics, self.optics, strict=False)) and len(boxes.optics) == len(
            self.optics
        ):
            return self.setup
        resized = np.array(
            [sizes_differ(a.size, b.size) for a, b in zip(self.optics, boxes.optics, strict=False)]
        )
        return self.setup.without(resized).reordered(
            list(self.sizes), [c.name for c in boxes.optics], boxes.config
        )

    def refine(self, problem: Problem, labels: np.ndarray) -> Setup:
        least, fit = self.setup_for(problem.boxes).noise, Adjustment(problem, labels)
        if not len(fit):
            return replace(problem.setup, noise=least)
        fit.reweigh()
        fit.fit_noise(free_cameras=False, prior=least)
        return replace(problem.setup, noise=np.maximum(least, fit.setup.noise))

    def trust(self, grouping: Grouping, evidence: np.ndarray, weights: SolverWeights) -> np.ndarray:
        return np.append(self.certainty, np.ones(len(evidence) - len(self.optics)))[:, None]

    def positions(self, problem: Problem, labels: np.ndarray) -> Positions:
        to_map = np.concatenate([self.to_map, np.zeros((len(problem.boxes.optics) - len(self.optics), 3, 3))])
        if self.world is None:
            return None, map_positions(problem, labels, to_map)
        return World.positions_in(problem, labels, self.world, to_map, self.moved)

    def _share_right(self, boxes: Boxes, truth: np.ndarray) -> np.ndarray:
        """(V,) how far each camera's surest boxes are as right as stated, by the labels ``truth``.

        It is under 1 for a camera that is out of step, and for labels that contradict themselves.
        """
        weights, (setup, labels) = SolverWeights(), self.start(boxes, None, SolverWeights())
        grouping = alternate(Problem(boxes, None, setup), weights, labels, self.refine, 2)
        stated = confidence(
            grouping, evidence_over_appearance(grouping), weights, np.ones((len(self.optics), 1))
        )
        # Boxes without an identity stand alone in ``truth``, rightly or not.
        sure = (stated > boxes.config.unconfirmed_confidence) & (np.bincount(truth)[truth] > 1)
        right, expected = (
            boxes.per_image(x * sure).sum(axis=1) for x in (grouped_rightly(grouping.labels, truth), stated)
        )
        return np.minimum((right + 1) / (expected + 1), 1)

    def _without_unknown(self) -> "Rig":
        if not (known := self.setup.known).any():
            raise InputError(_NOTHING_SHARED)
        if left := [name for name, kept in zip(self.sizes, known, strict=True) if not kept]:
            message = f"the rig leaves out cameras that share too little with the others: {', '.join(left)}"
            warnings.warn(message, stacklevel=4)
        optics = tuple(camera for camera, kept in zip(self.optics, known, strict=True) if kept)
        setup, to_map, certainty = self.setup.selected(known), self.to_map[known], self.certainty[known]
        return replace(self, optics=optics, setup=setup, to_map=to_map, certainty=certainty)


def estimated_alone(
    sample: Sample, weights: SolverWeights, config: SolverConfig
) -> tuple[Solution, tuple[Problem, np.ndarray, np.ndarray] | None]:
    """One scene's solution and, if two of its cameras are probably right, the arguments of `Rig.of`."""
    geometry = EstimatedGeometry()
    grouping, evidence = group(geometry.arrange([sample], config), weights, geometry)
    trust, problem = geometry.trust(grouping, evidence, weights), grouping.problem
    (solution,), certainty = (
        solutions(grouping, evidence, weights, geometry, trust),
        (trust * problem.has_camera)[:, 0],
    )
    if np.count_nonzero(certainty > 0.5) < 2:
        return solution, None
    setup = replace(problem.setup.without(certainty <= 0.5), camera_covariance=None)
    return solution, (replace(problem, setup=setup), grouping.labels, certainty)


def pooled_boxes(samples: Sequence[Sample], config: SolverConfig, calibrated: bool = False) -> Boxes:
    """The boxes of scenes that share their cameras."""
    if not samples:
        raise InputError("there is no scene to learn a rig from")
    if len({view.camera for scene, _ in samples for view in scene.views}) > MAX_CAMERAS_IN_SCENE:
        raise InputError(f"a rig has at most {MAX_CAMERAS_IN_SCENE} cameras")
    return (CalibratedGeometry() if calibrated else EstimatedGeometry()).arrange(samples, config)


def calibrated_sample(samples: Iterable[Sample], config: SolverConfig) -> Boxes:
    """The boxes of as many evenly spaced scenes as it takes to refit their calibration."""
    some = evenly_sampled(samples, config.fitted)
    cameras = len({view.camera for scene, _ in some for view in scene.views})
    return pooled_boxes(
        evenly_sampled(some, (len(some), config.refitted_boxes * cameras)), config, calibrated=True
    )


def certainty_of(fit: Fit) -> np.ndarray:
    """(V,) the probability that each learned camera is right: a half where it only just holds."""
    least = fit.agreement.config.least_agreement
    return expit(4 * (fit.agreement.net - least) / least)
