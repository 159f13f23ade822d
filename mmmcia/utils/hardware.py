"""What this machine's processors can do."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from mmmcia.utils.errors import InputError

if TYPE_CHECKING:
    import torch


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_has_bf16() -> bool:
    """Whether it multiplies bf16 in hardware. PyTorch before 2.5 is slow at that anyway, and gets a no."""
    import torch

    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    flags = Path("/proc/cpuinfo")
    return torch.__version__ >= "2.5" and flags.exists() and "avx512_bf16" in flags.read_text()


def resolve_device(name: str | None = None) -> "torch.device":
    """The device of that name. By default CUDA or else the CPU: any other must be asked for."""
    import torch

    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise InputError(f"unknown device {name!r}; use cpu, cuda, cuda:1 or mps") from error
    backend = getattr(torch.backends if device.type == "mps" else torch, device.type, None)
    present = device.type == "cpu" or (backend is not None and backend.is_available())
    if not present or (device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()):
        raise InputError(f"device {name}: PyTorch finds no such GPU")
    if device == torch.device("cuda") and torch.cuda.is_initialized():
        # Each thread has a current GPU of its own, and a new thread starts on the first.
        return torch.device("cuda", torch.cuda.current_device())
    return device
