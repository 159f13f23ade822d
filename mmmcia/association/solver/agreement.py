"""Whether cameras hold over many scenes, and where they stop holding."""

from dataclasses import dataclass, replace

import numpy as np

from mmmcia.association.solver.config import SolverConfig
from mmmcia.association.solver.evidence import evidence_over_uniform, permuted_evidence
from mmmcia.association.solver.grouping import Grouping


@dataclass(frozen=True, eq=False)
class Agreement:
    """How each image's boxes fit the other cameras' objects. All are (V, S) sums weighted by novelty."""

    fit: np.ndarray  # log evidence against lying anywhere
    gain: np.ndarray  # the same, less what the objects of another moment give
    sightings: np.ndarray  # the boxes that could be compared
    expected: np.ndarray  # the other cameras' objects that the camera should see
    config: SolverConfig

    @classmethod
    def of(cls, grouping: Grouping) -> "Agreement":
        boxes, candidates = grouping.problem.boxes, grouping.candidates
        fit = evidence_over_uniform(grouping)
        weights = boxes.novelty * np.isfinite(fit)
        values = np.nan_to_num(fit), np.nan_to_num(fit - permuted_evidence(grouping)), 1
        seen = candidates.in_sight * boxes.novelty[candidates.label]
        expected = np.bincount(candidates.image, seen, boxes.counts.size).reshape(boxes.counts.shape)
        fits, gains, sightings = (boxes.per_image(value * weights) for value in values)
        return cls(fits, gains, sightings, expected, boxes.config)

    def __getitem__(self, scenes: slice) -> "Agreement":
        return replace(self, **{name: v[:, scenes] for name, v in vars(self).items() if name != "config"})

    @property
    def total(self) -> float:
        return float(self.gain.sum())

    def each(self, values: np.ndarray, less: float = 0) -> np.ndarray:
        """(V,) ``fit`` or ``gain`` for each sighting, after taking ``less`` from each camera's sum."""
        return (values.sum(axis=1) - less) / np.maximum(self.sightings.sum(axis=1), 1)

    @property
    def net(self) -> np.ndarray:
        """(V,) the gain for each sighting, beyond what fitting a camera to these very boxes brings."""
        return self.each(self.gain, self.config.fitted_evidence)

    @property
    def holds(self) -> np.ndarray:
        """(V,) the cameras that agree with others beyond chance. It takes two."""
        holds = self.net >= self.config.least_agreement
        return holds & (holds.sum() > 1)

    @property
    def trust(self) -> np.ndarray:
        """(V,) under 1 for a camera that agrees poorly where it should see the others' objects."""
        config, shared = self.config, np.minimum(self.sightings, self.expected).sum(axis=1)
        # Where nothing moves there is no gain, so a good fit counts too.
        level = np.maximum(self.gain.sum(axis=1), self.fit.sum(axis=1) / 2) / np.maximum(shared, 1)
        trust = np.interp(level / config.least_agreement, [0.5, 2.5], [config.idle_certainty, 1])
        return np.where(shared >= config.stretch_sightings, trust, 1)

    @property
    def lags(self) -> np.ndarray:
        """(V,) the cameras worth another try: those that do not hold, or are well behind the best."""
        lags = ~self.holds | (self.net < self.config.lagging_share * self.net.max(initial=0))
        return lags | (np.count_nonzero(~lags) < 2)


def best_stretch(values: np.ndarray) -> tuple[int, int, float]:
    """Start, stop and sum of the run of (S,) ``values`` with the largest sum; an empty one sums to zero."""
    sums = np.append(0, values.cumsum())
    stop = int((sums - np.minimum.accumulate(sums)).argmax())
    start = stop - int(sums[stop::-1].argmin())
    return start, stop, float(sums[stop] - sums[start])


def weakest_stretch(agreement: Agreement) -> tuple[int, int] | None:
    """The scenes in which some camera agrees far less than it does elsewhere, if there are enough of them."""
    if not agreement.gain.size:
        return None
    config, found = agreement.config, (0, 0, 0.0)
    weights = np.minimum(agreement.sightings, agreement.expected)
    for gains, sightings in zip(agreement.gain, weights, strict=True):
        # The usual level is that of the camera's better stretches, each of a few dozen sightings.
        blocks = (sightings.cumsum() // config.stretch_sightings).astype(int)
        levels = np.bincount(blocks, gains) / np.maximum(
            np.bincount(blocks, sightings), config.stretch_sightings / 2
        )
        if (level := np.quantile(levels, 0.9)) >= 2 * config.least_agreement:
            start, stop, deficit = best_stretch(config.suspect_share * level * sightings - gains)
            found = max(found, (start, stop, deficit), key=lambda stretch: stretch[2])
    return found[:2] if found[2] > config.suspect_evidence else None
