"""Whether given cameras hold for a stretch of scenes, and what is wrong with those that do not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import combinations

import numpy as np

from mmmcia.association.solver import learning
from mmmcia.association.solver.agreement import Agreement
from mmmcia.association.solver.boxes import Boxes, Optics, Sample, arrange
from mmmcia.association.solver.calibrated import calibrated_setups
from mmmcia.association.solver.config import DEFAULT_CONFIG, SolverConfig
from mmmcia.association.solver.ground import fitted_homographies, map_positions
from mmmcia.association.solver.learning import Fit, evenly_sampled
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.rig import Rig, certainty_of, pooled_boxes
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Camera, Scene, natural_key

_FLIP = np.diag([1.0, -1, -1])
_SCALES = (2, 1 / 2, 3 / 2, 2 / 3, 3, 1 / 3, 4, 1 / 4, 4 / 3, 3 / 4)
_MOST_SWAPS = 28


@dataclass(frozen=True)
class CameraHealth:
    """How well one camera agrees with the rest."""

    camera: str
    boxes: int
    #: The share of its boxes that share an object with another camera's
    matched: float
    #: Log evidence for each box, over chance; None where there was nothing to compare
    agreement: float | None
    #: A sentence that names it and what is wrong, if the boxes show that something is
    problem: str | None = None
    #: Why it could not be confirmed
    note: str | None = None

    @property
    def agrees(self) -> bool:
        return not self.problem and (self.agreement or 0) >= DEFAULT_CONFIG.least_agreement


def merged(parts: Iterable[Sequence[CameraHealth]]) -> list[CameraHealth]:
    """Each camera's health over several runs, with its first problem and note."""
    own: dict[str, list[CameraHealth]] = {}
    for part in parts:
        for camera in part:
            own.setdefault(camera.camera, []).append(camera)
    result = []
    for name in sorted(own, key=natural_key):
        boxes, compared = sum(c.boxes for c in own[name]), [c for c in own[name] if c.agreement is not None]
        agreement = sum(c.boxes * (c.agreement or 0) for c in compared) / max(
            sum(c.boxes for c in compared), 1
        )
        matched = sum(c.boxes * c.matched for c in own[name]) / max(boxes, 1)
        problem, note = (
            next(filter(None, (getattr(c, x) for c in own[name])), None) for x in ("problem", "note")
        )
        result.append(CameraHealth(name, boxes, matched, agreement if compared else None, problem, note))
    return result


def calibration_evidence(scenes: Sequence[Scene], config: SolverConfig = DEFAULT_CONFIG) -> float:
    """The log evidence for the scenes' calibration in a sample of their boxes."""
    boxes = pooled_boxes(
        evenly_sampled(((scene, None) for scene in scenes), config.diagnosed), config, calibrated=True
    )
    return float(learning.from_calibration(boxes, SolverWeights()).agreement.fit.sum())


@dataclass(frozen=True, eq=False)
class Audit:
    """What a stretch of scenes says of a rig's cameras."""

    fit: Fit  # with the rig as it is
    rig: Rig  # the same, with the ``wrong`` cameras found afresh
    wrong: np.ndarray  # (V,) another camera agrees far better
    idle: np.ndarray  # (V,) should see the others' objects, agrees with none, and none fits better


def audit(samples: Sequence[Sample], rig: Rig, weights: SolverWeights, config: SolverConfig) -> Audit:
    """Seek the cameras that lag afresh, and compare."""
    boxes = rig.arrange(evenly_sampled(samples, config.searched), config)
    fit = learning.regrouped(Problem(boxes, None, rig.setup_for(boxes)), weights)
    before, problem = fit.agreement, fit.grouping.problem
    present = problem.setup.known & problem.boxes.counts.any(axis=1)
    best = fit
    if before.sightings.sum(axis=1).max(initial=0) >= config.refitted_sightings:
        best = learning.best_alternative(fit, weights)
    old = before.each(before.gain)
    wrong = present & best.agreement.holds & (best.agreement.net > config.moved_ratio * np.maximum(old, 0))
    wrong = _without_victims(fit, wrong, present, weights)
    chance = (old < config.least_agreement / 2) & (before.each(before.fit) < config.convincing_evidence / 2)
    overlap = np.minimum(before.sightings, before.expected).sum(axis=1) >= config.stretch_sightings
    return Audit(
        fit,
        _with_new_cameras(rig, best, wrong, weights) if wrong.any() else rig,
        wrong,
        present & chance & overlap & ~wrong,
    )


def _without_victims(fit: Fit, wrong: np.ndarray, present: np.ndarray, weights: SolverWeights) -> np.ndarray:
    """One wrong camera spoils the others' agreement too, so clear those that recover without the worst."""
    agreement, problem = fit.agreement, fit.grouping.problem
    if wrong.sum() > 1 and present.sum() > 2:
        worst = np.arange(len(wrong)) == np.where(wrong, agreement.each(agreement.gain), np.inf).argmin()
        rest = learning.regrouped(
            replace(problem, affinity=None, setup=problem.setup.without(worst)), weights
        )
        return wrong & ~(rest.agreement.holds & ~rest.agreement.lags) | worst
    return wrong


def _with_new_cameras(rig: Rig, fit: Fit, wrong: np.ndarray, weights: SolverWeights) -> Rig:
    """The rig with the cameras of ``fit``, on the old map as far as the cameras that still hold give it."""
    fit = learning.with_best_camera_model(fit, weights)
    problem, labels = fit.grouping.problem, fit.grouping.labels
    optics, extra = problem.boxes.optics, len(problem.boxes.optics) - len(rig.optics)
    to_map = np.concatenate([rig.to_map, np.zeros((extra, 3, 3))]) * ~wrong[:, None, None]
    if not to_map.any() and rig.world is None:
        return Rig.of_fit(fit)
    refitted = fitted_homographies(problem, map_positions(problem, labels, to_map)[labels], to_map)
    moved = rig.moved | {camera.name for camera, bad in zip(optics, wrong, strict=True) if bad}
    certainty = np.append(rig.certainty, np.zeros(extra))
    certainty = np.where(wrong | (certainty == 0), certainty_of(fit), certainty)
    to_map = np.where(wrong[:, None, None], refitted, to_map)
    return replace(rig, optics=optics, setup=fit.setup, to_map=to_map, certainty=certainty, moved=moved)


def diagnosis(
    samples: Sequence[Sample], fit: Fit, suspects: np.ndarray, weights: SolverWeights, config: SolverConfig
) -> dict[str, str]:
    """The cameras that a usual mistake in their calibration explains, each with that mistake.

    Each mistake is undone in turn, and counts if all ``suspects`` (V,) then fit far better.
    """
    boxes, samples = (
        fit.grouping.problem.boxes,
        [(scene, None) for scene, _ in evenly_sampled(samples, config.diagnosed)],
    )

    def arranged(change: dict[int, Camera]) -> Boxes:
        optics = (replace(c, calibration=change.get(v, c.calibration)) for v, c in enumerate(boxes.optics))
        return arrange(samples, tuple(optics), config, boxes.upright)

    def fits(change: dict[int, Camera]) -> Agreement:
        return learning.from_calibration(arranged(change), weights, 2).agreement

    def rough_fit(mistake: tuple[dict[int, Camera], str]) -> float:
        """The log evidence after one grouping, with nothing refitted."""
        own = arranged(mistake[0])
        return max(
            np.nansum(learning.evidence_without_refit(Problem(own, None, s), weights))
            for s in calibrated_setups(own)
        )

    found: dict[str, str] = {}
    before = fits({}).fit.sum(axis=1)
    best = before.sum() + 2 * config.fitted_evidence
    mistakes = _mistakes(boxes.optics, np.flatnonzero(suspects).tolist())
    for change, cause in nlargest(config.refitted_mistakes, mistakes, key=rough_fit):
        after, views = fits(change), list(change)
        mended = after.each(after.fit)[views].min() > 2 * config.least_agreement
        if (
            mended
            and after.fit.sum() > best
            and after.fit[views].sum() > config.moved_ratio * before[views].sum()
        ):
            best, found = after.fit.sum(), {boxes.optics[view].name: cause for view in change}
    return found


def _mistakes(optics: Sequence[Optics], suspects: list[int]) -> Iterator[tuple[dict[int, Camera], str]]:
    """Other calibrations for some views, each with the mistake that it undoes."""
    cameras = {view: camera.calibration for view, camera in enumerate(optics) if camera.calibration}
    suspects = [view for view in suspects if view in cameras]
    for first, second in list(combinations(suspects, 2))[:_MOST_SWAPS]:
        names = " and ".join(sorted((optics[first].name, optics[second].name)))
        yield {first: cameras[second], second: cameras[first]}, f"the names {names} are swapped"
    changes: dict[str, Callable[[Camera], Camera]] = {}
    if any(camera.ground_only for camera in cameras.values()):
        changes["its homography takes the ground to pixels; invert it"] = lambda c: _rebuilt(c, c.intrinsic)
        changes["its homography is transposed"] = lambda c: _rebuilt(c, np.linalg.inv(c.intrinsic).T)
    else:
        changes = {
            "its pose is camera-to-world; invert it": _inverted,
            "its axes are OpenGL's, with y up and z back; negate the last two rows of R and t": _flipped,
            "its pose is camera-to-world, in OpenGL's axes": lambda c: _flipped(_inverted(c)),
            "its translation is the camera's position C; use −R·C": lambda c: replace(
                c, translation=-c.rotation @ c.translation
            ),
            "its rotation is transposed": lambda c: replace(c, rotation=c.rotation.T),
        }
    for scale in _SCALES:
        cause = f"it was calibrated on images {1 / scale:.3g} times the size of these"
        changes[cause] = lambda c, scale=scale: replace(c, intrinsic=np.diag([scale, scale, 1]) @ c.intrinsic)  # type: ignore[misc]
    groups = (
        [suspects]
        + [[view] for view in suspects] * (len(suspects) == 2)
        + [list(cameras)] * (len(suspects) < len(cameras))
    )
    for group in filter(None, groups):
        for cause, change in changes.items():
            yield {view: change(cameras[view]) for view in group}, cause


def _inverted(camera: Camera) -> Camera:
    return replace(camera, rotation=camera.rotation.T, translation=camera.centre)


def _flipped(camera: Camera) -> Camera:
    return replace(camera, rotation=_FLIP @ camera.rotation, translation=_FLIP @ camera.translation)


def _rebuilt(camera: Camera, homography: np.ndarray) -> Camera:
    return Camera.from_homography(homography) if camera.ground_only else camera
