"""The whole batch on every process, so that more GPUs mine the same pairs as one."""

import torch
from mmengine import dist


def whole_batch(*columns: torch.Tensor) -> list[torch.Tensor]:
    """Join each tensor's rows from all processes, in rank order; their counts may differ.

    Every process then computes the same loss, and back-propagates into its own rows. Their gradient
    is multiplied by the number of processes, because DDP averages where the shares should add up.
    """
    rank, processes = dist.get_dist_info()
    if processes == 1:
        return list(columns)
    counts = torch.zeros(processes, dtype=torch.int64, device=columns[0].device)
    counts[rank] = len(columns[0])
    dist.all_reduce(counts)
    start, stop, total = int(counts[:rank].sum()), int(counts[: rank + 1].sum()), int(counts.sum())
    joined = []
    for column in columns:
        rows = column.new_zeros(total, *column.shape[1:])
        rows[start:stop] = column.detach()
        dist.all_reduce(rows)
        own = column.detach() + processes * (column - column.detach())
        joined.append(torch.cat([rows[:start], own, rows[stop:]]))
    return joined
