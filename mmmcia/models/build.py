"""Building a part that may come from another OpenMMLab library."""

from typing import Any

from mmmcia.registry import MODELS


def build_part(config: dict[str, Any], **defaults: Any) -> Any:
    """Build in the scope of the type's prefix, which otherwise does not reach a part's own layers."""
    scope, dot, _ = str(config["type"]).partition(".")
    scoped = {"_scope_": scope} if dot and isinstance(config["type"], str) else {}
    return MODELS.build({**defaults, **config, **scoped})
