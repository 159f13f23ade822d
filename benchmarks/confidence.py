"""Fit the confidence's default weights, and test them on data left out of the fit.

python -m benchmarks.confidence SHARED_FOLDER

The folder holds ``golden/solver`` and ``data/``. The output is in the form of ``solver/weights.py``.
"""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pprint import pprint
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.rigs import multiviewx, with_frames
from benchmarks.solver import header, row
from mmmcia.apis import load_model
from mmmcia.apis.cameras import calibrate
from mmmcia.association.solver import EstimatedGeometry, Geometry, NoGeometry, Rig, solve, solve_runs
from mmmcia.association.solver.boxes import Sample
from mmmcia.association.solver.confidence import (
    calibration_error,
    camera_cues,
    confidence_cues,
    grouped_rightly,
)
from mmmcia.association.solver.config import DEFAULT_CONFIG
from mmmcia.association.solver.simulation import jitter, simulate, simulate_room
from mmmcia.association.solver.weights import DEFAULTS
from mmmcia.datasets.readers.embeddings import read_scene_embeddings
from mmmcia.datasets.readers.sources import read_scenes
from mmmcia.structures import Scene

Models = Mapping[str, Mapping[str, float]]
_BOXES_A_SET = 1000  # a larger set weighs no more
_REAL_WEIGHT = 3  # of real single scenes with estimated cameras, which are few and the hardest


@dataclass(frozen=True)
class Outcomes:
    """The cues of N solved boxes, and whether each was grouped rightly."""

    family: str
    cameras: str  # "given", "estimated" or "none"
    cues: dict[str, np.ndarray]  # a camera's are named "camera <cue>"
    right: np.ndarray
    weight: float = 1


def outcomes(
    family: str, samples: Sequence[Sample], geometry: Geometry | None = None, pool: bool = False
) -> Outcomes:
    """Solve the scenes, together if ``pool``, and record what the confidence was computed from."""
    samples = [sample for sample in samples if sum(len(view) > 0 for view in sample[0].views) > 1]
    recorded, confidence = [], solve.confidence

    def recording(grouping, evidence, *rest):
        boxes, cues = grouping.problem.boxes, confidence_cues(grouping, evidence)
        if isinstance(geometry, EstimatedGeometry):
            cues |= {
                f"camera {name}": cue[boxes.view] for name, cue in camera_cues(grouping, evidence).items()
            }
        cues["located"] = grouping.problem.located
        recorded.append({name: np.asarray(cue, float)[boxes.source.argsort()] for name, cue in cues.items()})
        return confidence(grouping, evidence, *rest)

    with patch.object(solve, "confidence", recording):
        if pool:
            found = [one for run in solve_runs(samples, None, geometry) for one in run.solutions]
        else:
            found = [solve.solve_scene(*sample, None, geometry) for sample in samples]
    right = np.concatenate(
        [grouped_rightly(s.object_ids, x.codes()) for s, (x, _) in zip(found, samples, strict=True)]
    )
    names = set().union(*recorded)
    cues = {name: np.concatenate([part.get(name, 0 * part["bias"]) for part in recorded]) for name in names}
    assert len(cues["bias"]) == len(right), "a scene was solved twice"
    cameras = {EstimatedGeometry: "estimated", NoGeometry: "none"}.get(type(geometry), "given")
    real = cameras == "estimated" and family in ("terrace", "cmc", "MultiviewX")
    return Outcomes(family, cameras, cues, right, _REAL_WEIGHT if real else 1)


def of_views(samples: Sequence[Sample], views: slice) -> list[Sample]:
    """The samples with only some of their views."""
    return [
        (replace(s, views=s.views[views]), None if e is None else np.concatenate(s.split(e)[views]))
        for s, e in samples
    ]


def collect(shared: Path) -> Iterator[Outcomes]:
    rigs, model, estimated = shared / "data/rigs", load_model(), EstimatedGeometry()

    def embedded(scenes: Sequence[Scene]) -> list[Sample]:
        return list(zip(scenes, model.embed_each(scene.views for scene in scenes), strict=True))

    terrace = calibrate(read_scenes(rigs / "terrace/labels.csv"), rigs / "terrace/calibration.json")
    filmed = [replace(s, views=tuple(v for v in s.views if v.camera in ("c0", "c1"))) for s in terrace[::4]]
    recordings = [
        ("terrace", embedded(with_frames([s for s in filmed if len(s.views) == 2], rigs / "terrace")))
    ]
    for name in ("cmc2", "cmc3"):
        scenes = read_scenes(rigs / f"cmc/{name}.csv", calibration=rigs / "cmc/calibration.json")
        vectors = np.load(rigs / f"cmc/{name}.npy")
        recordings.append(("cmc", [(scene, vectors[scene.rows]) for scene in scenes[::2]]))
    recordings.append(("MultiviewX", embedded(multiviewx(shared / "data")[::2])))
    for family, samples in recordings:
        yield from (
            outcomes(family, samples, pool=True),
            outcomes(family, samples),
            outcomes(family, samples, estimated),
        )
    frames = read_scenes(shared / "data/wildtrack-labels")[:200:5]
    crowd: list[Sample] = [(jitter(scene, 0.05, seed), None) for seed, scene in enumerate(frames)]
    for family, samples in (
        ("terrace", [(scene, None) for scene in terrace]),
        ("WILDTRACK", crowd),
        ("WILDTRACK", of_views(crowd, slice(0, 3, 2))),
    ):
        yield from (outcomes(family, samples, pool=True), outcomes(family, samples))
    garden = read_scenes(rigs / "garden/labels.csv")
    yield outcomes(
        "garden", [(scene, None) for scene in garden[250:]], Rig.from_labels(garden[:250]), pool=True
    )

    scenes = read_scenes(shared / "golden/solver/val.json")
    tables = list(zip(scenes, read_scene_embeddings(shared / "golden/solver/val.npz", scenes), strict=True))
    parts = [sample for views in (slice(2), slice(2, 5), slice(5, 9)) for sample in of_views(tables, views)]
    random = np.random.default_rng(0)
    balls = [
        simulate(
            500 + seed,
            *random.integers((2, 2), (7, 25)),
            copies=random.choice([1, 1, 2, 3, 6]),
            blur=random.uniform(0.4, 1.6),
            shape=random.choice(["plane", "plane", "volume", "line"]),
            missed=random.uniform(0, 0.3),
            false=random.integers(3),
        )
        for seed in range(200)
    ]
    for family, samples in (("tables", tables), ("tables", parts), ("simulated", balls)):
        yield from (outcomes(family, samples, geometry) for geometry in (None, estimated, NoGeometry()))
    for seed, (views, people, noise, missed) in enumerate(
        ((4, 12, 0.08, 0.3), (2, 6, 0.05, 0.1), (6, 15, 0.03, 0.35))
    ):
        yield outcomes("simulated", simulate_room(50 + seed, 20, views, people, 5, noise, missed), pool=True)


def probability(data: Outcomes, model: Mapping[str, float], prefix: str = "") -> np.ndarray:
    return expit(sum(weight * data.cues.get(prefix + name, 0) for name, weight in model.items()))


def stated(data: Outcomes, models: Models) -> np.ndarray:
    """The confidence without its ceilings, and without the trust in pooled cameras."""
    trust = probability(data, models["camera_confidence"], "camera ") if data.cameras == "estimated" else 1
    return np.where(
        data.cues["located"],
        probability(data, models["geometry_confidence"]) * trust,
        probability(data, models["appearance_confidence"]) * DEFAULT_CONFIG.unconfirmed_confidence,
    )


def fit(
    sets: Sequence[Outcomes],
    name: str,
    located: bool,
    factor: Callable[[Outcomes], np.ndarray | float],
    prefix: str = "",
) -> dict[str, float]:
    """The model ``name`` for boxes that are ``located``, or not. Its output is multiplied by ``factor``."""
    parts = []
    for data in sets:
        own = data.cues["located"] == located
        columns = [data.right, factor(data), data.weight * min(2, _BOXES_A_SET / max(own.sum(), 1))]
        columns += [data.cues.get(prefix + cue, 0) for cue in DEFAULTS[name]]
        parts.append(np.column_stack(np.broadcast_arrays(*columns))[own])
    table = np.concatenate(parts)
    (right, factors, weights), cues = table[:, :3].T, table[:, 3:]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        own = expit(cues @ values)
        chance = np.clip(np.where(right, own * factors, 1 - own * factors), 1e-9, 1)
        slopes = weights * np.where(right, 1, -1) * factors * own * (1 - own) / chance
        return values @ values / 2 - weights @ np.log(chance), values - slopes @ cues

    values = minimize(loss, np.zeros(cues.shape[1]), jac=True, method="BFGS").x
    return dict(zip(DEFAULTS[name], values.round(2).tolist(), strict=True))


def fit_all(sets: Sequence[Outcomes]) -> Models:
    """Given cameras teach the model of boxes; what estimated cameras lose beyond that is their trust."""
    given, estimated = ([data for data in sets if data.cameras == kind] for kind in ("given", "estimated"))
    geometry = fit(given, "geometry_confidence", True, lambda _: 1)
    rest = [data for data in sets if data.cameras != "given"]
    return {
        "appearance_confidence": fit(
            rest, "appearance_confidence", False, lambda _: DEFAULT_CONFIG.unconfirmed_confidence
        ),
        "geometry_confidence": geometry,
        "camera_confidence": fit(
            estimated, "camera_confidence", True, lambda data: probability(data, geometry), "camera "
        ),
    }


def main(shared: Path) -> None:
    sets = list(collect(shared))
    pprint(fitted := fit_all(sets), sort_dicts=False)
    header("Data", "Cameras", "ECE, default weights", "Refitted", "Refitted without this data")
    for family in dict.fromkeys(data.family for data in sets):
        without = fit_all([data for data in sets if data.family != family])
        for cameras in ("given", "estimated", "none"):
            if own := [data for data in sets if (data.family, data.cameras) == (family, cameras)]:
                right = np.concatenate([data.right for data in own])
                values = (
                    np.concatenate([stated(data, m) for data in own]) for m in (DEFAULTS, fitted, without)
                )
                row(family, cameras, *(100 * calibration_error(value, right) for value in values))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    main(parser.parse_args().shared)
