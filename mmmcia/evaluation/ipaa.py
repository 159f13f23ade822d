"""The metric of association."""

from collections.abc import Sequence
from typing import Any

from mmmcia.association.distances import distance_named
from mmmcia.association.protocol import score_association
from mmmcia.association.solved import solve_and_score
from mmmcia.association.solver import Solution, SolverWeights, fit_solver
from mmmcia.evaluation.base import ReportingMetric
from mmmcia.registry import METRICS
from mmmcia.structures import Scene


@METRICS.register_module()
class IPAAMetric(ReportingMetric):
    """AP, FPR-95 and IPAA-X under the published protocol, and the scene solver's scores as ``solver/…``.

    Args:
        esc: add the epipolar soft constraint to the published protocol.
        distance: ``euclidean`` or ``asnet``, for the published protocol.
        solve: also run the solver.
        uncalibrated: hide the scenes' calibration from the solver.
    """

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
        self.scenes: Sequence[Scene] = ()
        self.solutions: Sequence[Solution] = ()

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results += [(sample["scene"], sample["pred_feature"].cpu().numpy()) for sample in data_samples]

    def score(self, results: list[Any]) -> dict[str, Any]:
        self.scenes, embeddings = zip(*results, strict=True)
        difficulty = (self.dataset_meta or {}).get("difficulty")
        report = score_association(
            self.scenes, embeddings, esc=self.esc, distance=self.distance, difficulty=difficulty
        )
        if self.solve and self.fitting:
            self.fitted["solver"] = fit_solver(self.scenes, embeddings).to_dict()
        if self.solve and not self.brief:
            weights = SolverWeights.from_dict(self.fitted["solver"]) if "solver" in self.fitted else None
            self.solutions, report["solver"] = solve_and_score(
                self.scenes, embeddings, weights, self.uncalibrated
            )
        return report
