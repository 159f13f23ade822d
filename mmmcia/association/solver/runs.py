"""Finding the runs of scenes in which cameras stay put, and a rig for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mmmcia.association.solver import learning
from mmmcia.association.solver.agreement import Agreement, best_stretch, weakest_stretch
from mmmcia.association.solver.boxes import Sample
from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.health import audit
from mmmcia.association.solver.learning import evenly_sampled
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.rig import Rig, estimated_alone
from mmmcia.association.solver.solve import Solution
from mmmcia.association.solver.weights import SolverWeights

_LIKELY_RIGHT = 0.8  # a probability
_NEARLY_AS_WELL = 0.8  # of a rig's log evidence
_LONGEST_SKIP = 16  # times the shortest seed, where no rig is found again and again


@dataclass(frozen=True, eq=False)
class Stretch:
    """Consecutive scenes that one rig serves, or that are solved one by one."""

    start: int
    stop: int
    rig: Rig | None
    moved: frozenset[str] = field(default_factory=frozenset)  # not where the first rig has them
    idle: frozenset[str] = field(default_factory=frozenset)  # agree with no other camera


@dataclass(frozen=True, eq=False)
class Planner:
    """Divides ``samples`` into stretches. Every method covers the scenes from ``start`` up to ``stop``."""

    samples: Sequence[Sample]
    weights: SolverWeights
    config: SolverConfig
    alone: dict[int, tuple[Solution, Rig | None]] = field(default_factory=dict)  # scenes solved on the way

    def discover(self, start: int, stop: int, last: Rig | None = None) -> list[Stretch]:
        """With no geometry given: one rig for all if the boxes agree on one, and otherwise run by run.

        The ``last`` rig, of the scenes before, is tried first.
        """
        if stop - start < 2 and last is None:
            return [Stretch(start, stop, None)]
        rig = last
        if rig is None and not self._first_scene_will_do(start, stop):
            rig = Rig.searched(self.samples[start:stop], self.weights, self.config)
        if rig is None:
            return list(self._scan(start, stop))
        stretches: list[Stretch] = []
        for stretch in self.follow(start, stop, rig, given=False, examine=last is not None):
            stretches += (
                self._scan(stretch.start, stretch.stop)
                if self._averages_moving_cameras(stretch)
                else [stretch]
            )
        return stretches

    def _first_scene_will_do(self, start: int, stop: int) -> bool:
        """Whether the first scene's own cameras are sure, or clearly fit or miss the middle scene."""
        if (rig := self._rig_of_scene(start)) is None:
            return False
        if self._is_sure_alone(start):
            return True
        own, later = (self._mean_evidence(index, index + 1, rig) for index in (start, (start + stop) // 2))
        fits = later > self.config.convincing_evidence and bool(rig.certainty.min() > _LIKELY_RIGHT)
        return fits or later < self.config.suspect_share * own

    def _averages_moving_cameras(self, stretch: Stretch) -> bool:
        """Whether the rig only averages cameras that move a little: fewer scenes give a far better one."""
        config, count, length = self.config, stretch.stop - stretch.start, self.config.seed_scenes[0]
        if (
            stretch.rig is None
            or self._mean_evidence(stretch.start, stretch.stop, stretch.rig) > config.clear_agreement
        ):
            return False
        for start in sorted({stretch.start + count * quarter // 4 for quarter in (1, 2, 3)}):
            stop, local = start + 1, self._rig_of_scene(start)
            if local is None and count >= 2 * length and start + length <= stretch.stop:
                stop, local = (
                    start + length,
                    Rig.searched(self.samples[start : start + length], self.weights, config),
                )
            if local and self._mean_evidence(start, stop, local) > config.moved_ratio * max(
                self._mean_evidence(start, stop, stretch.rig), 1
            ):
                return True
        return False

    def _rig_of_scene(self, index: int) -> Rig | None:
        """The cameras that one scene shows by itself, if it does."""
        if index not in self.alone:
            solution, estimate = estimated_alone(self.samples[index], self.weights, self.config)
            self.alone[index] = solution, None if estimate is None else Rig.unmapped(estimate[0], estimate[2])
        return self.alone[index][1]

    def _is_sure_alone(self, index: int) -> bool:
        """Whether one scene shows all its cameras, and both geometry and appearance confirm them."""
        rig = self._rig_of_scene(index)
        return rig is not None and rig.certainty.min() > self.config.unconfirmed_confidence

    def _mean_evidence(self, start: int, stop: int, rig: Rig) -> float:
        """The log evidence for each box of a sample of the scenes."""
        fits, counts = self._evidence(start, stop, rig, -(-(stop - start) // self.config.diagnosed[0]))
        return float(fits.sum() / max(counts.sum(), 1))

    def follow(
        self, start: int, stop: int, rig: Rig, given: bool, depth: int = 0, examine: bool = False
    ) -> list[Stretch]:
        """Keep the rig where it holds, and examine each stretch in which a camera agrees far less."""
        stride = -(-sum(len(scene) for scene, _ in self.samples[start:stop]) // self.config.fitted[1]) or 1
        boxes = rig.arrange([(scene, None) for scene, _ in self.samples[start:stop:stride]], self.config)
        agreement = learning.regrouped(Problem(boxes, None, rig.setup_for(boxes)), self.weights).agreement
        edges = sorted({0, boxes.counts.shape[1], *_suspect_edges(agreement, 0)})
        if len(edges) == 2 and not (given or examine):
            return [Stretch(start, stop, rig)]
        stretches: list[Stretch] = []
        cuts = [min(start + edge * stride, stop) for edge in edges]
        for first, last, a, b in zip(cuts, cuts[1:], edges, edges[1:], strict=False):
            part = agreement[a:b]
            present = (part.sightings.sum(axis=1) > 0) & rig.setup_for(boxes).known
            clear = (part.each(part.gain)[present] > self.config.clear_agreement).all()
            stretches += (
                [Stretch(first, last, rig)] if clear else self._examine(first, last, rig, given, depth)
            )
        return self._joined(stretches)

    def _examine(self, start: int, stop: int, rig: Rig, given: bool, depth: int) -> list[Stretch]:
        """Audit the rig on these scenes: replace the cameras that moved, or search anew if none holds."""
        result = audit(self.samples[start:stop], rig, self.weights, self.config)
        names = np.array([camera.name for camera in result.fit.grouping.problem.boxes.optics])
        wrong, idle = frozenset(names[result.wrong].tolist()), frozenset(names[result.idle].tolist())
        if wrong:
            found = [Stretch(start, stop, result.rig)]
            if depth < self.config.pooled_attempts and stop - start < len(self.samples):
                found = self.follow(start, stop, result.rig, given, depth + 1) if not given else found
            return [
                replace(stretch, moved=stretch.moved | wrong, idle=stretch.idle | idle) for stretch in found
            ]
        fit = result.fit.agreement
        if not given and np.count_nonzero(fit.each(fit.gain) > self.config.least_agreement / 2) < 2:
            return list(self._scan(start, stop))
        return [Stretch(start, stop, rig, idle=idle)]

    def _joined(self, stretches: list[Stretch]) -> list[Stretch]:
        """Neighbours with one rig made one, and each change of rig moved to the scene where it happens."""
        joined = stretches[:1]
        for stretch in stretches[1:]:
            last = joined[-1]
            if last.rig is stretch.rig and (last.moved, last.idle) == (stretch.moved, stretch.idle):
                joined[-1] = replace(last, stop=stretch.stop)
            elif (
                last.rig
                and stretch.rig
                and last.moved == stretch.moved
                and (both := self._as_one(last, stretch))
            ):
                joined[-1] = both
            elif last.rig and stretch.rig and last.rig is not stretch.rig:
                reach = self.config.seed_scenes[-1]
                first, stop = max(last.start, last.stop - reach), min(stretch.stop, last.stop + reach)
                lead = self._evidence(first, stop, last.rig)[0] - self._evidence(first, stop, stretch.rig)[0]
                cut = first + int(np.append(0, lead.cumsum()).argmax())
                parts = replace(last, stop=cut), replace(stretch, start=cut)
                joined[-1:] = [part for part in parts if part.stop > part.start]
            else:
                joined.append(stretch)
        return joined

    def _as_one(self, first: Stretch, second: Stretch) -> Stretch | None:
        """Two neighbours as one, if the longer one's rig fits the other's scenes about as well as its own."""
        short, long = sorted((first, second), key=lambda stretch: stretch.stop - stretch.start)
        assert short.rig and long.rig
        span = short.start, min(short.stop, short.start + self.config.searched[0])
        if (
            first.idle != second.idle
            or self._evidence(*span, long.rig)[0].sum()
            < _NEARLY_AS_WELL * self._evidence(*span, short.rig)[0].sum()
        ):
            return None
        return replace(long, start=first.start, stop=second.stop)

    def _scan(self, start: int, stop: int) -> Iterator[Stretch]:
        """Grow runs from seeds: a scene that registers by itself, or a few that do so together.

        Searches cost time, so each one that fails doubles the scenes until the next.
        """
        shortest = self.config.seed_scenes[0]
        alone, next_search, skip = start, start, shortest
        while start < stop - 1:
            own = self._rig_of_scene(start)
            # A scene before that showed its own cameras has tried them on this one already.
            earliest = start if start > alone and self.alone.get(start - 1, (None, None))[1] else alone
            run = own and self._run_from_seed(own, earliest, start, start + 1, stop)
            if own is None and start >= next_search:
                run, next_search, skip = (
                    self._run_from_search(alone, start, stop),
                    start + skip,
                    min(2 * skip, _LONGEST_SKIP * shortest),
                )
            if run:
                yield from [Stretch(alone, run.start, None)] * (run.start > alone)
                yield run
                alone, start, next_search, skip = run.stop, run.stop, run.stop, shortest
            else:
                start += 1 if own else max(1, min(next_search - start, skip // shortest))
        yield from [Stretch(alone, stop, None)] * (stop > alone)

    def _run_from_search(self, earliest: int, start: int, latest: int) -> Stretch | None:
        """A run about the scenes from ``start`` on, from the shortest seed that gives one."""
        for stop in sorted({min(start + length, latest) for length in self.config.seed_scenes}):
            rig = (
                Rig.searched(self.samples[start:stop], self.weights, self.config)
                if stop - start < len(self.samples)
                else None
            )
            if run := rig and self._run_from_seed(rig, earliest, start, stop, latest):
                return run
        return None

    def _run_from_seed(self, rig: Rig, earliest: int, start: int, seeded: int, latest: int) -> Stretch | None:
        """The run that a seed's rig fits, with the rig refitted to it; None if it is not worth pooling.

        The seed is the scenes from ``start`` up to ``seeded``; ``earliest`` and ``latest`` bound the run.
        """
        first, last = self._extent(earliest, start, seeded, latest, rig)
        if last - first < 2 or last <= start:
            return None
        if last - first < self.config.shortest_run and all(map(self._is_sure_alone, range(first, last))):
            return None
        boxes = rig.arrange(evenly_sampled(self.samples[first:last], self.config.fitted), self.config)
        fit = learning.regrouped(Problem(boxes, None, rig.setup_for(boxes)), self.weights)
        fit = learning.refitted(fit.grouping.problem, self.weights, fit.grouping.labels, 2, parallax=False)
        if fit.setup.planar or last - first >= self.config.seed_scenes[0]:
            fit = learning.with_best_camera_model(fit, self.weights)
        run = Stretch(first, last, Rig.of_fit(fit))
        return (
            run
            if (fit.agreement.holds >= fit.setup.known).all() and not self._averages_moving_cameras(run)
            else None
        )

    def _extent(self, earliest: int, start: int, seeded: int, latest: int, rig: Rig) -> tuple[int, int]:
        """The stretch about a rig's seed, from ``start`` up to ``seeded``, that the rig fits."""
        fits, counts = self._evidence(start, seeded, rig)
        least = max(
            self.config.least_agreement, self.config.suspect_share * fits.sum() / max(counts.sum(), 1)
        )
        gains, first, stop = fits - least * counts, start, seeded
        for forward in (True, False):
            step = 1
            while stop < latest if forward else first > earliest:
                span = (stop, min(stop + step, latest)) if forward else (max(first - step, earliest), first)
                fits, counts = self._evidence(*span, rig)
                more, step = fits - least * counts, 4 * step
                gains, first, stop = (
                    np.concatenate([gains, more][:: 1 if forward else -1]),
                    min(first, span[0]),
                    max(stop, span[1]),
                )
                if more.sum() < -self.config.suspect_evidence:
                    break
            if np.count_nonzero(gains > 0) < 2:
                break
        begin, end, _ = best_stretch(gains)
        return first + begin, first + end

    def _evidence(self, start: int, stop: int, rig: Rig, step: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """For each scene, the log evidence for the rig's cameras, and the number of boxes that give it."""
        boxes = rig.arrange([(scene, None) for scene, _ in self.samples[start:stop:step]], self.config)
        setup = rig.setup_for(boxes)
        problem = Problem(boxes, None, replace(setup, noise=np.maximum(setup.noise, self.config.usual_noise)))
        fits = learning.evidence_without_refit(problem, self.weights)
        sums, counts = (boxes.per_image(x).sum(axis=0) for x in (np.nan_to_num(fits), np.isfinite(fits)))
        return sums, counts


def _suspect_edges(agreement: Agreement, offset: int) -> Iterator[int]:
    """Where stretches of weak agreement start and stop, the weakest first."""
    if found := weakest_stretch(agreement):
        start, stop = found
        yield from (offset + start, offset + stop)
        yield from _suspect_edges(agreement[:start], offset)
        yield from _suspect_edges(agreement[stop:], offset + stop)
