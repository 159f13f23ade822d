"""A loss over all cross-view pairs of a batch."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from mmmcia.models.losses.gather import mean_where, whole_batch
from mmmcia.registry import MODELS


@MODELS.register_module()
class ContrastiveLoss(nn.Module):
    """Mean over true pairs (a, p) of ln(1 + Σₙ exp((s(a, n) − s(a, p)) / temperature)).

    s is the cosine, and n runs over the other objects' crops in views other than a's. Without
    ``views``, every crop counts as a view of its own.
    """

    skips_padding = True  # crops labelled −1

    def __init__(self, temperature: float = 0.1, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.temperature = temperature
        self.loss_weight = loss_weight

    def forward(
        self,
        embeddings: torch.Tensor,
        labels: torch.Tensor,
        views: torch.Tensor | None = None,
        apart: torch.Tensor | None = None,
        regular: bool = False,
        **_: Any,
    ) -> torch.Tensor:
        """``views`` numbers the view of each crop in all processes' batch.

        ``apart``, (n, n), leaves as negatives only the pairs that are known to be different objects.
        """
        units, labels = whole_batch(F.normalize(embeddings.float()), labels, regular=regular)
        views = torch.arange(len(units), device=units.device) if views is None else views
        real, same = labels >= 0, labels[:, None] == labels
        across = (views[:, None] != views) & real[:, None] & real
        logits = units @ units.T / self.temperature
        negative = across & ~same if apart is None else across & ~same & apart
        rivals = logits.masked_fill(~negative, -1e4).logsumexp(1, keepdim=True)
        return self.loss_weight * mean_where(F.softplus(rivals - logits), same & across)
