"""MMEngine metrics: thin shells round the scores of ``association`` and ``retrieval``."""

from mmmcia.evaluation.cgm import CGMMetric
from mmmcia.evaluation.ipaa import IPAAMetric

__all__ = ["CGMMetric", "IPAAMetric"]
