"""HRCN's cross-level branch (Zhao et al., 2021, Eq. 2)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from mmengine.model import BaseModule
from torch import nn

from mmmcia.models.graph import GraphRelation, MapToNode, projection
from mmmcia.models.heads.embedding import EmbeddingHead
from mmmcia.registry import MODELS
from mmmcia.utils.errors import InputError


@MODELS.register_module()
class GraphRelationNeck(BaseModule):
    """One graph a stage, from low to high. Its nodes are the stage's maps, after a carry from below.

    Args:
        in_channels: of each stage to read; these are the backbone's last.
        widths: of each stage's nodes.
        blocks: maps that the backbone returns for each stage. Stock backbones return one.
        graph: False leaves the graph relation modules out.
        flatten: give the last graph's nodes as one vector, which any head can read.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = (512, 1024, 2048),
        widths: Sequence[int] = (256, 512, 1024),
        blocks: int = 3,
        graph: bool = True,
        threshold: float = 1e-3,
        flatten: bool = False,
        init_cfg: Any = None,
    ) -> None:
        super().__init__(init_cfg)
        self.flatten = flatten
        self.map_channels = [channels for channels in in_channels for _ in range(blocks)]
        counts = [blocks + (stage > 0) for stage in range(len(widths))]
        self.node_shape = counts[-1], widths[-1]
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

    def forward(self, maps: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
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
        return (related.flatten(1),) if self.flatten else (related, maps[-1])


def check_graph_is_read(parts: Sequence[nn.Module | None]) -> None:
    """Refuse parts in a row where what follows a `GraphRelationNeck` would read its map and not its nodes."""
    row = [m for part in parts for m in (part if isinstance(part, nn.Sequential) else [part])]
    for neck, reader in pairwise(row):
        if isinstance(neck, GraphRelationNeck) and not neck.flatten:
            nodes, width = neck.node_shape
            levels = getattr(reader, "levels", None)
            if levels not in (None, nodes):
                raise InputError(f"level_widths has {levels} entries, but the neck gives {nodes} nodes")
            if levels is None and (type(reader) is EmbeddingHead or "mmpretrain" in type(reader).__module__):
                raise InputError(
                    f"{type(reader).__name__} would ignore GraphRelationNeck's graph. Follow the neck with "
                    f"mmmcia.CenterPoolingHead, or set flatten=True, and in_channels={nodes * width} after it"
                )
