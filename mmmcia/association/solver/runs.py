"""Finding the runs of scenes in which cameras stay put, and a rig for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mmmcia.association.solver import learning
from mmmcia.association.solver.agreement import Agreement, best_stretch, weakest_stretch
from mmmcia.association.solver.boxes import Sample
from mmmcia.association.solver.candidates import Problem
from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.evidence import against_anywhere
from mmmcia.association.solver.grouping import place_rest, scored, unplaced
from mmmcia.association.solver.health import audit
from mmmcia.association.solver.learning import thinned
from mmmcia.association.solver.rig import Rig
from mmmcia.association.solver.weights import SolverWeights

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

    def discover(self, start: int, stop: int) -> list[Stretch]:
        """With no geometry given: one rig for all if the boxes agree on one, and otherwise run by run."""
        rig = Rig.searched(self.samples[start:stop], self.weights, self.config) if stop - start > 1 else None
        return list(self._scan(start, stop)) if rig is None else self.follow(start, stop, rig, given=False)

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
            elif last.rig and stretch.rig and last.rig is not stretch.rig:
                reach = self.config.seed_scenes[-1]
                first, stop = max(last.start + 1, last.stop - reach), min(stretch.stop - 1, last.stop + reach)
                lead = self._fits(first, stop, last.rig)[0] - self._fits(first, stop, stretch.rig)[0]
                cut = first + int(np.append(0, lead.cumsum()).argmax())
                joined[-1:] = replace(last, stop=cut), replace(stretch, start=cut)
            else:
                joined.append(stretch)
        return joined

    def _scan(self, start: int, stop: int) -> Iterator[Stretch]:
        """Grow runs from seeds: a scene that registers by itself, or a few that do so together."""
        config, alone, skip, searched = self.config, start, self.config.seed_scenes[0], start
        while start < stop - 1:
            rig, length = Rig.of_one_scene(self.samples[start], self.weights, config), 1
            for length in config.seed_scenes if rig is None and start >= searched else ():
                if length < len(self.samples) and (
                    rig := Rig.searched(self.samples[start : min(start + length, stop)], self.weights, config)
                ):
                    break
            if rig is None and start >= searched:
                searched, skip = start + skip, min(2 * skip, _LONGEST_SKIP * config.seed_scenes[0])
            first, last = self._reach(alone, start, min(start + length, stop), stop, rig) if rig else (0, 0)
            if rig and last - first > 1 and last > start:
                yield from [Stretch(alone, first, None)] * (first > alone)
                boxes = rig.arrange(thinned(self.samples[first:last], config.fitted), config)
                fit = learning.regrouped(Problem(boxes, None, rig.setup_for(boxes)), self.weights)
                fit = learning.polished(
                    learning.refitted(
                        fit.grouping.problem, self.weights, fit.grouping.labels, 2, parallax=False
                    ),
                    self.weights,
                )
                yield (
                    Stretch(first, last, Rig.of_fit(fit))
                    if fit.agreement.holds.any()
                    else Stretch(first, last, None)
                )
                alone, start, searched, skip = last, last, last, config.seed_scenes[0]
            else:
                start = start + 1 if rig else max(start + 1, min(searched, start + skip // 4))
        yield from [Stretch(alone, stop, None)] * (stop > alone)

    def _reach(self, earliest: int, start: int, seeded: int, latest: int, rig: Rig) -> tuple[int, int]:
        """The stretch about a rig's seed, from ``start`` up to ``seeded``, that the rig fits."""
        fits, counts = self._fits(start, seeded, rig)
        least = max(
            self.config.least_agreement, self.config.suspect_share * fits.sum() / max(counts.sum(), 1)
        )
        gains, first, stop = fits - least * counts, start, seeded
        for forward in (True, False):
            step = 1
            while stop < latest if forward else first > earliest:
                span = (stop, min(stop + step, latest)) if forward else (max(first - step, earliest), first)
                fits, counts = self._fits(*span, rig)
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

    def _fits(self, start: int, stop: int, rig: Rig) -> tuple[np.ndarray, np.ndarray]:
        """For each scene, the log evidence for the rig's cameras, and the number of boxes that give it."""
        boxes = rig.arrange([(scene, None) for scene, _ in self.samples[start:stop]], self.config)
        setup = rig.setup_for(boxes)
        problem = Problem(boxes, None, replace(setup, noise=np.maximum(setup.noise, self.config.usual_noise)))
        fits = against_anywhere(
            scored(problem, self.weights, place_rest(problem, self.weights, unplaced(boxes)))
        )
        return boxes.per_image(np.nan_to_num(fits)).sum(axis=0), boxes.per_image(np.isfinite(fits)).sum(
            axis=0
        )


def _suspect_edges(agreement: Agreement, offset: int) -> Iterator[int]:
    """Where stretches of weak agreement start and stop, the weakest first."""
    if found := weakest_stretch(agreement):
        start, stop = found
        yield from (offset + start, offset + stop)
        yield from _suspect_edges(agreement[:start], offset)
        yield from _suspect_edges(agreement[stop:], offset + stop)
