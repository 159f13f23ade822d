"""Fitting the solver's weights on labelled validation scenes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from mmmcia.association.solver.appearance import (
    affinities,
    fit_scale,
    label_affinities,
    same_object,
    unlabelled_scale,
)
from mmmcia.association.solver.boxes import Boxes, Sample
from mmmcia.association.solver.calibrated import CalibratedGeometry
from mmmcia.association.solver.confidence import (
    camera_cues,
    confidence_cues,
    grouped_rightly,
)
from mmmcia.association.solver.config import DEFAULT_CONFIG, SolverConfig
from mmmcia.association.solver.cues import Cues, appearance_cues, geometry_cues
from mmmcia.association.solver.estimated import EstimatedGeometry
from mmmcia.association.solver.evidence import evidence_over_appearance
from mmmcia.association.solver.geometry import Geometry, NoGeometry
from mmmcia.association.solver.grouping import FORBIDDEN, Grouping, exchange_losses, scored
from mmmcia.association.solver.objects import true_labels
from mmmcia.association.solver.problem import Problem
from mmmcia.association.solver.setup import Setup
from mmmcia.association.solver.solve import group
from mmmcia.association.solver.weights import SolverWeights
from mmmcia.structures import Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.settings import one_blas_thread


@one_blas_thread
def fit_solver(
    scenes: Sequence[Scene],
    embeddings: Sequence[np.ndarray] | None,
    geometry: Geometry | None = None,
    config: SolverConfig = DEFAULT_CONFIG,
) -> SolverWeights:
    """Fit the scale of distances, the cue weights with their no-match cuts, and the confidence.

    ``embeddings`` has a (boxes, D) array for each scene. Without ``geometry``, the result serves every
    source. Large sets are subsampled; unlabelled boxes are left out; with no labels, defaults come back.
    """
    if embeddings is not None and len(embeddings) != len(scenes):
        raise InputError(f"{len(scenes)} scenes, but embeddings for {len(embeddings)}")
    random = np.random.default_rng(0)
    samples = list(_subsample(scenes, embeddings, random, config))
    whole = [_labelled_boxes(sample, NoGeometry(), config) for sample in samples]
    matches = [same_object(*pair) for pair in whole]
    weights = SolverWeights(fit_scale([boxes for boxes, _ in whole], matches, config.scale_pairs))
    cases = []
    for index, sample in enumerate(samples):
        for turn, variant in enumerate((sample, _with_gaps(sample, random, config))):
            estimate = embeddings is not None and (not variant[0].calibrated or (index + turn) % 2)
            source = geometry or (EstimatedGeometry() if estimate else CalibratedGeometry())
            cases.append((*_labelled_boxes(variant, source, config), source))

    exchanges: dict[str, list[np.ndarray]] = {"appearance": [], "geometry": []}
    for boxes, truth, source in cases:
        for name, rows in _exchanges(boxes, truth, source, weights):
            exchanges[name].append(rows)
    for name, parts in exchanges.items():
        weights = _refitted(weights, name, parts, config.cue_pull)

    outcomes: dict[str, list[np.ndarray]] = {
        f"{kind}_confidence": [] for kind in ("appearance", "geometry", "camera")
    }
    for index, (boxes, truth, source) in enumerate(cases):
        for used in (source, NoGeometry()) if index % 3 == 0 else (source,):
            for name, rows in _outcomes(boxes, truth, used, weights):
                outcomes[name].append(rows)
    for name, parts in outcomes.items():
        weights = _refitted(weights, name, parts, config.confidence_pull)
    return weights


def design_matrix(cues: Cues, model: Mapping[str, float], shape: tuple[int, ...]) -> np.ndarray:
    """(*shape, cues) in the order of the ``model``'s names; zeros for a cue that is absent."""
    return np.stack([np.broadcast_to(cues.get(name, 0.0), shape) for name in model], axis=-1, dtype=float)


def logistic_regression(rows: np.ndarray, prior: np.ndarray, pull: float) -> np.ndarray:
    """The weights near ``prior`` that want every row's weighted sum positive; ``pull`` is the L2 penalty."""

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        sums, change = rows @ values, values - prior
        return -log_expit(sums).sum() + pull / 2 * change @ change, pull * change - expit(-sums) @ rows

    return minimize(loss, prior, jac=True, method="BFGS", options={"gtol": 1e-3}).x


def _subsample(
    scenes: Sequence[Scene],
    embeddings: Sequence[np.ndarray] | None,
    random: np.random.Generator,
    config: SolverConfig,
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
        if count >= config.validation[0] or total >= config.validation[1]:
            return


def _selected(sample: Sample, keep: np.ndarray) -> Sample:
    scene, vectors = sample
    views = tuple(view.select(part) for view, part in zip(scene.views, scene.split(keep), strict=True))
    return replace(scene, views=views), None if vectors is None else vectors[keep]


def _with_gaps(sample: Sample, random: np.random.Generator, config: SolverConfig) -> Sample:
    """Fewer views, missed boxes and single-view objects: labels alone seldom show where the cut belongs."""
    scene = sample[0]
    truth, views = scene.codes(), len(scene.views)
    chosen = random.permutation(views)[: random.integers(min(2, views), views + 1)]
    alone, only_view = (
        random.random(truth.max() + 1) < config.alone_share,
        random.choice(chosen, truth.max() + 1),
    )
    keep = np.isin(scene.view_of_box, chosen) & (random.random(len(truth)) > config.missed_share)
    return _selected(sample, keep & (~alone[truth] | (scene.view_of_box == only_view[truth])))


def _labelled_boxes(sample: Sample, geometry: Geometry, config: SolverConfig) -> tuple[Boxes, np.ndarray]:
    boxes = geometry.arrange([sample], config)
    return boxes, true_labels(boxes, [sample[0]])


def _exchanges(
    boxes: Boxes, truth: np.ndarray, geometry: Geometry, weights: SolverWeights
) -> Iterator[tuple[str, np.ndarray]]:
    """For each model, (m, cues): by how much the true grouping's cues exceed its near rivals'."""
    affinity = affinities(boxes, weights.distance_scale or unlabelled_scale(boxes)[0])
    if affinity is not None:
        plain = scored(Problem(boxes, affinity, Setup.blank(len(boxes.optics), boxes.config)), weights, truth)
        yield (
            "appearance",
            _exchange_cues(
                plain, appearance_cues(plain.candidates), weights.appearance, plain.scores > FORBIDDEN
            ),
        )
    problem = Problem(boxes, affinity, geometry.start(boxes, label_affinities(boxes, truth), weights)[0])
    for _ in range(2):
        problem = replace(problem, setup=geometry.refine(problem, truth))
    grouping = scored(problem, weights, truth)
    sound = (evidence_over_appearance(grouping) > 0).ravel()  # a wrong calibration teaches nothing
    if (usable := (grouping.log_ratios > FORBIDDEN) & sound[grouping.candidates.image]).any():
        cues = appearance_cues(grouping.candidates) | geometry_cues(problem, grouping.candidates)
        yield "geometry", _exchange_cues(grouping, cues, weights.geometry, usable)


def _outcomes(
    boxes: Boxes, truth: np.ndarray, geometry: Geometry, weights: SolverWeights
) -> Iterator[tuple[str, np.ndarray]]:
    """For each model of confidence, (m, cues) of one solve, negated where the outcome was wrong."""
    grouping, evidence = group(boxes, weights, geometry)
    right, problem = grouped_rightly(grouping.labels, truth), grouping.problem
    sound = np.ones(len(boxes.optics), bool)
    if isinstance(geometry, EstimatedGeometry):  # a camera is right if most of its boxes are
        sound = 2 * boxes.per_image(right)[:, 0] > boxes.counts[:, 0]
        rows = design_matrix(camera_cues(grouping, evidence), weights.camera_confidence, sound.shape)
        yield "camera_confidence", (rows * np.where(sound, 1, -1)[:, None])[problem.has_camera[:, 0]]
    cues = confidence_cues(grouping, evidence)
    for name, own in (
        ("geometry_confidence", problem.located & sound[boxes.view]),
        ("appearance_confidence", ~problem.located),
    ):
        yield (
            name,
            (design_matrix(cues, getattr(weights, name), truth.shape) * np.where(right, 1, -1)[:, None])[own],
        )


def _exchange_cues(
    grouping: Grouping, cues: Cues, model: Mapping[str, float], usable: np.ndarray
) -> np.ndarray:
    """(m, cues) what the grouping loses by each box's standing alone, and by its nearest exchanges."""
    values = np.moveaxis(design_matrix(cues, model, usable.shape), -1, 0)
    own, lost, regained = map(
        np.array, zip(*(exchange_losses(grouping.candidates, cue) for cue in values), strict=True)
    )
    joined, pair_boxes = np.zeros(usable.shape, bool), grouping.candidates.pair_boxes
    joined[grouping.candidates.joined] = True
    rival = usable & ~joined
    losses, boxes = (lost - regained)[:, rival].T, pair_boxes[rival]
    order = np.lexsort([losses @ list(model.values()), boxes])
    ranks = np.arange(len(order)) - boxes[order].searchsorted(boxes[order])
    nearest = order[ranks < grouping.problem.boxes.config.rivals]
    return np.vstack([own.T[pair_boxes[usable & joined]], losses[nearest]])


def _refitted(weights: SolverWeights, name: str, parts: list[np.ndarray], pull: float) -> SolverWeights:
    """The weights with the model ``name`` fitted to the rows in ``parts``."""
    model = getattr(weights, name)
    rows = np.concatenate([np.empty((0, len(model))), *parts])
    values = logistic_regression(rows, np.array(list(model.values())), pull)
    change: dict[str, Any] = {name: dict(zip(model, values.tolist(), strict=True))}
    return replace(weights, **change)
