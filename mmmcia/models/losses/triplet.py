"""The triplet loss of both papers."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from mmmcia.association.distances import distance_named
from mmmcia.models.losses.gather import mean_where, whole_batch
from mmmcia.models.precision import full_precision
from mmmcia.registry import MODELS
from mmmcia.utils.errors import InputError


@MODELS.register_module()
class TripletLoss(nn.Module):
    """mean max(d⁺ − d⁻ + margin, 0), or with ``soft_margin`` mean ln(1 + exp(d⁺ − d⁻)).

    Args:
        batch_hard: take each anchor's farthest positive and nearest negative, even where the sampler
            has drawn triplets. Without drawn triplets this is always done.
        distance: ``euclidean`` or ``asnet``.
    """

    skips_padding = True  # crops labelled −1

    def __init__(
        self,
        margin: float = 0.3,
        soft_margin: bool = False,
        batch_hard: bool = False,
        distance: str = "euclidean",
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.margin = margin
        self.soft_margin = soft_margin
        self.batch_hard = batch_hard
        self.distance = distance_named(distance)
        self.loss_weight = loss_weight

    def forward(
        self,
        embeddings: torch.Tensor,
        labels: torch.Tensor,
        triplets: torch.Tensor | None = None,
        regular: bool = False,
        **_: Any,
    ) -> torch.Tensor:
        """``triplets`` is (t, 3): anchor, positive and negative, as rows of all processes' batch."""
        if labels.ndim != 1:
            raise InputError("TripletLoss needs one identity a crop, not the blends of Mixup or CutMix")
        embeddings, labels = whole_batch(embeddings.float(), labels, regular=regular)
        with full_precision(embeddings.device):
            distances = self.distance(embeddings, embeddings)
        if triplets is None or self.batch_hard:
            gaps, counted = _hardest_gaps(distances, labels)
        else:
            anchor, positive, negative = triplets.unbind(1)
            gaps = distances[anchor, positive] - distances[anchor, negative]
            counted = torch.ones_like(gaps, dtype=torch.bool)
        losses = F.softplus(gaps) if self.soft_margin else F.relu(gaps + self.margin)
        return self.loss_weight * mean_where(losses, counted)


def _hardest_gaps(distances: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """d⁺ − d⁻ for each anchor, and whether it has both another crop of its own and one of another object."""
    same, real = labels[:, None] == labels, labels >= 0
    other = ~same & real
    farthest = distances.masked_fill(~same, -torch.inf).amax(1)
    nearest = distances.masked_fill(~other, torch.inf).amin(1)
    counted = real & (same.sum(1) > 1) & other.any(1)
    return torch.where(counted, farthest - nearest, 0), counted
