"""Matrix products on the CPU through PyTorch. Imported only for inputs large enough to pay for it."""

import numpy as np
import torch

from mmmcia.utils import onednn
from mmmcia.utils.hardware import cpu_has_bf16


def product(queries: torch.Tensor, tile: torch.Tensor) -> torch.Tensor:
    """All dot products (Q, G) of (Q, D) with (G, D), summed in fp32 and returned in the inputs' type."""
    return onednn.linear(queries, tile) if onednn.is_quicker() else queries @ tile.T


def array_product(queries: np.ndarray, tile: np.ndarray) -> np.ndarray:
    return product(as_tensor(queries), as_tensor(tile)).numpy()


def as_tensor(array: np.ndarray) -> torch.Tensor:
    """Share an array's memory, unless it is read-only, which tensors cannot be."""
    return torch.from_numpy(array if array.flags.writeable else array.copy())


def has_native_bf16() -> bool:
    """Whether `product` multiplies bf16 in the CPU's hardware."""
    return torch.backends.mkldnn.is_available() and cpu_has_bf16()
