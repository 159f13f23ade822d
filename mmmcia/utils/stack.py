"""Work-arounds that must run at import. Those for training are in ``engine/runner.py``."""

import importlib
import warnings
from functools import cache
from pathlib import Path

SHIPPED_CONFIGS = Path(__file__).parent.parent / ".mim" / "configs"


def import_mmpretrain() -> None:
    """Import mmpretrain's models without its multimodal ones, where those cannot be imported.

    They load whenever transformers and pycocotools are both installed, and die on transformers 5.
    """
    from mmpretrain.utils import dependency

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
def resolve_shipped_bases() -> None:
    """Let ``_base_`` name ``mmmcia::<config>``.

    MMEngine's own look-up has a fixed list of packages, refuses a config outside a sub-folder, and
    needs ``pkg_resources``, which setuptools no longer has.
    """
    from mmengine.config import Config

    look_up = Config._get_cfg_path

    def with_ours(cfg_path: str, filename: str) -> tuple[str, str | None]:
        if cfg_path.startswith("mmmcia::"):
            return str(SHIPPED_CONFIGS / cfg_path.removeprefix("mmmcia::")), None
        return look_up(cfg_path, filename)

    Config._get_cfg_path = staticmethod(with_ours)
