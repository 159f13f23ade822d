"""What this machine's processor can do."""

import os


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_has_bf16() -> bool:
    """Whether it multiplies bf16 in hardware. A PyTorch too old to tell, and slow at it anyway, says no."""
    import torch

    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
