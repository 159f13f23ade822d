"""Products through oneDNN. PyTorch sends fp32 ones to MKL, which leaves AVX-512 unused on AMD processors."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.backends.cpu import get_cpu_capability
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


@cache
def is_quicker() -> bool:
    """With only AVX2, MKL wins."""
    return torch.backends.mkldnn.is_available() and get_cpu_capability() == "AVX512"


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """``F.linear`` in fp32, without a gradient.

    oneDNN's own layout costs a copy of the input and the output, and a 1×1 convolution one of the weights.
    """
    rows = x.reshape(-1, x.shape[-1])
    if len(rows) * sum(weight.shape) <= weight.numel():
        result = F.linear(rows.to_mkldnn(), weight, bias).to_dense()
    else:
        image = rows[None, :, None].permute(0, 3, 1, 2)  # channels last
        image = torch.mkldnn_convolution(image, weight[:, :, None, None], bias, (0, 0), (1, 1), (1, 1), 1)
        result = image.permute(0, 2, 3, 1)
    return result.reshape(*x.shape[:-1], len(weight))


class Layers(TorchFunctionMode):
    """Within it, this thread's fp32 ``Linear`` and ``Conv2d`` layers use oneDNN, and give no gradient.

    PyTorch does so itself for most convolutions, but not for 1×1 ones on a single thread.
    """

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (F.linear, F.conv2d) and not kwargs:
            x, weight, *rest = args
            if x.dtype == weight.dtype == torch.float32 and x.numel():
                if function is F.linear and weight.ndim == 2:
                    return linear(*args)
                if x.ndim == 4 and len(rest) == 5 and not isinstance(rest[2], str):  # padding can be "same"
                    bias, stride, padding, dilation, groups = rest
                    return torch.mkldnn_convolution(x, weight, bias, padding, stride, dilation, groups)
        return function(*args, **kwargs or {})
