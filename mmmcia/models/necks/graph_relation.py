"""HRCN's cross-level branch (Zhao et al., 2021, Eq. 2)."""

from collections.abc import Sequence

import torch
from torch import nn

from mmmcia.models.graph import GraphRelation, MapToNode, projection
from mmmcia.registry import MODELS
from mmmcia.utils.errors import InputError


@MODELS.register_module()
class GraphRelationNeck(nn.Module):
    """One graph a stage, from low to high. Its nodes are the stage's maps, after a carry from below.

    Args:
        in_channels: of each stage to read; these are the backbone's last.
        widths: of each stage's nodes.
        blocks: maps that the backbone returns for each stage. Stock backbones return one.
        graph: False leaves the graph relation modules out.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = (512, 1024, 2048),
        widths: Sequence[int] = (256, 512, 1024),
        blocks: int = 3,
        graph: bool = True,
        threshold: float = 1e-3,
    ) -> None:
        super().__init__()
        self.map_channels = [channels for channels in in_channels for _ in range(blocks)]
        counts = [blocks + (stage > 0) for stage in range(len(widths))]
        self.nodes = nn.ModuleList(
            nn.ModuleList(MapToNode(channels, width) for _ in range(blocks))
            for channels, width in zip(in_channels, widths, strict=True)
        )
        self.carries = nn.ModuleList(
            projection(counts[stage] * widths[stage], width) for stage, width in enumerate(widths[1:])
        )
        self.graphs = nn.ModuleList(
            GraphRelation(count, width, threshold) if graph else nn.Identity()
            for count, width in zip(counts, widths, strict=True)
        )

    def forward(self, maps: Sequence[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """The last graph's nodes, (n, nodes, width), and the last map, for `CenterPoolingHead`."""
        maps = maps[-len(self.map_channels) :]
        if (found := [int(feature_map.shape[1]) for feature_map in maps]) != self.map_channels:
            raise InputError(f"GraphRelationNeck needs maps of {self.map_channels} channels, but got {found}")
        remaining = iter(maps)
        related: torch.Tensor | None = None
        for stage, graph in enumerate(self.graphs):
            carry = [] if related is None else [self.carries[stage - 1](related.flatten(1)).float()]
            nodes = [to_node(next(remaining)) for to_node in self.nodes[stage].children()]
            related = graph(torch.stack(carry + nodes, 1))
        assert related is not None
        return related, maps[-1]
