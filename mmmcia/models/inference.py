"""An encoder as one plain function of patches, made as cheap as its fixed weights allow."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval, fuse_linear_bn_eval

from mmmcia.models.encoder import Encoder
from mmmcia.structures.sample import Place

_BATCH_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.SyncBatchNorm


class PatchNetwork(nn.Module):
    """uint8 RGB (n, H, W, 3) patches and the columns of their `Place` to (n, D) embeddings.

    It takes the encoder over, which can no longer be trained.
    """

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.eval().requires_grad_(False)
        fold_batch_norms(encoder)

    def store_bf16(self) -> None:
        """Round the weights of the products once, where autocast would at every call."""
        kept = self.encoder.head.project  # it runs outside autocast
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Conv2d) and module is not kept:
                module.bfloat16()

    def forward(
        self, patches: torch.Tensor, camera: torch.Tensor, box: torch.Tensor, image_size: torch.Tensor
    ) -> torch.Tensor:
        pixels = self.encoder.data_preprocessor.normalise(patches)
        return self.encoder.embed(pixels, Place(camera, box, image_size))


def fold_batch_norms(model: nn.Module) -> None:
    """Merge each BN into the layer before it, in a ``Sequential`` or a ResNet's ``convN`` and ``bnN``."""
    for parent in list(model.modules()):
        children = dict(parent.named_children())
        in_order = isinstance(parent, nn.Sequential) and type(parent).forward is nn.Sequential.forward
        in_resnet = type(parent).__module__.endswith(("backbones.resnet", "backbones.resnet_ibn"))
        pairs = list(pairwise(children)) if in_order else [(f"conv{n}", f"bn{n}") for n in "123" if in_resnet]
        for first, second in pairs:
            layer, norm = children.get(first), children.get(second)
            if isinstance(norm, _BATCH_NORMS) and norm.track_running_stats and norm.affine:
                if isinstance(layer, nn.Conv2d):
                    parent.add_module(first, fuse_conv_bn_eval(layer, norm))
                elif isinstance(layer, nn.Linear):
                    parent.add_module(first, fuse_linear_bn_eval(layer, norm))
                else:
                    continue
                parent.add_module(second, nn.Identity())
