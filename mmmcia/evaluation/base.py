"""What the metrics of association and re-identification share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric

from mmmcia.utils.errors import InputError
from mmmcia.utils.stack import take_hooks


class ReportingMetric(BaseMetric):
    """Logs the headline figures and keeps the whole report.

    Attributes:
        report: the last evaluation's scores with their breakdowns, on the main process.
    """

    default_prefix = ""
    headline: str  # it is logged first, so ``save_best="auto"`` follows it

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.report: dict[str, Any] = {}
        take_hooks()

    @abstractmethod
    def check(self, sample: Any, info: Mapping[str, Any]) -> None:
        """Raise if samples like this cannot be scored. ``info`` is what its pipeline started from."""

    @abstractmethod
    def score(self, results: list[Any]) -> dict[str, Any]:
        """The report, from one result for each item of the data set."""

    @abstractmethod
    def fit(self) -> dict[str, Any]:
        """The settings that the embeddings of the last evaluation call for, as a checkpoint holds them."""

    def use(self, fitted: Mapping[str, Any]) -> None:
        """Score with the settings of `fit` from now on, if they affect the scores."""

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        self.report = self.score(results)
        solver = {f"solver/{name}": value for name, value in self.report.get("solver", {}).items()}
        figures = {self.headline: self.report[self.headline]} | self.report | solver
        return {name: value for name, value in figures.items() if isinstance(value, float)}


def embeddings_of(sample: Mapping[str, Any]) -> np.ndarray:
    """(crops, D) float32."""
    if "pred_feature" not in sample:
        raise InputError("the model gives no pred_feature: use one of our heads, or add mmmcia.FeatureHook")
    return np.atleast_2d(sample["pred_feature"].float().cpu().numpy())


def reporting(evaluator: Any) -> list[ReportingMetric]:
    """Those of an evaluator's metrics that are ours."""
    return [metric for metric in evaluator.metrics if isinstance(metric, ReportingMetric)]
