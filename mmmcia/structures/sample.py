"""What travels with a group of crops through the model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from mmengine.structures import BaseDataElement


class Place(NamedTuple):
    """Where each of n crops was cut."""

    camera: torch.Tensor  # (n,) int64: the place in the model's list of cameras, or −1 for another camera
    box: torch.Tensor  # (n, 4) float32 x1, y1, x2, y2, clipped to the image, before any zoom-out
    image_size: torch.Tensor  # (n, 2) float32 width and height


class CropSample(BaseDataElement):
    """A group of n crops: a training step, a scene, or a run of gallery images.

    One sample for a group costs far less than one a crop. mmpretrain's ``DataSample``, with its
    ``gt_label`` of shape (1,), serves the heads as a group of one.
    """

    camera: np.ndarray  # (n,) str
    box: np.ndarray  # (n, 4), as in `Place`
    image_size: np.ndarray  # (n, 2)
    gt_label: torch.Tensor  # (n,) int64; equal for crops of one object
    pairing: dict[str, torch.Tensor]  # in training, the sampler's `triplets` or `views`
    pred_feature: torch.Tensor  # (n, D), set by the head


def place_of(samples: Sequence[CropSample], cameras: Sequence[str], device: torch.device) -> Place:
    """Gather the samples' places, numbering cameras as ``cameras`` lists them."""
    number = {name: index for index, name in enumerate(cameras)}
    seen = [number.get(name, -1) for sample in samples for name in sample.camera]
    box, image_size = (np.concatenate([s.get(name) for s in samples]) for name in ("box", "image_size"))
    return Place(
        torch.tensor(seen, dtype=torch.int64, device=device),
        torch.tensor(box, dtype=torch.float32, device=device),
        torch.tensor(image_size, dtype=torch.float32, device=device),
    )
