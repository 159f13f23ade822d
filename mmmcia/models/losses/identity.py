"""Losses on a classifier's output, with one class an identity."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from mmmcia.registry import MODELS


@MODELS.register_module()
class IDLoss(nn.Module):
    """Cross-entropy against 1 − smoothing on the true class and smoothing / (K − 1) on each other."""

    def __init__(self, smoothing: float = 0.1, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.loss_weight = loss_weight

    def forward(self, logits: torch.Tensor, labels: torch.Tensor, **_: Any) -> torch.Tensor:
        classes = logits.shape[1]
        spread = self.smoothing * classes / max(classes - 1, 1)  # PyTorch spreads over all K classes
        return self.loss_weight * F.cross_entropy(logits.float(), labels, label_smoothing=spread)


@MODELS.register_module()
class CircleLoss(nn.Module):
    """Circle loss on classes (Sun et al., 2020): cross-entropy of re-weighted cosines s.

    The true class has the logit γ·[1 + m − s]₊·(s − 1 + m), and each other γ·[s + m]₊·(s − m).
    """

    takes_cosines = True

    def __init__(self, scale: float = 64, margin: float = 0.35, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.scale = scale
        self.margin = margin
        self.loss_weight = loss_weight

    def forward(self, cosines: torch.Tensor, labels: torch.Tensor, **_: Any) -> torch.Tensor:
        s, m = cosines.float(), self.margin
        own, other = F.relu(1 + m - s).detach() * (s - 1 + m), F.relu(s + m).detach() * (s - m)
        logits = torch.where(labels[:, None] == torch.arange(s.shape[1], device=s.device), own, other)
        return self.loss_weight * F.cross_entropy(self.scale * logits, labels)
