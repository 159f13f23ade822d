"""What this machine's processor can do."""

import torch


def cpu_has_bf16() -> bool:
    """Whether it multiplies bf16 in hardware. A PyTorch too old to tell, and slow at it anyway, says no."""
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
