"""Augmentation of a whole batch of patches at once, on the model's device."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from torch.nn import functional as F

from mmmcia.registry import TRANSFORMS

_LUMA = (0.299, 0.587, 0.114)


class BatchTransform(BaseTransform, ABC):
    """The loader draws each crop's numbers from its seed, and the data preprocessor applies them.

    It also works as an ordinary transform of ``img``, in any pipeline.
    """

    @abstractmethod
    def draw(self, rng: Any, height: int, width: int) -> Sequence[float]:
        """One crop's numbers, from a NumPy generator."""

    @abstractmethod
    def apply(self, patches: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        """uint8 (n, H, W, 3) patches and their (n, numbers) float32 draws, to new patches."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        patch = torch.from_numpy(results["img"].copy())[None]
        drawn = self.draw(np.random, *patch.shape[1:3])  # the global generator, which every loader seeds
        results["img"] = self.apply(patch, torch.tensor([drawn], dtype=torch.float32))[0].numpy()
        return results


@TRANSFORMS.register_module()
class BatchFlip(BatchTransform):
    """Mirror left and right, as ``RandomFlip`` does."""

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = prob

    def draw(self, rng: Any, height: int, width: int) -> Sequence[float]:
        return [rng.random() < self.prob]

    def apply(self, patches: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        return torch.where(drawn[..., None, None] > 0, patches.flip(2), patches)


@TRANSFORMS.register_module()
class BatchShift(BatchTransform):
    """Pad each side with black and crop back to the same size, as ``RandomCrop`` does with ``padding``."""

    def __init__(self, padding: int = 10) -> None:
        self.padding = padding

    def draw(self, rng: Any, height: int, width: int) -> Sequence[float]:
        return np.floor(rng.random(2) * (2 * self.padding + 1)).tolist()

    def apply(self, patches: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        count, height, width, _ = patches.shape
        top, left = drawn.long().unbind(1)
        padded = F.pad(patches, (0, 0, *[self.padding] * 4))
        crops, rows = (torch.arange(length, device=patches.device) for length in (count, height))
        # A row of the result is a run of bytes in a row of the padded patch.
        starts = ((crops * padded.shape[1] + top)[:, None] + rows) * padded.shape[2] + left[:, None]
        return padded.flatten().unfold(0, 3 * width, 3).index_select(0, starts.flatten()).view(patches.shape)


@TRANSFORMS.register_module()
class BatchAffine(BatchTransform):
    """Stretch, shear and shift, as another viewpoint and a looser box do. The edge's pixels fill any gap.

    Args:
        stretch: the most by which each axis's scale differs from 1.
        shear: the most that each axis leans along the other, as a share of the patch.
        shift: as a share of the patch.
    """

    def __init__(self, stretch: float = 0.2, shear: float = 0.15, shift: float = 0.08) -> None:
        self.ranges = np.array([stretch, shear, 2 * shift, shear, stretch, 2 * shift])

    def draw(self, rng: Any, height: int, width: int) -> Sequence[float]:
        """The 2×3 matrix from a place in the result to one in the patch, both from −1 to 1."""
        return (np.eye(2, 3).ravel() + self.ranges * rng.uniform(-1, 1, 6)).tolist()

    def apply(self, patches: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        x = patches.permute(0, 3, 1, 2).float()
        grid = F.affine_grid(drawn.view(-1, 2, 3), list(x.shape), align_corners=False)
        x = F.grid_sample(x, grid, padding_mode="border", align_corners=False)
        return x.round_().to(torch.uint8).permute(0, 2, 3, 1).contiguous()


@TRANSFORMS.register_module()
class BatchOcclusion(BatchTransform):
    """Lay another patch over one side of this one, as a nearer object in a crowd does.

    It is the patch half a batch away, which our samplers give another identity. One patch alone hides itself.

    Args:
        width: the least and the most that is hidden, as a share of the patch.
        drop: the most by which the other patch lies lower, likewise.
    """

    def __init__(
        self, prob: float = 0.5, width: tuple[float, float] = (0.1, 0.55), drop: float = 0.3
    ) -> None:
        self.prob, self.width, self.drop = prob, width, drop

    def draw(self, rng: Any, height: int, width: int) -> Sequence[float]:
        """How many pixels down and to the right the other patch lies."""
        hidden = rng.uniform(*self.width) if rng.random() < self.prob else 0
        return int(rng.uniform(0, self.drop) * height), int(rng.choice([-1, 1]) * (1 - hidden) * width)

    def apply(self, patches: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        count, height, width, _ = patches.shape
        crops, y, x = (torch.arange(length, device=patches.device) for length in (count, height, width))
        down, right = drawn.long()[:, None, None].unbind(3)
        y, x = y[:, None] - down, x - right  # (n, H, 1) and (n, 1, W), in the other patch
        other = patches[crops.roll(count // 2)[:, None, None], y.clamp(min=0), x.clamp(0, width - 1)]
        return torch.where(((y >= 0) & (x >= 0) & (x < width))[..., None], other, patches)


@TRANSFORMS.register_module()
class BatchColorJitter(BatchTransform):
    """Scale brightness, contrast and saturation, in that order, each by a factor within 1 ± its setting.

    Args:
        tint: also scale each channel by a factor of its own, as another camera's white balance does.
    """

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, tint: float = 0
    ) -> None:
        self.ranges = np.array([brightness, contrast, saturation, tint, tint, tint])

    def draw(self, rng: Any, height: int, width: int) -> Sequence[float]:
        return (1 + self.ranges * rng.uniform(-1, 1, 6)).tolist()

    def apply(self, patches: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        brightness, contrast, saturation, tint = drawn[:, None, None].split([1, 1, 1, 3], 3)
        x = (patches * (brightness * tint)).clamp_(0, 255)
        x = torch.lerp(_grey(x).mean((1, 2), keepdim=True), x, contrast).clamp_(0, 255)
        return torch.lerp(_grey(x), x, saturation).clamp_(0, 255).round_().to(torch.uint8)


def _grey(x: torch.Tensor) -> torch.Tensor:
    red, green, blue = x.split(1, 3)
    return (red * _LUMA[0]).add_(green, alpha=_LUMA[1]).add_(blue, alpha=_LUMA[2])


@TRANSFORMS.register_module()
class BatchGamma(BatchTransform):
    """Raise the values to a power between 1 / ``most`` and ``most``, as another camera's tone curve does."""

    def __init__(self, most: float = 1.6) -> None:
        self.most = most

    def draw(self, rng: Any, height: int, width: int) -> Sequence[float]:
        return [self.most ** rng.uniform(-1, 1)]

    def apply(self, patches: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        return (patches / 255).pow(drawn[..., None, None]).mul_(255).round_().to(torch.uint8)


@TRANSFORMS.register_module()
class BatchBlur(BatchTransform):
    """Blur with a Gaussian, as a camera that is farther off or out of focus does.

    Args:
        sigma: the largest standard deviation, as a share of the side of a square patch of the same area.
    """

    def __init__(self, prob: float = 0.5, sigma: float = 0.018) -> None:
        self.prob, self.sigma = prob, sigma

    def draw(self, rng: Any, height: int, width: int) -> Sequence[float]:
        """The standard deviation in pixels."""
        return [(rng.random() < self.prob) * rng.uniform(0, self.sigma) * (height * width) ** 0.5]

    def apply(self, patches: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        x, variances = patches.float(), drawn[..., None].square().clamp(min=1e-6)
        for _ in ("rows", "columns"):
            places = torch.arange(x.shape[1], device=x.device)
            # The floor keeps the weights from being subnormal, which slows a CPU's products.
            weights = ((places[:, None] - places).square() / (-2 * variances)).clamp_(min=-30).softmax(2)
            x = (weights @ x.flatten(2)).view(x.shape).transpose(1, 2)
        return x.round().clamp_(max=255).to(torch.uint8).contiguous()  # under autocast, white can pass 255


@TRANSFORMS.register_module()
class RandomErasing(BatchTransform):
    """Fill a random rectangle, as HRCN's recipe does.

    mmpretrain's transform of this name draws the aspect ratio log-uniformly and tries ten times;
    this one draws it uniformly and tries a hundred.
    """

    def __init__(
        self,
        probability: float = 0.5,
        area: tuple[float, float] = (0.02, 0.4),
        min_aspect: float = 0.3,
        colour: Sequence[int] = (124, 116, 104),
    ) -> None:
        self.probability = probability
        self.area = area
        self.min_aspect = min_aspect
        self.colour = colour

    def draw(self, rng: Any, height: int, width: int) -> Sequence[float]:
        """The rectangle's top, left, bottom and right, and its colour."""
        for _ in range(100 if rng.random() < self.probability else 0):
            area = rng.uniform(*self.area) * height * width
            aspect = rng.uniform(self.min_aspect, 1 / self.min_aspect)
            rows, columns = round((area * aspect) ** 0.5), round((area / aspect) ** 0.5)
            if rows < height and columns < width:
                top, left = int(rng.random() * (height - rows + 1)), int(rng.random() * (width - columns + 1))
                return top, left, top + rows, left + columns, *self.colour
        return 0, 0, 0, 0, *self.colour

    def apply(self, patches: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        top, left, bottom, right, colour = drawn[:, None, None].split([1, 1, 1, 1, 3], 3)
        y, x = (torch.arange(length, device=patches.device) for length in patches.shape[1:3])
        inside = ((y[:, None, None] >= top) & (y[:, None, None] < bottom)) & (
            (x[:, None] >= left) & (x[:, None] < right)
        )
        return torch.where(inside, colour.to(patches.dtype), patches)
