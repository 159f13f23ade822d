"""Centre loss (Wen et al., 2016)."""

from typing import Any

import torch
from torch import nn

from mmmcia.registry import MODELS


@MODELS.register_module()
class CenterLoss(nn.Module):
    """mean ‖E − c‖², with one learned centre c an identity. The runner fills ``num_classes`` if None."""

    def __init__(self, in_channels: int, num_classes: int | None = None, loss_weight: float = 5e-4) -> None:
        super().__init__()
        self.centres = nn.Parameter(torch.randn(num_classes or 0, in_channels))
        self.loss_weight = loss_weight

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor, **_: Any) -> torch.Tensor:
        offsets = embeddings.float() - self.centres.index_select(0, labels)
        return self.loss_weight * offsets.square().sum(1).mean()
