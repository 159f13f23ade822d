"""Cameras, views, scenes and crops. ``structures.sample``, which needs PyTorch, is imported by name."""

from mmmcia.structures.camera import Camera
from mmmcia.structures.crops import Crops
from mmmcia.structures.scene import Scene, View, box_centres, natural_key

__all__ = ["Camera", "Crops", "Scene", "View", "box_centres", "natural_key"]
