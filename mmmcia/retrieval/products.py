"""Matrix products on the CPU through PyTorch. Imported only for inputs large enough to pay for it."""

import numpy as np
import torch
from torch.backends.cpu import get_cpu_capability

from mmmcia.utils.hardware import cpu_has_bf16


def product(queries: torch.Tensor, tile: torch.Tensor) -> torch.Tensor:
    """All dot products (Q, G) of (Q, D) with (G, D), summed in fp32 and returned in the inputs' type."""
    if torch.backends.mkldnn.is_available() and get_cpu_capability() == "AVX512":
        # torch.mm sends fp32 to MKL, which leaves AVX-512 unused on AMD processors. With only AVX2, MKL wins.
        return torch.ops.mkldnn._linear_pointwise(queries, tile, None, "none", [], "")
    return queries @ tile.T


def array_product(queries: np.ndarray, tile: np.ndarray) -> np.ndarray:
    return product(as_tensor(queries), as_tensor(tile)).numpy()


def as_tensor(array: np.ndarray) -> torch.Tensor:
    """Share an array's memory, unless it is read-only, which tensors cannot be."""
    return torch.from_numpy(array if array.flags.writeable else array.copy())


def has_native_bf16() -> bool:
    """Whether `product` multiplies bf16 in the CPU's hardware."""
    return torch.backends.mkldnn.is_available() and cpu_has_bf16()
