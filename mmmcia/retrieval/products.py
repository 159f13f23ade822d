"""Matrix products through PyTorch. Imported only for a GPU, or for inputs large enough to pay for it."""

import warnings

import numpy as np
import torch

from mmmcia.utils import onednn
from mmmcia.utils.hardware import cpu_has_bf16


def product(queries: torch.Tensor, tile: torch.Tensor) -> torch.Tensor:
    """All dot products (Q, G) of (Q, D) with (G, D), summed in fp32 and returned in the inputs' type."""
    if queries.is_cpu and queries.dtype == torch.float32 and onednn.is_quicker():
        return onednn.linear(queries, tile)
    return queries @ tile.T


def as_tensor(array: np.ndarray, device: torch.device | str = "cpu") -> torch.Tensor:
    """On the CPU it shares the array's memory, so a read-only array must only be read."""
    if array.flags.writeable:
        return torch.from_numpy(array).to(device)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array).to(device)


def has_native_bf16() -> bool:
    """Whether `product` multiplies bf16 in the CPU's hardware."""
    return torch.backends.mkldnn.is_available() and cpu_has_bf16()
