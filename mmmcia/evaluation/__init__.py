"""MMEngine metrics: thin shells round the scores of ``association``, ``retrieval`` and ``tracking``."""

from mmmcia.evaluation.cgm import CGMMetric
from mmmcia.evaluation.ipaa import IPAAMetric
from mmmcia.evaluation.pseudo_labels import PseudoLabelMetric
from mmmcia.evaluation.tracking import TrackingMetric

__all__ = ["CGMMetric", "IPAAMetric", "PseudoLabelMetric", "TrackingMetric"]
