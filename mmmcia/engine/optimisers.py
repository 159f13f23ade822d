"""Rates for fine-tuning a pretrained backbone under a new head."""

from collections import defaultdict
from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor

from mmmcia.registry import OPTIM_WRAPPER_CONSTRUCTORS
from mmmcia.utils.errors import InputError


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class LayerDecayConstructor(DefaultOptimWrapperConstructor):
    """Each layer learns at ``layer_decay_rate`` times the rate of the one above it.

    The neck and head learn at ``head_lr_mult`` times the optimiser's rate. Biases, norms and tokens do not
    decay. MMPretrain's constructor gives each parameter a group, and so a fused kernel, of its own.
    """

    def add_params(self, params: list[dict[str, Any]], module: Any, *args: Any, **kwargs: Any) -> None:
        settings = {"layer_decay_rate": 1.0, "head_lr_mult": 1.0}
        if unread := set(self.paramwise_cfg) - set(settings):
            raise InputError(
                f"LayerDecayConstructor cannot honour {min(unread)}; it takes {', '.join(settings)}"
            )
        decay, head = (settings | dict(self.paramwise_cfg)).values()
        groups = defaultdict(list)
        for name, parameter in module.named_parameters():
            scale = head
            if name.startswith("backbone."):
                layer, layers = module.get_layer_depth(name) if decay != 1 else (0, 1)
                scale = decay ** (layers - 1 - layer)
            decays = parameter.ndim > 1 and not name.endswith(("token", "pos_embed"))
            if parameter.requires_grad:
                groups[scale, decays].append(parameter)
        for (scale, decays), members in sorted(groups.items(), reverse=True, key=lambda group: group[0]):
            params.append(
                {"params": members, "lr": self.base_lr * scale} | ({} if decays else {"weight_decay": 0})
            )
