"""Samplers that draw whole training steps."""

from mmmcia.datasets.samplers.identities import IdentitySampler
from mmmcia.datasets.samplers.scenes import SceneSampler
from mmmcia.datasets.samplers.view_pairs import ViewPairSampler

__all__ = ["IdentitySampler", "SceneSampler", "ViewPairSampler"]
