"""The parts that HRCN's two branches share: maps to nodes, and the graph relation module."""

from typing import cast

import torch
from torch import nn

from mmmcia.models.precision import full_precision


def head_norm(channels: int) -> nn.BatchNorm1d:
    """A BN whose scale starts near 1 rather than at it, as in the authors' code."""
    norm = nn.BatchNorm1d(channels)
    nn.init.normal_(norm.weight, 1, 0.02)
    return norm


def projection(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(in_channels, out_channels), nn.BatchNorm1d(out_channels), nn.ReLU(inplace=True)
    )


class MapToNode(nn.Module):
    """Project every position (a 1×1 convolution, BN, ReLU), take the mean, then BN and ReLU."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.project = projection(in_channels, width)
        self.norm = head_norm(width)

    def forward(self, feature_map: torch.Tensor, region: torch.Tensor | None = None) -> torch.Tensor:
        """(n, C, H, W) to (n, width). ``region`` lists the positions to keep; the others count as zeros."""
        linear, norm, relu = self.project
        x = feature_map.permute(0, 2, 3, 1).flatten(1, 2)  # (n, H·W, C)
        positions = int(x.shape[1])
        x = linear(x if region is None else x.index_select(1, region))
        # A zeroed position projects to the bias, which needs no product. In training, BN must still see it.
        bias, outside = cast(nn.Linear, linear).bias, positions - int(x.shape[1])
        if outside and self.training:
            x, outside = torch.cat([x, bias.to(x.dtype).expand(x.shape[0], outside, -1)], 1), 0
        # In fp32: the means differ little between crops, so the next BN would magnify their rounding.
        total = relu(norm(x.flatten(0, 1))).reshape(-1, *map(int, x.shape[1:])).sum(1, dtype=torch.float32)
        if outside:
            total = total + outside * norm(bias[None]).relu()
        return self.norm(total / positions).relu()


def relation_matrix(nodes: torch.Tensor, threshold: float) -> torch.Tensor:
    """Â of Eq. 6 to 8, (n, N, N), from (n, N, C) nodes."""
    similarity = nodes @ nodes.transpose(1, 2) / nodes.shape[2]
    edges = similarity * (similarity > threshold)
    edges = edges / edges.sum(2, keepdim=True).clamp(1e-12) + torch.eye(
        int(nodes.shape[1]), device=nodes.device
    )
    scale = edges.sum(2).rsqrt()
    return scale[:, :, None] * edges * scale[:, None, :]


class GraphRelation(nn.Module):
    """Eq. 9, twice with the same Â: V ← V + ReLU(BN(Dropout(Â V W + b))). BN's channels are the nodes."""

    def __init__(self, nodes: int, width: int, threshold: float = 1e-3, dropout: float = 0.5) -> None:
        super().__init__()
        self.threshold = threshold
        self.steps = nn.ModuleList()
        for _ in range(2):
            linear = nn.Linear(width, width)
            nn.init.normal_(linear.weight, std=0.01)
            nn.init.zeros_(linear.bias)
            self.steps.append(nn.Sequential(linear, nn.Dropout(dropout), head_norm(nodes), nn.ReLU()))

    def forward(self, nodes: torch.Tensor) -> torch.Tensor:
        with full_precision(nodes.device):  # the threshold is too fine for bf16
            relation = relation_matrix(nodes.float(), self.threshold)
        for step in self.steps:
            nodes = nodes + step(relation @ nodes)
        return nodes
