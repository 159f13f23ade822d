"""HRCN's regional branch and final embedding (Zhao et al., 2021, Eq. 3 to 5)."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import nn

from mmmcia.models.graph import GraphRelation, MapToNode, head_norm
from mmmcia.models.heads.embedding import EmbeddingHead
from mmmcia.registry import MODELS
from mmmcia.utils.errors import InputError

REGIONS = 4


def region_masks(partition: str, height: int, width: int) -> np.ndarray:
    """(4, height, width) masks.

    ``discs`` are Eq. 3's nested centre regions, from small to large. ``horizontal`` strips lie one
    above another, ``vertical`` ones side by side, and ``grid`` is 2×2.

    A region too small to hold a position, such as the first disc of a 4×4 map, takes the most central
    ones. Left empty it would be a constant, which the BNs behind it blow up at test time.
    """
    y, x = np.indices((height, width))
    k = np.arange(REGIONS)[:, None, None]
    radius = (k + 1) * min(height, width) / (2 * REGIONS)
    from_centre = (y - (height - 1) / 2) ** 2 + (x - (width - 1) / 2) ** 2
    masks = {
        "discs": from_centre <= radius**2,
        "grid": 2 * (2 * y // height) + 2 * x // width == k,
        "horizontal": REGIONS * y // height == k,
        "vertical": REGIONS * x // width == k,
    }
    if partition not in masks:
        raise InputError(f"unknown partition {partition!r}; choose from {', '.join(masks)}")
    empty = ~masks[partition].any((1, 2), keepdims=True)
    return masks[partition] | empty & (from_centre == from_centre.min())


@cache
@torch.inference_mode(False)  # training may use them later
def _positions(partition: str, height: int, width: int, device: torch.device) -> list[torch.Tensor]:
    """Those in each region. They are kept, since copying them to a GPU waits for it."""
    return [
        torch.tensor(np.flatnonzero(mask), device=device) for mask in region_masks(partition, height, width)
    ]


@MODELS.register_module()
class CenterPoolingHead(EmbeddingHead):
    """Relates four regions, the whole map and the top cross-level node, then joins both branches.

    Args:
        in_channels: of the last map.
        width: of the nodes, those of `GraphRelationNeck`'s last stage included.
        level_widths: the share of the embedding for each of the neck's nodes. Empty without a neck.
        partition: see `region_masks`. None leaves the regional branch out.
        graph: False leaves the graph relation module out.
        **kwargs: the losses and classifier of `EmbeddingHead`.
    """

    def __init__(
        self,
        in_channels: int = 2048,
        width: int = 1024,
        level_widths: Sequence[int] = (512, 256, 256, 512),
        partition: str | None = "discs",
        graph: bool = True,
        threshold: float = 1e-3,
        **kwargs: Any,
    ) -> None:
        whole_maps = 2 if level_widths else 1  # the map itself, and the top node
        region_widths = [width // 4] * REGIONS + [width // 2] * whole_maps if partition else []
        widths = [*level_widths, *region_widths]
        super().__init__(sum(widths), **{"bn_neck": True, **kwargs})
        self.partition = partition
        self.levels = len(level_widths)
        self.regions = nn.ModuleList(MapToNode(in_channels, width) for _ in range(REGIONS + 1) if partition)
        self.graph = (
            GraphRelation(len(region_widths), width, threshold) if graph and partition else nn.Identity()
        )
        self.outputs = nn.ModuleList()
        for share in widths:
            linear = nn.Linear(width, share)
            nn.init.kaiming_normal_(linear.weight, mode="fan_out")
            nn.init.zeros_(linear.bias)
            self.outputs.append(nn.Sequential(linear, head_norm(share), nn.ReLU()))

    def feature(self, features: Sequence[torch.Tensor]) -> torch.Tensor:
        """Eq. 5."""
        feature_map = features[-1]
        if feature_map.ndim != 4:
            raise InputError(
                "CenterPoolingHead reads a map: put no pooling neck before it, or use EmbeddingHead"
            )
        nodes = list(features[0].unbind(1)) if features[0].ndim == 3 else []
        if len(nodes) != self.levels:
            raise InputError(f"level_widths has {self.levels} entries, but the neck gives {len(nodes)} nodes")
        if self.partition:
            regions = _positions(self.partition, *map(int, feature_map.shape[2:]), feature_map.device)
            parts = [
                to_node(feature_map, r) for to_node, r in zip(self.regions, [*regions, None], strict=True)
            ]
            nodes += self.graph(torch.stack(parts + nodes[-1:], 1)).unbind(1)
        return torch.cat([output(node) for output, node in zip(self.outputs, nodes, strict=True)], 1)
