"""Samplers that draw whole training steps."""

from mmmcia.datasets.samplers.identities import IdentitySampler
from mmmcia.datasets.samplers.pseudo_labels import PseudoLabelSampler
from mmmcia.datasets.samplers.scenes import SceneSampler
from mmmcia.datasets.samplers.view_pairs import ViewPairSampler

__all__ = ["IdentitySampler", "PseudoLabelSampler", "SceneSampler", "ViewPairSampler"]
