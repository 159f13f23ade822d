"""Scope ``mmmcia`` in MMEngine's registries, and ``mmmcia::`` in a config's ``_base_``."""

from collections.abc import Mapping
from typing import Any

from mmengine import registry as root
from mmengine.registry import Registry

from mmmcia.utils.errors import InputError
from mmmcia.utils.stack import import_mmpretrain, mend_mmengine


class _Child(Registry):
    """A name without a scope is ours, else MMEngine's or MMCV's, else MMPretrain's."""

    def get(self, key: str) -> Any:
        if (found := super().get(key)) is None and "." not in key:
            import_mmpretrain()
            return super().get(f"mmpretrain.{key}")
        return found


def _child(parent: Registry, *locations: str) -> Registry:
    return _Child(parent.name, parent=parent, scope="mmmcia", locations=list(locations))


MODELS = _child(root.MODELS, "mmmcia.models")
DATASETS = _child(
    root.DATASETS, *(f"mmmcia.datasets.{name}" for name in ("scenes", "crops", "unlabelled", "concat"))
)
DATA_SAMPLERS = _child(root.DATA_SAMPLERS, "mmmcia.datasets.samplers")
TRANSFORMS = _child(root.TRANSFORMS, "mmmcia.datasets.transforms", "mmmcia.datasets.augmentation")
METRICS = _child(root.METRICS, "mmmcia.evaluation")
RUNNERS = _child(root.RUNNERS, "mmmcia.engine.runner")
LOOPS = _child(root.LOOPS, "mmmcia.engine.loop")
HOOKS = _child(root.HOOKS, "mmmcia.engine.hooks")
OPTIM_WRAPPER_CONSTRUCTORS = _child(root.OPTIM_WRAPPER_CONSTRUCTORS, "mmmcia.engine.optimisers")
PARAM_SCHEDULERS = _child(root.PARAM_SCHEDULERS, "mmmcia.engine.schedulers")

# We add nothing to these, but MMEngine warns at each build when the default scope lacks one.
for _parent in (
    root.EVALUATOR,
    root.FUNCTIONS,
    root.LOG_PROCESSORS,
    root.MODEL_WRAPPERS,
    root.OPTIM_WRAPPERS,
    root.OPTIMIZERS,
    root.VISBACKENDS,
    root.VISUALIZERS,
    root.WEIGHT_INITIALIZERS,
):
    _child(_parent)

mend_mmengine()


def class_of(config: Mapping[str, Any], registry: Registry) -> Any:
    """What a config's ``type`` names, in the config's own scope, the current one or ours."""
    kind = config.get("type")
    if not isinstance(kind, str):
        if kind is None:
            raise InputError(f"a {registry.name} needs a type, and {dict(config)} has none")
        return kind
    with registry.switch_scope_and_registry(config.get("_scope_")) as current:
        found = current.get(kind) or registry.get(kind)
    if found is None:
        raise InputError(f"no {registry.name} is registered as {kind!r}; for one of your own, see --import")
    return found
