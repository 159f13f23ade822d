"""Fitting the solver's weights on labelled validation scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from mmmcia.association.solver.appearance import affinities, fit_scale, label_affinities, same_object
from mmmcia.association.solver.boxes import Boxes, Sample, arrange
from mmmcia.association.solver.calibrated import CalibratedGeometry
from mmmcia.association.solver.confidence import confidence_cues, grouped_rightly
from mmmcia.association.solver.cues import appearance_cues
from mmmcia.association.solver.estimated import EstimatedGeometry
from mmmcia.association.solver.geometry import Geometry, NoGeometry
from mmmcia.association.solver.grouping import Grouping, exchange_losses
from mmmcia.association.solver.solve import group
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError

_MOST_SCENES, _MOST_BOXES = 60, 9000
_FEWEST_PAIRS = 30  # with fewer, each scene's own distances give a better scale
_RIVALS = 6  # exchanges kept for each box: the others are too clearly wrong to teach anything
_CUE_PULL, _CONFIDENCE_PULL = 10.0, 1.0  # towards the defaults, which a tiny set therefore keeps
_MISSED, _ALONE = 0.05, 0.1  # shares of boxes and of objects that a thinned scene loses or sees once


def fit_solver(
    scenes: Sequence[Scene], embeddings: Sequence[np.ndarray] | None, geometry: Geometry | None = None
) -> SolverWeights:
    """Fit the scale of distances, the cue weights with their no-match cuts, and the confidence.

    ``embeddings`` has a (boxes, D) array for each scene. Without ``geometry``, the result serves every
    source. Large sets are subsampled; unlabelled boxes are left out; with no labels, defaults come back.
    """
    if embeddings is not None and len(embeddings) != len(scenes):
        raise InputError(f"{len(scenes)} scenes, but embeddings for {len(embeddings)}")
    random = np.random.default_rng(0)
    samples = list(_subsample(scenes, embeddings, random))
    whole = [_labelled_boxes(sample, NoGeometry()) for sample in samples]
    scale = fit_scale(
        [boxes for boxes, _ in whole], [same_object(truth) for _, truth in whole], _FEWEST_PAIRS
    )
    weights = SolverWeights(scale)
    cases = []
    for index, sample in enumerate(samples):
        for turn, variant in enumerate((sample, _thinned(sample, random))):
            estimate = embeddings is not None and (not variant[0].calibrated or (index + turn) % 2)
            source = geometry or (EstimatedGeometry() if estimate else CalibratedGeometry())
            cases.append((*_labelled_boxes(variant, source), source))

    exchanges: dict[str, list[np.ndarray]] = {"appearance": [], "geometry": []}
    for boxes, truth, source in cases:
        for name, rows in _exchanges(boxes, truth, source, weights):
            exchanges[name].append(rows)
    for name, parts in exchanges.items():
        weights = _refitted(weights, name, parts, _CUE_PULL)

    outcomes: dict[str, list[np.ndarray]] = {"appearance_confidence": [], "geometry_confidence": []}
    for index, (boxes, truth, source) in enumerate(cases):
        for used in (source, NoGeometry()) if index % 3 == 0 else (source,):
            grouping, _ = group(boxes, weights, used)
            signed = (
                confidence_cues(grouping)
                * np.where(grouped_rightly(grouping.objects(), truth), 1, -1)[:, None]
            )
            trusted = grouping.trusted[boxes.view]
            outcomes["geometry_confidence"].append(signed[trusted])
            outcomes["appearance_confidence"].append(signed[~trusted])
    for name, parts in outcomes.items():
        weights = _refitted(weights, name, parts, _CONFIDENCE_PULL)
    return weights


def _subsample(
    scenes: Sequence[Scene], embeddings: Sequence[np.ndarray] | None, random: np.random.Generator
) -> Iterator[Sample]:
    """The labelled boxes of randomly chosen scenes, up to the limits."""
    count = total = 0
    for index in random.permutation(len(scenes)):
        scene, vectors = scenes[index], None if embeddings is None else embeddings[index]
        if not scene.labelled:
            continue
        if vectors is not None and len(vectors) != len(scene):
            raise InputError(f"scene {scene.name}: {len(scene)} boxes, but {len(vectors)} embeddings")
        named = [np.zeros(len(v), bool) if v.identities is None else v.identities != "" for v in scene.views]
        yield _selected((scene, vectors), np.concatenate(named))
        count, total = count + 1, total + len(scene)
        if count >= _MOST_SCENES or total >= _MOST_BOXES:
            return


def _selected(sample: Sample, keep: np.ndarray) -> Sample:
    scene, vectors = sample
    views = tuple(view.select(part) for view, part in zip(scene.views, scene.split(keep), strict=True))
    return replace(scene, views=views), None if vectors is None else vectors[keep]


def _thinned(sample: Sample, random: np.random.Generator) -> Sample:
    """Fewer views, missed boxes and single-view objects: labels alone seldom show where the cut belongs."""
    scene = sample[0]
    truth, views = scene.codes(), len(scene.views)
    chosen = random.permutation(views)[: random.integers(min(2, views), views + 1)]
    alone, only_view = random.random(truth.max() + 1) < _ALONE, random.choice(chosen, truth.max() + 1)
    keep = np.isin(scene.view_of_box, chosen) & (random.random(len(truth)) > _MISSED)
    return _selected(sample, keep & (~alone[truth] | (scene.view_of_box == only_view[truth])))


def _labelled_boxes(sample: Sample, geometry: Geometry) -> tuple[Boxes, np.ndarray]:
    boxes = arrange(*sample, geometry.undistorts)
    return boxes, sample[0].codes()[boxes.source]


def _exchanges(
    boxes: Boxes, truth: np.ndarray, geometry: Geometry, weights: SolverWeights
) -> Iterator[tuple[str, np.ndarray]]:
    """For each view and model, (m, cues): by how much the true assignment's cues exceed its near rivals'."""
    grouping = Grouping(boxes, label_affinities(truth), weights)
    layout = geometry.start(grouping)
    grouping.labels, grouping.trusted = truth, layout.known & (boxes.counts > 0)
    grouping.affinity = affinities(boxes, weights.distance_scale)
    for _ in range(2):
        layout = geometry.refine(grouping, layout)
    grouping.adopt(layout)
    grouping.judge(layout)
    for view, span in enumerate(boxes.spans):
        candidates = grouping.candidates(view)
        cues = appearance_cues(candidates)
        same = candidates.labels[:, None] == truth[span]
        models = [] if boxes.distances is None else [("appearance", cues, same)]
        if layout.known[view] and grouping.support[view] > 0:  # a wrong calibration teaches nothing
            located = candidates.located > 0
            joint = np.concatenate([cues, grouping.geometry_cues(view, layout, candidates)])
            models.append(("geometry", joint[:, located], same[located]))
        for name, values, pairs in models:
            losses = exchange_losses(values, *pairs.nonzero())  # (cues, n, K + 1)
            totals = np.tensordot(list(getattr(weights, name).values()), losses, 1)
            nearest = np.argsort(totals, axis=1)[:, : _RIVALS + 1]
            yield name, np.take_along_axis(losses, nearest[None], 2).reshape(len(losses), -1).T


def _refitted(weights: SolverWeights, name: str, parts: list[np.ndarray], pull: float) -> SolverWeights:
    """Logistic regression that wants every row's weighted sum positive, by damped Newton steps."""
    model = getattr(weights, name)
    prior = np.array(list(model.values()))
    rows = np.concatenate([np.empty((0, len(prior))), *parts])

    def loss(values: np.ndarray) -> float:
        return np.logaddexp(0, -rows @ values).sum() + pull / 2 * ((values - prior) ** 2).sum()

    values = prior
    for _ in range(30):
        wrong = expit(-rows @ values)
        curvature = (rows.T * (wrong * (1 - wrong))) @ rows + pull * np.eye(len(prior))
        step = np.linalg.solve(curvature, wrong @ rows - pull * (values - prior))
        present = loss(values)
        while np.abs(step).max() > 1e-4 and loss(values + step) > present:
            step /= 2
        values = values + step
        if np.abs(step).max() <= 1e-4:
            break
    change: dict[str, Any] = {name: dict(zip(model, values.tolist(), strict=True))}
    return replace(weights, **change)
