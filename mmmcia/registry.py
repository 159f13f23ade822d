"""Scope ``mmmcia`` in MMEngine's registries, and ``mmmcia::`` in a config's ``_base_``."""

from mmengine import registry as root
from mmengine.registry import Registry

from mmmcia.utils.stack import resolve_shipped_bases


def _child(parent: Registry, *locations: str) -> Registry:
    return Registry(parent.name, parent=parent, scope="mmmcia", locations=list(locations))


MODELS = _child(root.MODELS, "mmmcia.models")
DATASETS = _child(root.DATASETS, "mmmcia.datasets.scenes", "mmmcia.datasets.crops")
DATA_SAMPLERS = _child(root.DATA_SAMPLERS, "mmmcia.datasets.samplers")
TRANSFORMS = _child(root.TRANSFORMS, "mmmcia.datasets.transforms")
METRICS = _child(root.METRICS, "mmmcia.evaluation")
RUNNERS = _child(root.RUNNERS, "mmmcia.engine.runner")
LOOPS = _child(root.LOOPS, "mmmcia.engine.loop")
HOOKS = _child(root.HOOKS, "mmmcia.engine.hooks")
PARAM_SCHEDULERS = _child(root.PARAM_SCHEDULERS, "mmmcia.engine.schedulers")

# We add nothing to these, but MMEngine warns at each build when the default scope lacks one.
for _parent in (
    root.EVALUATOR,
    root.FUNCTIONS,
    root.LOG_PROCESSORS,
    root.MODEL_WRAPPERS,
    root.OPTIM_WRAPPER_CONSTRUCTORS,
    root.OPTIM_WRAPPERS,
    root.OPTIMIZERS,
    root.VISBACKENDS,
    root.VISUALIZERS,
    root.WEIGHT_INITIALIZERS,
):
    _child(_parent)

resolve_shipped_bases()
