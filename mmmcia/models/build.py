"""Building a part that may come from another OpenMMLab library."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.model import Sequential

from mmmcia.models.backbones.timm_model import TimmBackbone, is_timm
from mmmcia.registry import MODELS, class_of


def build_part(config: Mapping[str, Any] | Sequence[Mapping[str, Any]], **defaults: Any) -> Any:
    """Build in the scope of the type's prefix, which otherwise does not reach a part's own layers.

    A list of configs gives their parts in a row.
    """
    if not isinstance(config, Mapping):
        return Sequential(*map(build_part, config))
    found = TimmBackbone if is_timm(config) else class_of(config, MODELS)
    package = found.__module__.partition(".")[0]
    scope = {"_scope_": package} if package in ("mmmcia", "mmpretrain") else {}
    return MODELS.build({**defaults, **config, **scope, "type": found})
