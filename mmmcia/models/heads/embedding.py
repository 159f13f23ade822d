"""The head that every encoder ends in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmengine.model import BaseModule
from mmpretrain.models import ClsHead
from mmpretrain.structures import DataSample
from torch import nn
from torch.nn import functional as F

from mmmcia.models.build import build_part
from mmmcia.models.graph import head_norm
from mmmcia.models.precision import full_precision
from mmmcia.registry import MODELS, class_of
from mmmcia.structures.sample import CropSample
from mmmcia.utils.errors import InputError
from mmmcia.utils.transfer import to_device


def pooled(features: Any) -> torch.Tensor:
    """(n, C) from a backbone's or neck's last output, averaging it if it is a map."""
    last = features if isinstance(features, torch.Tensor) else features[-1]
    return last.float().mean((2, 3)) if last.ndim == 4 else last


class _Retrieved(NamedTuple):
    """An image encoder's output, of which MMPretrain's retriever compares the last entry."""

    features: Any
    embeddings: torch.Tensor


@MODELS.register_module()
class EmbeddingHead(BaseModule):
    """Features to an embedding E, with metric losses on E and an identity loss behind a BN neck.

    It also serves as the head of MMPretrain's ``ImageClassifier`` and ``ImageToImageRetriever``.

    Args:
        out_channels: project the feature to this width.
        normalise: give E unit length.
        loss_metric: one loss on E, or several.
        loss_id: a loss on the classifier's output, or a head of MMPretrain's, such as ArcFace, in the
            classifier's place.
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
        init_cfg: Any = None,
    ) -> None:
        super().__init__(init_cfg)
        self.out_channels = out_channels or in_channels
        self.normalise = normalise
        self.after_neck = after_neck
        self.project = nn.Linear(in_channels, out_channels) if out_channels else nn.Identity()
        with_neck = bool(loss_id) if bn_neck is None else bn_neck
        self.bn_neck = head_norm(self.out_channels) if with_neck else nn.Identity()
        losses = [loss_metric] if isinstance(loss_metric, dict) else loss_metric or []
        self.metric_losses = nn.ModuleList(map(build_part, losses))
        self.classifier = None
        if loss_id and issubclass(class_of(loss_id, MODELS), ClsHead):
            sizes = {"in_channels": self.out_channels, "num_classes": num_classes}
            self.id_loss = build_part({**loss_id, **{k: loss_id.get(k) or v for k, v in sizes.items()}})
            return
        self.id_loss = build_part(loss_id) if loss_id else None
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

    def after_encoder(self, encoder: nn.Module, inputs: Any, features: Any) -> Any:
        """A forward hook that makes a retriever rank by this head's embeddings."""
        done = encoder.training or isinstance(features, _Retrieved)
        return features if done else _Retrieved(features, self(features))

    def loss(self, features: Any, data_samples: Sequence[Any]) -> dict[str, torch.Tensor]:
        embedding = self.embedding(features.features if isinstance(features, _Retrieved) else features)
        labels = to_device(torch.cat([sample.gt_label for sample in data_samples]), embedding.device)
        pairing = {k: to_device(x, embedding.device) for k, x in data_samples[0].get("pairing", {}).items()}
        regular = data_samples[0].get("regular", False)
        soft = None  # Mixup's labels
        if "gt_score" in data_samples[0] and any(sample.gt_score.max() < 1 for sample in data_samples):
            self.check_soft_labels()
            soft = torch.stack([sample.gt_score for sample in data_samples])
        losses: dict[str, torch.Tensor] = {}
        with full_precision(embedding.device):
            for name, loss in zip(_names(self.metric_losses), self.metric_losses, strict=True):
                if getattr(loss, "skips_padding", False):
                    losses[name] = loss(embedding, labels, **pairing, regular=regular)
                elif regular and {"views", "triplets"} & set(pairing):  # a step of scenes, which is padded
                    views = {"views": pairing["views"][pairing["views"] >= 0]} if "views" in pairing else {}
                    losses[name] = loss(embedding[labels >= 0], labels[labels >= 0], **pairing | views)
                else:
                    losses[name] = loss(embedding, labels, **pairing)
            if isinstance(self.id_loss, ClsHead):
                targets = [DataSample(gt_label=labels)] if soft is None else data_samples
                losses["loss_id"] = self.id_loss.loss((self.bn_neck(embedding),), targets)["loss"]
            elif self.id_loss is not None:
                losses["loss_id"] = self.id_loss(
                    self._logits(self.bn_neck(embedding)), labels if soft is None else soft
                )
        return losses

    def check_soft_labels(self) -> None:
        if self.metric_losses or getattr(self.id_loss, "takes_cosines", False):
            raise InputError(
                "Mixup and CutMix blend identities, which metric losses and CircleLoss cannot read: "
                "remove batch_augments, or train with IDLoss alone"
            )

    @property
    def classifies(self) -> bool:
        return self.classifier is not None or isinstance(self.id_loss, ClsHead)

    def _logits(self, x: torch.Tensor) -> torch.Tensor:
        if isinstance(self.id_loss, ClsHead):
            return self.id_loss((x,))
        if self.classifier is None:
            raise InputError("loss_id needs num_classes: state the number of training identities in the head")
        if getattr(self.id_loss, "takes_cosines", False):
            return F.linear(F.normalize(x), F.normalize(self.classifier.weight))
        return self.classifier(x)

    def predict(self, features: Any, data_samples: Sequence[Any] | None = None) -> Sequence[Any]:
        return self.attach(self(features), data_samples)

    def attach(self, embeddings: torch.Tensor, data_samples: Sequence[Any] | None) -> Sequence[Any]:
        """Give each sample its crops' rows as ``pred_feature``, and an ordinary one its class scores too."""
        samples = data_samples or [DataSample() for _ in embeddings]
        sizes = [len(sample.box) if isinstance(sample, CropSample) else 1 for sample in samples]
        for sample, rows in zip(samples, embeddings.split(sizes), strict=True):
            sample.pred_feature = rows
        if self.classifies and samples and isinstance(samples[0], DataSample):
            scores = self._logits(embeddings if self.after_neck else self.bn_neck(embeddings)).softmax(1)
            for sample, row in zip(samples, scores, strict=True):
                sample.set_pred_score(row).set_pred_label(row.argmax(0, keepdim=True))
        return samples


def _names(losses: nn.ModuleList) -> list[str]:
    """``loss_triplet`` for a `TripletLoss`, and ``loss_triplet_2`` for a second."""
    names = [f"loss_{type(loss).__name__.removesuffix('Loss').lower()}" for loss in losses]
    names_so_far = [["loss_id", *names[: index + 1]].count(name) for index, name in enumerate(names)]
    return [name if n == 1 else f"{name}_{n}" for name, n in zip(names, names_so_far, strict=True)]
