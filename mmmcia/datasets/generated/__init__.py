"""Seeded 3D table scenes, rendered and written as data sets that the readers know."""

from mmmcia.datasets.generated.scenes import generate_scenes

__all__ = ["generate_scenes"]
