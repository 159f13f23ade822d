"""Solving many scenes, pooling what they share: the cameras, the ground, and what the encoder is worth."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from mmmcia.association.solver import learning
from mmmcia.association.solver.agreement import Agreement
from mmmcia.association.solver.appearance import affinities, says_nothing, unlabelled_scale
from mmmcia.association.solver.boxes import Sample, sizes_differ
from mmmcia.association.solver.calibrated import CalibratedGeometry
from mmmcia.association.solver.candidates import Problem
from mmmcia.association.solver.config import DEFAULT_CONFIG, SolverConfig
from mmmcia.association.solver.estimated import EstimatedGeometry
from mmmcia.association.solver.evidence import against_appearance
from mmmcia.association.solver.geometry import Geometry
from mmmcia.association.solver.health import CameraHealth, diagnosis
from mmmcia.association.solver.learning import thinned
from mmmcia.association.solver.rig import Rig, pooled
from mmmcia.association.solver.runs import Planner, Stretch
from mmmcia.association.solver.solve import Solution, alternate, solutions, solve_scene
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Camera, Scene, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.settings import one_blas_thread

Cameras = Literal["auto", "fixed", "moving"]
Source = Literal["calibration", "rig", "learned", "alone"]

_SOUND = 0.8  # share of boxes matched, and mean confidence
_PIXEL_BYTES = 2**28  # that a window of a stream may hold
_BATCH_BOXES, _BATCH_PAIRS = 10_000, 4_000_000


@dataclass(frozen=True, eq=False)
class Run:
    """Consecutive scenes that were solved with the same geometry."""

    scenes: Sequence[Scene]
    solutions: Sequence[Solution]
    source: Source  # "learned" from these scenes, or each scene "alone"
    health: tuple[CameraHealth, ...] = ()
    contradicted: bool = False  # whether the cameras that have a problem never held


def solve_runs(
    samples: Iterable[Sample],
    weights: SolverWeights | None = None,
    geometry: Geometry | None = None,
    cameras: Cameras = "auto",
    config: SolverConfig = DEFAULT_CONFIG,
    known_length: bool = False,
) -> Iterator[Run]:
    """Solve scenes in order, a window at a time, so that memory is bounded.

    Args:
        samples: each scene with its (boxes, D) embeddings, or with None.
        geometry: by default the scenes' calibration if they have one. `EstimatedGeometry` ignores that.
        cameras: "auto" finds the runs in which they stay put, "fixed" takes it that they always do, and
            "moving" solves each scene alone as soon as it comes.
        known_length: the samples are no live stream, so a window may be long.
    """
    if cameras not in ("auto", "fixed", "moving"):
        raise InputError(f"cameras must be 'auto', 'fixed' or 'moving', not {cameras!r}")
    solver = _Solver(weights or SolverWeights(), geometry, cameras, config)
    live = not (known_length or isinstance(samples, Sized))
    most = config.stream_scenes if live else config.window[0]
    windows = _windows(samples, 1 if cameras == "moving" else most, config.window[1], solver.calibrated, live)
    return (run for window in windows for run in solver.runs(window))


def _windows(
    samples: Iterable[Sample], most_scenes: int, most_boxes: int, calibrated: bool, live: bool
) -> Iterator[list[Sample]]:
    """Consecutive samples within the limits, whose cameras keep their image size and their calibration."""
    window: list[Sample] = []
    seen: dict[str, tuple] = {}
    boxes = pixels = 0
    for sample in samples:
        own = {view.camera: (view.size, view.calibration if calibrated else None) for view in sample[0].views}
        if any(name in seen and _changed(seen[name], camera) for name, camera in own.items()):
            yield window
            window, seen, boxes, pixels = [], {}, 0, 0
        window.append(sample)
        seen |= {name: camera for name, camera in own.items() if camera[0] or name not in seen}
        boxes += len(sample[0])
        pixels += sum(view.image.nbytes for view in sample[0].views if isinstance(view.image, np.ndarray))
        if len(window) >= most_scenes or boxes >= most_boxes or (live and pixels >= _PIXEL_BYTES):
            yield window
            window, seen, boxes, pixels = [], {}, 0, 0
    if window:
        yield window


def _changed(before: tuple, now: tuple) -> bool:
    first, second = before[1], now[1]
    if isinstance(first, Camera) and isinstance(second, Camera) and first is not second:
        return not np.array_equal(first.projection, second.projection) or sizes_differ(before[0], now[0])
    return first is not second or sizes_differ(before[0], now[0])


class _Solver:
    """Solves window after window, and remembers the last rig and the cameras that have held."""

    def __init__(
        self, weights: SolverWeights, geometry: Geometry | None, cameras: Cameras, config: SolverConfig
    ) -> None:
        self.weights, self.geometry, self.cameras, self.config = weights, geometry, cameras, config
        self.calibrated = geometry is None or isinstance(geometry, CalibratedGeometry)
        self.learned: Rig | None = None
        self.held: set[str] = set()

    @one_blas_thread
    def runs(self, window: list[Sample]) -> list[Run]:
        geometry, weights, config = self.geometry, self.weights, self.config
        planner, count = Planner(window, weights, config), len(window)
        calibrated = self.calibrated and (geometry or all(scene.calibrated for scene, _ in window))
        if calibrated and any(len(scene) for scene, _ in window):
            return self._calibrated(planner)
        if (
            calibrated
            or self.cameras == "moving"
            or not (geometry is None or isinstance(geometry, Rig | EstimatedGeometry))
        ):
            return [self._alone(window, geometry)]
        if isinstance(geometry, Rig):
            return self._given(planner, planner.follow(0, count, geometry, given=True), "rig")
        if self.cameras == "fixed":
            self.learned = self.learned or Rig.from_unlabelled(window, weights, config)
            return self._given(planner, planner.follow(0, count, self.learned, given=True), "learned")
        stretches = planner.discover(0, count, self.learned)
        self.learned = stretches[-1].rig
        return self._given(planner, stretches, "learned")

    def _calibrated(self, planner: Planner) -> list[Run]:
        window, weights, config = planner.samples, self.weights, self.config
        if len(window) == 1:  # one scene has nothing to pool, and is examined only if it goes badly
            run = replace(self._alone(window, CalibratedGeometry()), source="calibration")
            matched = np.mean([camera.matched for camera in run.health if camera.boxes])
            if self.held or len(window[0][0]) < config.fitted_evidence / 2:
                return [run]
            if (
                min(matched, run.solutions[0].confidence.mean()) > _SOUND
                and not run.solutions[0].without_geometry
            ):
                self.held |= {camera.camera for camera in run.health}
                return [run]
        sample = thinned(window, config.fitted)
        fit = learning.from_calibration(pooled(sample, config, calibrated=True), weights)
        names = {view.camera for scene, _ in window for view in scene.views}
        if len(window) == 1 or len(names) > len(fit.setup.known):
            stretches = [Stretch(0, len(window), None)]
        else:
            stretches = planner.follow(0, len(window), Rig.of_calibration(fit), given=True)
        optics = fit.grouping.problem.boxes.optics
        faulty = frozenset.intersection(*(stretch.moved | stretch.idle for stretch in stretches)) - self.held
        weak = (
            fit.agreement.each(fit.agreement.fit) < config.convincing_evidence / 2
        ) & fit.agreement.sightings.any(axis=1)
        suspects = (
            np.array([c.name in faulty for c in optics], bool) if faulty else weak & (len(stretches) == 1)
        )
        causes = diagnosis(window, fit, suspects, weights, config) if suspects.any() and not self.held else {}
        stretches = [self._polished(window, stretch) for stretch in stretches]
        return self._given(planner, stretches, "calibration", causes)

    def _polished(self, window: Sequence[Sample], stretch: Stretch) -> Stretch:
        """The stretch with its cameras refitted for matching, and its ground learned there alone."""
        if stretch.rig is None or stretch.moved:
            return stretch
        samples = window[stretch.start : stretch.stop]
        return replace(stretch, rig=Rig.from_calibration(samples, self.weights, self.config))

    def _given(
        self, planner: Planner, stretches: list[Stretch], source: Source, causes: dict[str, str] | None = None
    ) -> list[Run]:
        """Solve the stretches, and say what is wrong with their cameras."""
        runs = []
        never = frozenset.intersection(*(stretch.moved | stretch.idle for stretch in stretches)) - self.held
        for before, stretch in zip([None, *stretches], stretches, strict=False):
            samples = planner.samples[stretch.start : stretch.stop]
            if stretch.rig is not None:
                run = self._together(samples, stretch.rig, stretch.idle, source)
            elif source == "calibration":
                run = replace(self._alone(samples, CalibratedGeometry()), source=source)
            else:
                run = self._alone(samples, EstimatedGeometry())
            problems = causes or _problems(run, stretch, before, never)
            health = tuple(
                replace(c, problem=f"camera {c.camera}: {problems[c.camera]}") if c.camera in problems else c
                for c in run.health
            )
            contradicted = source != "learned" and bool(
                causes or never & stretch.moved or (never and never == {c.camera for c in health})
            )
            runs.append(replace(run, health=health, contradicted=contradicted))
        self.held |= {camera.camera for run in runs for camera in run.health if camera.agrees}
        return runs

    def _alone(self, samples: Sequence[Sample], geometry: Geometry | None) -> Run:
        scenes = [scene for scene, _ in samples]
        if isinstance(geometry, EstimatedGeometry) and says_nothing(thinned(samples, self.config.searched)):
            samples = [(scene, None) for scene in scenes]
        found = [solve_scene(*sample, self.weights, geometry, self.config) for sample in samples]
        return Run(scenes, found, "alone", _health(scenes, found, {}))

    def _together(self, samples: Sequence[Sample], rig: Rig, idle: frozenset[str], source: Source) -> Run:
        """Solve scenes of one rig in batches, each with its own noise and scale of distances."""
        doubted = np.isin(list(rig.sizes), list(idle))
        rig = replace(
            rig,
            certainty=np.where(doubted, self.config.idle_certainty, rig.certainty),
            to_map=rig.to_map * ~doubted[:, None, None],
            moved=rig.moved | idle,
        )
        sizes = np.array([len(scene) for scene, _ in samples])
        parts = -(-int(sizes.sum()) // max(min(_BATCH_BOXES, _BATCH_PAIRS // max(sizes.max(), 1)), 1))
        found: list[Solution] = []
        gains: dict[str, np.ndarray] = {}
        for start, stop in pairwise(
            np.linspace(0, len(samples), min(max(parts, 1), len(samples)) + 1).astype(int)
        ):
            boxes = rig.arrange(samples[start:stop], self.config)
            setup, labels = rig.start(boxes, None, self.weights)
            # Appearance does better than a camera that agrees with none; without it, that is the best guess.
            setup = setup.without(np.isin(boxes.names, list(idle)) & (boxes.distances is not None))
            scale = None if setup.known[boxes.view].all() else unlabelled_scale(boxes)[0]
            problem = Problem(boxes, affinities(boxes, self.weights.distance_scale or scale), setup)
            grouping = alternate(problem, replace(self.weights, distance_scale=None), labels, rig.refine, 3)
            found += solutions(grouping, against_appearance(grouping), self.weights, rig)
            agreement = Agreement.of(grouping)
            for camera, *sums in zip(
                boxes.optics, agreement.gain.sum(axis=1), agreement.sightings.sum(axis=1), strict=True
            ):
                gains[camera.name] = gains.get(camera.name, 0) + np.array(sums)
        scenes = [scene for scene, _ in samples]
        return Run(scenes, found, source, _health(scenes, found, gains if len(samples) > 1 else {}))


def _problems(run: Run, stretch: Stretch, before: Stretch | None, never: frozenset[str]) -> dict[str, str]:
    """What to say of the cameras that are not as they were. The ``never`` ones held in no scene so far."""
    first, last = run.scenes[0].name, run.scenes[-1].name
    span = f"in scene {first}" if first == last else f"from scene {first} to {last}"
    idle = f"it agrees with no other camera {span}: it moved, is out of step or sees another place"
    problems = dict.fromkeys(stretch.idle, idle)
    if run.source == "learned":  # no stretch's cameras are the right ones, so only changes count
        changed = stretch.moved ^ before.moved if before and before.rig else frozenset()
        few = 2 * len(changed) <= len(run.health) and not (before and before.moved and stretch.moved)
        return problems | dict.fromkeys(
            changed if few else (), f"it moved at scene {first}, and was learned again"
        )
    for name in stretch.moved:
        problems[name] = (
            f"the {run.source} does not fit its boxes: it was moved, or has another camera's name"
            if name in never
            else f"it moved: the {run.source} does not fit its boxes {span}, where it was learned again"
        )
    return problems


def _health(
    scenes: Sequence[Scene], found: Sequence[Solution], gains: dict[str, np.ndarray]
) -> tuple[CameraHealth, ...]:
    """``gains`` has each camera's summed log evidence over chance, and its sightings."""
    counts: dict[str, np.ndarray] = {}
    for scene, solution in zip(scenes, found, strict=True):
        shared = np.bincount(solution.object_ids)[solution.object_ids] > 1
        for view, matched in zip(
            scene.views, np.bincount(scene.view_of_box, shared, len(scene.views)), strict=True
        ):
            plain = len(view) * (view.camera in solution.without_geometry)
            counts[view.camera] = counts.get(view.camera, 0) + np.array([len(view), matched, plain])
    health = []
    for name in sorted(counts, key=natural_key):
        (boxes, matched, plain), (gain, sightings) = counts[name].tolist(), gains.get(name, (0, 0))
        note = "matched without geometry in some scenes" if plain else None
        agreement = float(gain / sightings) if sightings else None
        health.append(CameraHealth(name, int(boxes), matched / max(boxes, 1), agreement, note=note))
    return tuple(health)
