"""Our necks, heads and losses inside MMPretrain's models, which build their parts without checking them.

PyTorch tells `_on_attach` whenever a module is given a submodule. That is the one moment at which a part
sees its neighbours before training, under any runner. MMEngine attaches each part again when it converts
BN layers, so the forward hooks leave alone what they have already changed.
"""

from typing import Any

import torch
from mmpretrain.models import BaseRetriever, ClsHead, ImageClassifier
from torch import nn

from mmmcia.models.encoder import Encoder
from mmmcia.models.heads.embedding import EmbeddingHead
from mmmcia.models.losses.identity import CircleLoss
from mmmcia.models.necks.graph_relation import check_graph_is_read
from mmmcia.models.necks.tokens import ClassTokenNeck
from mmmcia.utils.errors import InputError


def _on_attach(host: nn.Module, name: str, part: nn.Module | None) -> None:
    if isinstance(host, ClsHead) and isinstance(part, CircleLoss):
        raise InputError("CircleLoss reads cosines: use it as the loss_id of mmmcia.EmbeddingHead")
    if not isinstance(host, ImageClassifier | BaseRetriever) or part is None:
        return
    for module in part.children() if isinstance(part, nn.Sequential) else [part]:
        if isinstance(module, ClassTokenNeck):
            raise InputError(
                f"{type(module).__name__} works inside the ViT, so the model must be mmmcia.Encoder"
            )
    if name == "image_encoder":
        last = part[-1] if isinstance(part, nn.Sequential) else part
        if isinstance(last, Encoder) and last.cameras:
            raise InputError("a retriever passes no camera or box: make mmmcia.Encoder the model itself")
        if isinstance(last, Encoder | EmbeddingHead):
            part.register_forward_hook(_as_tuple)
    if name == "head":
        before = host.image_encoder if isinstance(host, BaseRetriever) else host.neck
        check_graph_is_read([before, part])
        if isinstance(part, EmbeddingHead):
            if getattr(host.data_preprocessor, "batch_augments", None):
                part.check_soft_labels()
            if isinstance(host, BaseRetriever):  # which by itself would rank without its head
                host.image_encoder.register_forward_hook(part.after_encoder)


def _as_tuple(module: nn.Module, inputs: Any, embeddings: Any) -> Any:
    return (embeddings,) if isinstance(embeddings, torch.Tensor) else embeddings


def watch_hosts() -> None:
    nn.modules.module.register_module_module_registration_hook(_on_attach)
