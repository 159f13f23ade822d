"""The head that every encoder ends in."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from mmmcia.models.build import build_part
from mmmcia.models.graph import head_norm
from mmmcia.models.precision import full_precision
from mmmcia.registry import MODELS
from mmmcia.structures.sample import CropSample
from mmmcia.utils.errors import InputError


def pooled(features: Any) -> torch.Tensor:
    """(n, C) from a backbone's or neck's last output, averaging it if it is a map."""
    last = features if isinstance(features, torch.Tensor) else features[-1]
    return last.float().mean((2, 3)) if last.ndim == 4 else last


@MODELS.register_module()
class EmbeddingHead(nn.Module):
    """Features to an embedding E, with metric losses on E and an identity loss behind a BN neck.

    It also serves as the head of mmpretrain's ``ImageClassifier``.

    Args:
        out_channels: project the feature to this width.
        normalise: give E unit length.
        loss_metric: one loss on E, or several.
        loss_id: a loss on the classifier's output.
        num_classes: the runner fills None from the training data.
        bn_neck: put a BN before the classifier; by default, whenever there is a ``loss_id``.
        after_neck: return the BN's output at test time, not E.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int | None = None,
        normalise: bool = False,
        loss_metric: dict[str, Any] | Sequence[dict[str, Any]] | None = None,
        loss_id: dict[str, Any] | None = None,
        num_classes: int | None = None,
        bn_neck: bool | None = None,
        after_neck: bool = False,
    ) -> None:
        super().__init__()
        self.out_channels = out_channels or in_channels
        self.normalise = normalise
        self.after_neck = after_neck
        self.project = nn.Linear(in_channels, out_channels) if out_channels else nn.Identity()
        with_neck = bool(loss_id) if bn_neck is None else bn_neck
        self.bn_neck = head_norm(self.out_channels) if with_neck else nn.Identity()
        losses = [loss_metric] if isinstance(loss_metric, dict) else loss_metric or []
        self.metric_losses = nn.ModuleList(map(build_part, losses))
        self.id_loss = build_part(loss_id) if loss_id else None
        self.classifier = None
        if loss_id and num_classes:
            self.classifier = nn.Linear(self.out_channels, num_classes, bias=False)
            nn.init.normal_(self.classifier.weight, std=0.001)

    def feature(self, features: Any) -> torch.Tensor:
        """(n, in_channels), from what the neck or backbone returned."""
        return pooled(features)

    def embedding(self, features: Any) -> torch.Tensor:
        feature = self.feature(features).float()
        with full_precision(feature.device):
            embedding = self.project(feature)
            return F.normalize(embedding) if self.normalise else embedding

    def forward(self, features: Any) -> torch.Tensor:
        """The (n, out_channels) float32 embeddings that tests and searches compare."""
        embedding = self.embedding(features)
        return self.bn_neck(embedding) if self.after_neck else embedding

    def loss(self, features: Any, data_samples: Sequence[CropSample]) -> dict[str, torch.Tensor]:
        embedding = self.embedding(features)
        labels = torch.cat([sample.gt_label for sample in data_samples]).to(embedding.device)
        pairing = {name: x.to(embedding.device) for name, x in data_samples[0].get("pairing", {}).items()}
        with full_precision(embedding.device):
            losses = {_name(loss): loss(embedding, labels, **pairing) for loss in self.metric_losses}
            if self.id_loss is not None:
                losses["loss_id"] = self.id_loss(self._logits(self.bn_neck(embedding)), labels)
        return losses

    def _logits(self, x: torch.Tensor) -> torch.Tensor:
        if self.classifier is None:
            raise InputError("loss_id needs num_classes, which comes from a data set of labelled crops")
        if getattr(self.id_loss, "takes_cosines", False):
            return F.linear(F.normalize(x), F.normalize(self.classifier.weight))
        return self.classifier(x)

    def predict(
        self, features: Any, data_samples: Sequence[CropSample] | None = None
    ) -> Sequence[CropSample]:
        return self.attach(self(features), data_samples)

    @staticmethod
    def attach(embeddings: torch.Tensor, data_samples: Sequence[CropSample] | None) -> Sequence[CropSample]:
        """Give each sample its crops' rows as ``pred_feature``."""
        samples = data_samples or [CropSample() for _ in embeddings]
        sizes = [len(sample.box) if "box" in sample else 1 for sample in samples]
        for sample, rows in zip(samples, embeddings.split(sizes), strict=True):
            sample.pred_feature = rows
        return samples


def _name(loss: nn.Module) -> str:
    return f"loss_{type(loss).__name__.removesuffix('Loss').lower()}"
