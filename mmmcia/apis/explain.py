"""Grad-CAM for a pair of crops: what in each makes it like the other (ViT-P3DE, Figure 2)."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn

from mmmcia.apis.model import Model
from mmmcia.datasets.patches import load_patches
from mmmcia.models import SeparatePatches
from mmmcia.structures import View
from mmmcia.utils.errors import InputError, import_extra


class _WithSample(nn.Module):
    def __init__(self, encoder: nn.Module, sample: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.samples = [sample]

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.encoder(pixels, self.samples)


def explain_pair(model: Model, first: View, second: View) -> np.ndarray:
    """An RGB picture: the two patches, and under them their heat maps. Each view holds one box."""
    library = import_extra("pytorch_grad_cam", "explain")
    patches, sample = load_patches([first, second], model.patch)
    if len(patches) != 2:
        raise InputError(f"a pair needs one box in each view, not {len(first)} and {len(second)}")
    network = _WithSample(model.encoder(), sample)
    encoder: Any = network.encoder
    pixels = encoder.data_preprocessor.normalise(patches).contiguous()
    others = network(pixels).detach().flip(0)
    likeness = [lambda own, other=other: torch.cosine_similarity(own, other, 0) for other in others]

    def heat(backbone: nn.Module, share: int = 1) -> np.ndarray:
        """(2, H, W), for a backbone that sees 1/share of each side."""
        layer, as_map = _last_spatial_layer(backbone, pixels[:, :, ::share, ::share])
        with library.GradCAM(network, [layer], as_map) as cam:
            return cam(pixels, likeness)

    if isinstance(encoder.backbone, SeparatePatches):
        maps = heat(encoder.backbone.surroundings)
        for whole, centre in zip(maps, heat(encoder.backbone.centre, 2), strict=True):
            middle = whole[tuple(slice(side // 4, side - side // 4) for side in whole.shape)]
            middle[:] = cv2.resize(centre, middle.shape[::-1])
    else:
        maps = heat(encoder.backbone)
    overlay = import_extra("pytorch_grad_cam.utils.image", "explain").show_cam_on_image
    plain = patches.numpy()
    hot = [overlay(patch / 255, heat_map, use_rgb=True) for patch, heat_map in zip(plain, maps, strict=True)]
    return np.vstack([np.hstack(list(plain)), np.hstack(hot)])


def _last_spatial_layer(backbone: nn.Module, pixels: torch.Tensor) -> tuple[nn.Module, Callable | None]:
    """The last layer whose positions still reach the embedding, and how its output becomes a map."""
    from mmpretrain.models import ResNet, VisionTransformer  # here, after `import_mmpretrain`

    if isinstance(backbone, VisionTransformer):
        rows, columns = backbone.patch_embed(pixels)[1]
        return backbone.layers[-1].ln1, lambda x: x[:, -rows * columns :].mT.unflatten(2, (rows, columns))
    if isinstance(backbone, ResNet):
        return getattr(backbone, backbone.res_layers[-1])[-1], None
    convolutions = [module for module in backbone.modules() if isinstance(module, nn.Conv2d)]
    return convolutions[-1], None
