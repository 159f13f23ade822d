"""What both metrics share."""

from abc import abstractmethod
from typing import Any

from mmengine.evaluator import BaseMetric


class ReportingMetric(BaseMetric):
    """Logs the headline figures and keeps the whole report.

    Attributes:
        report: the last evaluation's scores with their breakdowns, on the main process.
        fitted: settings learned on validation data. The runner shares them with the checkpoint.
        fitting: set by the runner for the validation that ends training, which fills ``fitted``.
        brief: set by the runner for earlier validations, which leave out what is slow.
    """

    default_prefix = ""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.report: dict[str, Any] = {}
        self.fitted: dict[str, Any] = {}
        self.fitting = False
        self.brief = False

    @abstractmethod
    def score(self, results: list[Any]) -> dict[str, Any]:
        """The report, from one result for each item of the data set."""

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        self.report = self.score(results)
        solver = {f"solver/{name}": value for name, value in self.report.get("solver", {}).items()}
        return {name: value for name, value in (self.report | solver).items() if isinstance(value, float)}
