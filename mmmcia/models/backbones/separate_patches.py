"""ASNet's separate patch generation (SPG): one network for the object, another for what surrounds it."""

from typing import Any

import torch
from mmengine.model import BaseModule

from mmmcia.models.build import build_part
from mmmcia.models.heads.embedding import pooled
from mmmcia.registry import MODELS


@MODELS.register_module()
class SeparatePatches(BaseModule):
    """Two copies of ``branch``, for a patch cut with a zoom-out of 2.

    One sees the central half-size square, the other the whole patch with that square zeroed. The
    feature is the first one's followed by the second's, as the ``asnet`` distance expects.
    """

    def __init__(self, branch: dict[str, Any]) -> None:
        super().__init__()
        self.centre = build_part(branch)
        self.surroundings = build_part(branch)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor]:
        rows, columns = (slice(side // 4, side - side // 4) for side in map(int, x.shape[2:]))
        outside = x.new_ones(x.shape[2:])
        outside[rows, columns] = 0
        features = self.centre(x[:, :, rows, columns]), self.surroundings(x * outside)
        return (torch.cat([pooled(feature) for feature in features], 1),)
