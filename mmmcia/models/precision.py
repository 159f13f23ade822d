"""Where bf16 is used, and where it is not."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from mmmcia.utils.errors import InputError
from mmmcia.utils.hardware import cpu_has_bf16

PRECISIONS = ("auto", "bf16", "fp32")


@cache
def has_fast_bf16(device_type: str) -> bool:
    """Whether the hardware computes in bf16. Where it is only emulated, it is slower than fp32."""
    if device_type == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    return device_type == "cpu" and cpu_has_bf16()


def uses_bf16(precision: str, device: torch.device) -> bool:
    if precision not in PRECISIONS:
        raise InputError(f"unknown precision {precision!r}; choose from {', '.join(PRECISIONS)}")
    return precision == "bf16" or (precision == "auto" and has_fast_bf16(device.type))


def reduced_precision(precision: str, device: torch.device) -> AbstractContextManager:
    """bf16 where asked for. Otherwise the caller's setting holds, such as ``AmpOptimWrapper``'s fp16."""
    return torch.autocast(device.type, torch.bfloat16) if uses_bf16(precision, device) else nullcontext()


def full_precision(device: torch.device) -> AbstractContextManager:
    return torch.autocast(device.type, enabled=False) if device.type in ("cpu", "cuda") else nullcontext()
