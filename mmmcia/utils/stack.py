"""Work-arounds for OpenMMLab that must hold under any runner. The rest are in ``engine/runner.py``."""

import importlib
import inspect
import pkgutil
import warnings
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent.parent
_IN_PACKAGE = _PACKAGE / ".mim" / "configs"  # in a checkout it is a link, which Git on Windows leaves out
SHIPPED_CONFIGS = _IN_PACKAGE if _IN_PACKAGE.is_dir() else _PACKAGE.parent / "configs"


@cache
def import_mmpretrain() -> None:
    """Import mmpretrain's models without its multimodal ones, where those cannot be imported.

    They load whenever transformers and pycocotools are both installed, and die on transformers 5.
    """
    import numpy as np
    from mmpretrain.utils import dependency

    vars(np).setdefault("in1d", lambda *args: np.isin(*args).ravel())  # for RetrievalRecall on NumPy 2.4
    if dependency.satisfy_requirement("transformers>=4.56"):
        dependency.WITH_MULTIMODAL = False
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Fail to import ``MultiScaleDeformableAttention``")
        warnings.filterwarnings("ignore", category=FutureWarning)
        importlib.import_module("mmpretrain.models")
    # Users can act on neither: mmcv gives the first at any colour jitter, PyTorch 2.1 the second at loading.
    warnings.filterwarnings("ignore", "Only use 'alpha' for pillow backend")
    warnings.filterwarnings("ignore", "TypedStorage is deprecated")


@cache
def mend_mmengine() -> None:
    """Let ``_base_`` name ``<package>::<config>``, and give back a function that Python 3.14 removed.

    MMEngine's own look-up has a fixed list of packages, refuses a config outside a sub-folder, and
    needs ``pkg_resources``, which setuptools no longer has.
    """
    from mmengine.config import Config

    look_up = Config._get_cfg_path

    def find_base(base: str, filename: str) -> tuple[str, str | None]:
        for prefix in ("mmmcia::", f"{_PACKAGE}/.mim/configs/"):
            if base.startswith(prefix):
                return str(SHIPPED_CONFIGS / base.removeprefix(prefix)), None
        package, _, name = base.partition("::")
        if name and (spec := find_spec(package)) and spec.origin:
            return str(
                Path(spec.origin).parent / ".mim" / "configs" / f"{name.removesuffix('.py')}.py"
            ), package
        return look_up(base, filename)

    Config._get_cfg_path = staticmethod(find_base)
    vars(pkgutil).setdefault("find_loader", lambda name: getattr(find_spec(name), "loader", None))


def take_hooks(runner: Any = None, *more: str) -> None:
    """Give a runner the hooks that check our parts and feed our metrics, unless it has them.

    MMEngine hands a sampler or a metric no runner, and a stock config lists none of our hooks. So by
    default this finds the runner that is building the caller, if one is.
    """
    from mmengine.runner import Runner

    frame = inspect.currentframe()
    while runner is None and frame is not None:
        caller = frame.f_locals.get("self") if frame.f_code.co_name.startswith("build_") else None
        runner, frame = caller if isinstance(caller, Runner) else None, frame.f_back
    for name in ("CheckHook", "FeatureHook", *more) if runner is not None else ():
        if not any(type(hook).__name__ == name for hook in runner.hooks):
            runner.register_hook({"type": f"mmmcia.{name}"})
