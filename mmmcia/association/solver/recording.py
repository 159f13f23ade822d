"""Solving many scenes, pooling what they share: the cameras, the ground, and what the encoder is worth."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Literal

import numpy as np

from mmmcia.association.solver import learning
from mmmcia.association.solver.agreement import Agreement
from mmmcia.association.solver.appearance import affinities, unlabelled_scale, views_share_nothing
from mmmcia.association.solver.boxes import Sample
from mmmcia.association.solver.calibrated import CalibratedGeometry
from mmmcia.association.solver.config import DEFAULT_CONFIG, SolverConfig
from mmmcia.association.solver.estimated import EstimatedGeometry
from mmmcia.association.solver.evidence import evidence_over_appearance
from mmmcia.association.solver.geometry import Geometry
from mmmcia.association.solver.health import CameraHealth, diagnosis
from mmmcia.association.solver.learning import Fit, evenly_sampled
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.rig import Rig, calibrated_sample
from mmmcia.association.solver.runs import Planner, Stretch
from mmmcia.association.solver.solve import Solution, alternate, solutions, solve_scene
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.association.solver.windows import batches, windows
from mmmcia.structures import Scene, natural_key
from mmmcia.utils.errors import InputError
from mmmcia.utils.processes import shared_map
from mmmcia.utils.settings import one_blas_thread

Cameras = Literal["auto", "fixed", "moving"]
Source = Literal["calibration", "rig", "learned", "alone"]

_FEWEST_EXAMINED = 10  # boxes; fewer cannot outweigh a calibration
_CONVINCING_SHARE = 0.8  # share of boxes matched, and mean confidence


@dataclass(frozen=True, eq=False)
class Run:
    """Consecutive scenes that were solved with the same geometry."""

    scenes: Sequence[Scene]
    solutions: Sequence[Solution]
    #: "learned" from these scenes, or each scene "alone"
    source: Source
    health: tuple[CameraHealth, ...] = ()
    #: Whether the cameras that have a problem never held
    contradicted: bool = False
    #: The rig with which they were solved together, if they were
    rig: Rig | None = None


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
    parts = windows(samples, 1 if cameras == "moving" else most, config.window[1], solver.calibrated, live)
    return (
        run
        for independent, some in groupby(parts, solver.is_independent)
        for runs in (shared_map if independent else map)(solver.runs, some)
        for run in runs
    )


def solve_again(run: Run, embeddings: Mapping[int, np.ndarray], config: SolverConfig) -> Run:
    """A run that has a rig, with the scenes at the keys of ``embeddings`` solved anew with those."""
    assert run.rig is not None
    samples = [(run.scenes[index], vectors) for index, vectors in embeddings.items()]
    again = _Solver(SolverWeights(), run.rig, "fixed", config).together(
        samples, run.rig, frozenset(), run.source
    )
    renewed = dict(zip(embeddings, again.solutions, strict=True))
    found = [renewed.get(index, solution) for index, solution in enumerate(run.solutions)]
    counted = zip(run.health, _health(run.scenes, found, {}), strict=True)
    return replace(
        run, solutions=found, health=tuple(replace(old, matched=new.matched) for old, new in counted)
    )


class _Solver:
    """Solves window after window, and remembers the last rig and the cameras that have held."""

    def __init__(
        self, weights: SolverWeights, geometry: Geometry | None, cameras: Cameras, config: SolverConfig
    ) -> None:
        self.weights, self.geometry, self.cameras, self.config = weights, geometry, cameras, config
        self.calibrated = geometry is None or isinstance(geometry, CalibratedGeometry)
        self.learned: Rig | None = None
        self.held: set[str] = set()

    def is_independent(self, window: list[Sample]) -> bool:
        """Whether `runs` neither reads nor adds to what is remembered, so that any process may solve it."""
        return self.cameras == "moving" and not self._is_calibrated(window)

    def _is_calibrated(self, window: list[Sample]) -> bool:
        return self.calibrated and (self.geometry is not None or all(scene.calibrated for scene, _ in window))

    @one_blas_thread
    def runs(self, window: list[Sample]) -> list[Run]:
        geometry, weights, config = self.geometry, self.weights, self.config
        planner, count = Planner(window, weights, config), len(window)
        calibrated = self._is_calibrated(window)
        if calibrated and any(len(scene) for scene, _ in window):
            return self._calibrated(planner)
        if (
            calibrated
            or self.cameras == "moving"
            or not (geometry is None or isinstance(geometry, Rig | EstimatedGeometry))
        ):
            return [self._alone(window, geometry)]
        if isinstance(geometry, Rig):
            if count == 1:
                return [replace(self._alone(window, geometry), source="rig")]
            return self._solve_stretches(planner, planner.follow(0, count, geometry, given=True), "rig")
        if self.cameras == "fixed":
            self.learned = self.learned or Rig.from_unlabelled(window, weights, config)
            return self._solve_stretches(
                planner, planner.follow(0, count, self.learned, given=True), "learned"
            )
        stretches = planner.discover(0, count, self.learned)
        self.learned = stretches[-1].rig
        return self._solve_stretches(planner, stretches, "learned")

    def _calibrated(self, planner: Planner) -> list[Run]:
        """The runs of a window of scenes that share one calibration, with any mistake in it diagnosed."""
        window, weights, config = planner.samples, self.weights, self.config
        # Where the calibration changes every few scenes, pooling costs far more than it brings.
        few = len(window) <= (config.seed_scenes[0] if self.held else 1)
        if few and (run := self._alone_if_convincing(window)):
            return [run]
        fit = learning.from_calibration(calibrated_sample(window, config), weights)
        stretches = [Stretch(0, 1, None)]
        if len(window) > 1:
            stretches = planner.follow(0, len(window), Rig.of_calibration(fit), given=True)
        # Scenes too few to find a camera afresh can still show that a usual mistake was made.
        weak = fit.agreement.each(fit.agreement.fit) < config.convincing_evidence / 2
        suspects = weak & fit.agreement.sightings.any(axis=1) & (len(stretches) == 1)
        if never := self._never_agreed(stretches):
            suspects = np.isin(fit.grouping.problem.boxes.names, list(never))
        causes = diagnosis(window, fit, suspects, weights, config) if suspects.any() and not self.held else {}
        return self._solve_stretches(
            planner, [self._with_refitted_rig(window, s, fit) for s in stretches], "calibration", causes
        )

    def _alone_if_convincing(self, samples: Sequence[Sample]) -> Run | None:
        """Calibrated scenes solved one by one; None if that goes badly enough to pool or to examine them."""
        run = replace(self._alone(samples, CalibratedGeometry()), source="calibration")
        stated = np.concatenate([solution.confidence for solution in run.solutions]).mean()
        if min(stated, *(camera.matched for camera in run.health if camera.boxes)) > _CONVINCING_SHARE:
            self.held |= {camera.camera for camera in run.health}
            return run
        return run if len(samples) == 1 and (self.held or len(samples[0][0]) < _FEWEST_EXAMINED) else None

    def _never_agreed(self, stretches: list[Stretch]) -> frozenset[str]:
        """The cameras that are wrong in every stretch, and have agreed in no earlier window."""
        return frozenset.intersection(*(stretch.moved | stretch.idle for stretch in stretches)) - self.held

    def _with_refitted_rig(self, window: Sequence[Sample], stretch: Stretch, whole: Fit) -> Stretch:
        """The stretch with its cameras refitted for matching, and its ground learned there alone."""
        if stretch.rig is None or stretch.moved:
            return stretch
        if len(samples := window[stretch.start : stretch.stop]) == len(window):
            return replace(
                stretch, rig=Rig.of_calibration(learning.with_best_camera_model(whole, self.weights))
            )
        return replace(stretch, rig=Rig.from_calibration(samples, self.weights, self.config))

    def _solve_stretches(
        self, planner: Planner, stretches: list[Stretch], source: Source, causes: dict[str, str] | None = None
    ) -> list[Run]:
        """Solve the stretches, and say what is wrong with their cameras."""
        runs = []
        never = self._never_agreed(stretches)
        for before, stretch in zip([None, *stretches], stretches, strict=False):
            samples = planner.samples[stretch.start : stretch.stop]
            if stretch.rig is not None:
                run = self.together(samples, stretch.rig, stretch.idle, source)
            elif source == "calibration":
                run = replace(self._alone(samples, CalibratedGeometry()), source=source)
            else:
                solved = [
                    planner.alone.get(index, (None,))[0] for index in range(stretch.start, stretch.stop)
                ]
                run = self._alone(samples, EstimatedGeometry(), solved)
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

    def _alone(
        self, samples: Sequence[Sample], geometry: Geometry | None, solved: Sequence[Solution | None] = ()
    ) -> Run:
        """Solve the scenes one by one, but for those that ``solved`` has a solution of."""
        scenes = [scene for scene, _ in samples]
        if isinstance(geometry, EstimatedGeometry) and views_share_nothing(
            evenly_sampled(samples, self.config.searched)
        ):
            samples, solved = [(scene, None) for scene in scenes], ()
        solved = solved or [None] * len(samples)
        rest = (sample for sample, known in zip(samples, solved, strict=True) if known is None)
        fresh = iter(list(shared_map(partial(self._scene, geometry), rest)))
        found = [known or next(fresh) for known in solved]
        return Run(scenes, found, "alone", _health(scenes, found, {}))

    def _scene(self, geometry: Geometry | None, sample: Sample) -> Solution:
        return solve_scene(*sample, self.weights, geometry, self.config)

    def together(self, samples: Sequence[Sample], rig: Rig, idle: frozenset[str], source: Source) -> Run:
        """Solve scenes of one rig in batches, each with its own noise and scale of distances."""
        doubted = np.isin(list(rig.sizes), list(idle))
        rig = replace(
            rig,
            certainty=np.where(doubted, self.config.idle_certainty, rig.certainty),
            to_map=rig.to_map * ~doubted[:, None, None],
            moved=rig.moved | idle,
        )
        found: list[Solution] = []
        gains: dict[str, np.ndarray] = {}
        for solved, gained in shared_map(partial(self._batch, rig, idle), batches(samples)):
            found += solved
            gains |= {name: gains.get(name, 0) + sums for name, sums in gained.items()}
        scenes = [scene for scene, _ in samples]
        return Run(scenes, found, source, _health(scenes, found, gains if len(samples) > 1 else {}), rig=rig)

    @one_blas_thread
    def _batch(
        self, rig: Rig, idle: frozenset[str], samples: Sequence[Sample]
    ) -> tuple[list[Solution], dict[str, np.ndarray]]:
        """The scenes' solutions, and the ``gains`` of `_health`."""
        boxes = rig.arrange(samples, self.config)
        setup, labels = rig.start(boxes, None, self.weights)
        # Appearance does better than a camera that agrees with none; without it, that is the best guess.
        setup = setup.without(np.isin(boxes.names, list(idle)) & (boxes.distances is not None))
        scale = None if setup.known[boxes.view].all() else unlabelled_scale(boxes)[0]
        problem = Problem(boxes, affinities(boxes, self.weights.distance_scale or scale), setup)
        grouping = alternate(problem, replace(self.weights, distance_scale=None), labels, rig.refine, 3)
        agreement = Agreement.of(grouping)
        rig = replace(rig, certainty=np.minimum(rig.certainty, agreement.trust[: len(rig.optics)]))
        sums = np.column_stack([agreement.gain.sum(axis=1), agreement.sightings.sum(axis=1)])
        gains = {camera.name: own for camera, own in zip(boxes.optics, sums, strict=True)}
        evidence = evidence_over_appearance(grouping)
        return solutions(
            grouping, evidence, self.weights, rig, rig.trust(grouping, evidence, self.weights)
        ), gains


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
