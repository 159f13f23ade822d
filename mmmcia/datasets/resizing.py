"""Many windows of many images, each resized to one size, in a few batched operations."""

import numpy as np
import torch

from mmmcia.utils.transfer import to_device

_SUPPORT = {"bilinear": 1, "bicubic": 2}
_PIXELS_AT_ONCE = 1 << 26  # of windows, padded to a common size
_WASTE = 1 << 22  # padding that costs less than starting another run


def resize_windows(
    pixels: torch.Tensor,
    starts: np.ndarray,
    strides: np.ndarray,
    shapes: np.ndarray,
    size: tuple[int, int],
    interpolation: str,
) -> torch.Tensor:
    """uint8 (n, height, width, 3) patches, as `JointPatchGeneration.cut` gives them one by one.

    Resizing is linear in each axis, so a run of windows takes two batched matrix products. As in Pillow,
    the width goes first, and each pass is rounded.

    Args:
        pixels: the RGB bytes of all the images, end to end.
        starts, strides: (n,) the place of each window's first byte, and the bytes in a row of its image.
        shapes: (n, 2) each window's height and width.
    """
    device, (height, width) = pixels.device, size
    patches = pixels.new_empty(len(shapes), height, width, 3)
    if not len(shapes):
        return patches
    order = np.argsort(-shapes.prod(1), kind="stable")
    shapes = shapes[order]
    place, first, stride, tall, wide = to_device(
        np.vstack([order, starts[order], strides[order], shapes.T]), device
    )
    # A window narrower than its run reads on past its edge, into pixels that get no weight.
    pixels = torch.cat([pixels, pixels.new_zeros(3 * int(shapes[:, 1].max()))])
    down, across = (
        _taps(*axis, interpolation) for axis in zip((tall, wide), shapes.max(0), size, strict=True)
    )
    for run in _runs(shapes):
        rows, columns = shapes[run].max(0).tolist()
        offsets = torch.arange(rows, device=device).minimum(tall[run, None] - 1) * stride[run, None]
        windows = pixels.unfold(0, 3 * columns, 1)[(first[run, None] + offsets).flatten()]
        planes = (
            windows.view(-1, rows, columns, 3)
            .transpose(2, 3)
            .to(torch.float32, memory_format=torch.contiguous_format)
        )
        narrow = _rounded(planes.flatten(1, 2) @ _matrix(across, run, columns).mT)  # (n, rows·3, width)
        small = _rounded(_matrix(down, run, rows) @ narrow.view(-1, rows, 3 * width))
        patches.index_copy_(0, place[run], small.view(-1, height, 3, width).transpose(2, 3).to(torch.uint8))
    return patches


def _runs(shapes: np.ndarray) -> list[slice]:
    """Cut windows, from large to small, into runs that waste little on padding."""
    runs, start = [], 0
    while start < len(shapes):
        rest = shapes[start:]
        padded = np.maximum.accumulate(rest).prod(1) * np.arange(1, len(rest) + 1)
        fits = (padded <= _PIXELS_AT_ONCE) & (padded <= 1.5 * rest.prod(1).cumsum() + _WASTE)
        count = len(rest) if fits.all() else max(int(fits.argmin()), 1)
        runs.append(slice(start, start + count))
        start += count
    return runs


def _taps(
    lengths: torch.Tensor, longest: int, out: int, interpolation: str
) -> tuple[torch.Tensor, torch.Tensor]:
    """Which of its window's pixels each output pixel reads, and with what weights: both (n, out, taps)."""
    device, support = lengths.device, _SUPPORT[interpolation]
    scale = (lengths.double() / out)[:, None, None]
    stretch = scale.clamp(min=1)  # antialiasing widens the filter
    centre = scale * (torch.arange(out, device=device)[:, None] + 0.5)
    count = 2 * int(np.ceil(support * max(longest / out, 1))) + 1
    index = (centre - support * stretch + 0.5).floor().clamp(min=0) + torch.arange(count, device=device)
    x = ((index - centre + 0.5) / stretch).abs()
    if interpolation == "bilinear":
        weights = (1 - x).clamp(min=0)
    else:  # Keys's cubic, with a = −0.5
        weights = torch.where(
            x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5 * (x < 2)
        )
    weights = weights * (index < lengths[:, None, None])
    weights = weights / weights.sum(2, keepdim=True)
    # For bytes, PyTorch rounds the weights to as many binary places as let the largest fit in an int16.
    unit = torch.exp2(((2**15 - 0.5) / weights.amax((1, 2), keepdim=True)).log2().ceil().sub(1).clamp(max=22))
    return index.long(), ((weights * unit + 0.5 * weights.sign()).trunc() / unit).float()


def _matrix(taps: tuple[torch.Tensor, torch.Tensor], run: slice, length: int) -> torch.Tensor:
    """(n, out, length)."""
    index, weights = taps[0][run].clamp(max=length), taps[1][run]
    return weights.new_zeros(*weights.shape[:2], length + 1).scatter_(2, index, weights)[..., :length]


def _rounded(values: torch.Tensor) -> torch.Tensor:
    return values.add_(0.5).floor_().clamp_(0, 255)
