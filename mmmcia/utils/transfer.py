"""Feeding a GPU without waiting for it."""

import numpy as np
import torch


def to_device(values: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    """A plain copy to a GPU waits for all that is queued there. One from pinned memory joins the queue."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def padded_size(count: int) -> int:
    """Rounded up to 16, 32, … 128, 160, … 256, 320, …, since a GPU plans its kernels anew for each size."""
    step = max(16, 1 << max((count - 1).bit_length() - 3, 0))
    return -(-count // step) * step
