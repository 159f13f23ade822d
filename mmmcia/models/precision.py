"""Where reduced precision is used, and where it is not."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

from mmmcia.utils import onednn
from mmmcia.utils.errors import InputError
from mmmcia.utils.hardware import cpu_has_bf16
from mmmcia.utils.settings import SharedSetting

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
    """bf16 where asked for, or else fp32. A caller's autocast, such as ``--amp``'s, holds unless bf16 is."""
    if precision == "auto" and device.type == "cuda" and torch.is_autocast_enabled():
        return nullcontext()
    if uses_bf16(precision, device):
        return torch.autocast(device.type, torch.bfloat16)
    if device.type == "cpu" and onednn.is_quicker() and not _needs_stock_operators():
        return onednn.Layers()
    return _without_tf32 if device.type == "cuda" else nullcontext()


def _needs_stock_operators() -> bool:
    """Autograd, a trace and the CPU's autocast know only PyTorch's own operators."""
    if torch.is_grad_enabled() or torch.jit.is_tracing():
        return True
    one = torch.ones(1, 1, device="cpu")  # no query for autocast suits every supported PyTorch
    return (one @ one).dtype != one.dtype


@SharedSetting
@contextmanager
def _without_tf32() -> Iterator[None]:
    """By default, cuDNN rounds the inputs of an fp32 convolution to ten bits."""
    cudnn = torch.backends.cudnn
    # PyTorch 2.9 renamed the switch, and refuses the old name once a program has used the new.
    owner, name, off = (
        (cudnn.conv, "fp32_precision", "ieee") if hasattr(cudnn, "conv") else (cudnn, "allow_tf32", False)
    )
    before = getattr(owner, name)
    setattr(owner, name, off)
    try:
        yield
    finally:
        setattr(owner, name, before)


def full_precision(device: torch.device) -> AbstractContextManager:
    return torch.autocast(device.type, enabled=False) if device.type in ("cpu", "cuda") else nullcontext()
