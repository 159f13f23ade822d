"""What a program calls: load a model, embed, associate, index, search, explain, convert, export."""

from mmmcia.apis.associate import Association, associate, associate_scenes, learn_rig
from mmmcia.apis.convert import convert_released
from mmmcia.apis.detector import Detector
from mmmcia.apis.explain import explain_pair
from mmmcia.apis.export import export_onnx
from mmmcia.apis.model import Model, load_model
from mmmcia.apis.search import Match, index, search

__all__ = [
    "Association",
    "Detector",
    "Match",
    "Model",
    "associate",
    "associate_scenes",
    "convert_released",
    "explain_pair",
    "export_onnx",
    "index",
    "learn_rig",
    "load_model",
    "search",
]
