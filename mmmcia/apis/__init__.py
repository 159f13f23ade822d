"""What a program calls: load a model, embed, associate, track, index, search, explain, convert, export.

A name's module is imported on first use, so that work on boxes alone loads no PyTorch.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmmcia.apis.adapt import adapt  # noqa: F401
    from mmmcia.apis.associate import Association, associate, associate_scenes, learn_rig  # noqa: F401
    from mmmcia.apis.convert import convert_released  # noqa: F401
    from mmmcia.apis.detector import Detector  # noqa: F401
    from mmmcia.apis.explain import explain_pair  # noqa: F401
    from mmmcia.apis.export import export_onnx  # noqa: F401
    from mmmcia.apis.model import Model, load_model  # noqa: F401
    from mmmcia.apis.score_tracking import score_tracking  # noqa: F401
    from mmmcia.apis.search import Match, index, search  # noqa: F401
    from mmmcia.apis.track import track, tracked_views  # noqa: F401
    from mmmcia.apis.tracker import TrackedMoment, Tracker  # noqa: F401

_EXPORTS = {
    "adapt": ("adapt",),
    "associate": ("Association", "associate", "associate_scenes", "learn_rig"),
    "convert": ("convert_released",),
    "detector": ("Detector",),
    "explain": ("explain_pair",),
    "export": ("export_onnx",),
    "model": ("Model", "load_model"),
    "score_tracking": ("score_tracking",),
    "search": ("Match", "index", "search"),
    "track": ("track", "tracked_views"),
    "tracker": ("TrackedMoment", "Tracker"),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)


class _LazyPackage(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing `mmmcia.apis.search` binds that module here, where it would hide the function `search`.
        if not (name in _MODULE_OF and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _LazyPackage
