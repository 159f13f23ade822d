"""The whole batch on every process, so that more GPUs mine the same pairs as one."""

import torch
from mmengine import dist


def whole_batch(*columns: torch.Tensor, regular: bool = False) -> list[torch.Tensor]:
    """Join each tensor's rows from all processes, in rank order; unless ``regular``, their counts may differ.

    Every process then computes the same loss, and back-propagates into its own rows. Their gradient
    is multiplied by the number of processes, because DDP averages where the shares should add up.
    """
    rank, processes = dist.get_dist_info()
    if processes == 1:
        return list(columns)
    counts = [len(columns[0])] * processes
    if not regular:  # reading them back waits for the device
        own = torch.zeros(processes, dtype=torch.int64, device=columns[0].device)
        own[rank] = counts[rank]
        dist.all_reduce(own)
        counts = own.tolist()
    start, stop, total = sum(counts[:rank]), sum(counts[: rank + 1]), sum(counts)
    joined = []
    for column in columns:
        rows = column.new_zeros(total, *column.shape[1:])
        rows[start:stop] = column.detach()
        dist.all_reduce(rows)
        own = column.detach() + processes * (column - column.detach())
        joined.append(torch.cat([rows[:start], own, rows[stop:]]))
    return joined


def mean_where(losses: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
    """The mean of ``losses[counted]``, or 0 of none, without reading the mask back from the device."""
    return torch.where(counted, losses, 0).sum() / counted.sum().clamp(min=1)
