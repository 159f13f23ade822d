"""The metric of association."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmmcia.association.distances import distance_named
from mmmcia.association.protocol import score_association
from mmmcia.association.solved import solve_and_score
from mmmcia.association.solver import Solution, SolverWeights, fit_solver
from mmmcia.evaluation.base import ReportingMetric, embeddings_of
from mmmcia.registry import METRICS
from mmmcia.structures import Scene, View, natural_key
from mmmcia.structures.sample import as_text, one_box, required
from mmmcia.utils.errors import InputError


class _Box(NamedTuple):
    """An ordinary sample."""

    scene: str
    camera: str
    corners: np.ndarray
    identity: str
    size: tuple[int, int]
    image: str | None
    number: int | None  # from `SceneDataset`: its place in the scene, whose first box brings all of it
    whole_scene: Scene | None

    @classmethod
    def of(cls, sample: Any) -> "_Box":
        scene, camera, box, identity, shape = (
            required(sample, name, "IPAAMetric")
            for name in ("scene", "camera", "box", "identity", "ori_shape")
        )
        extra = map(sample.get, ("img_path", "box_number", "whole_scene"))
        return cls(
            as_text(scene), as_text(camera), one_box(box), as_text(identity), (shape[1], shape[0]), *extra
        )


@METRICS.register_module()
class IPAAMetric(ReportingMetric):
    """AP, FPR-95 and IPAA-X under the published protocol, and the scene solver's scores as ``solver/…``.

    An ordinary sample is one box, with its ``scene``, ``camera``, ``bbox``, ``ori_shape`` and ``gt_label``.

    Args:
        esc: add the epipolar soft constraint to the published protocol.
        distance: ``euclidean`` or ``asnet``, for the published protocol.
        solve: also run the solver, and fit its weights.
        uncalibrated: hide the scenes' calibration from the solver.
    """

    headline = "AP"

    def __init__(
        self,
        esc: bool = False,
        distance: str = "euclidean",
        solve: bool = True,
        uncalibrated: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.esc = esc
        self.distance = distance_named(distance)
        self.solve = solve
        self.uncalibrated = uncalibrated
        self.weights: SolverWeights | None = None
        self.scenes: Sequence[Scene] = ()
        self.embeddings: Sequence[np.ndarray] = ()
        self.solutions: Sequence[Solution] = ()

    def check(self, sample: Any, info: Mapping[str, Any]) -> None:
        if "crops" in sample or ("is_query" in sample and "scene" not in sample):
            raise InputError("IPAAMetric scores scenes; for crops, use mmmcia.CGMMetric")
        if not isinstance(sample.get("scene"), Scene):
            _Box.of(sample)

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            what = sample["scene"] if isinstance(sample.get("scene"), Scene) else _Box.of(sample)
            self.results.append((what, embeddings_of(sample)))

    def score(self, results: list[Any]) -> dict[str, Any]:
        if not isinstance(results[0][0], Scene):
            by_scene = defaultdict(list)
            for box, embedding in results:
                by_scene[box[0]].append((_Box(*box), embedding))
            results = list(map(_scene_of, by_scene.values()))
        self.scenes, self.embeddings = zip(*results, strict=True)
        difficulty = (self.dataset_meta or {}).get("difficulty")
        report = score_association(
            self.scenes, self.embeddings, esc=self.esc, distance=self.distance, difficulty=difficulty
        )
        if self.solve:
            self.solutions, report["solver"] = solve_and_score(
                self.scenes, self.embeddings, self.weights, self.uncalibrated
            )
        return report

    def fit(self) -> dict[str, Any]:
        return {"solver": fit_solver(self.scenes, self.embeddings).to_dict()} if self.solve else {}

    def use(self, fitted: Mapping[str, Any]) -> None:
        self.weights = SolverWeights.from_dict(fitted["solver"]) if "solver" in fitted else None


def _scene_of(results: list[tuple[_Box, np.ndarray]]) -> tuple[Scene, np.ndarray]:
    """One scene's boxes and their embeddings, from samples in any order."""
    results.sort(key=lambda result: (result[0].number or 0, natural_key(result[0].camera)))
    boxes, embeddings = [box for box, _ in results], np.concatenate([row for _, row in results])
    if boxes[0].whole_scene is not None:
        return boxes[0].whole_scene, embeddings
    views = []
    for camera in dict.fromkeys(box.camera for box in boxes):
        own = [box for box in boxes if box.camera == camera]
        corners, identities = np.array([box.corners for box in own]), np.array([box.identity for box in own])
        image = Path(own[0].image) if own[0].image else None
        views.append(View(camera, corners, image, own[0].size, identities=identities))
    return Scene(boxes[0].scene, tuple(views)).check("the data set"), embeddings
