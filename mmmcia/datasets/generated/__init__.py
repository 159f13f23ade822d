"""Seeded 3D table scenes and single objects, rendered and written as data sets that the readers know."""

from mmmcia.datasets.generated.crops import generate_crops
from mmmcia.datasets.generated.scenes import generate_scenes

__all__ = ["generate_crops", "generate_scenes"]
