"""Images on their way to the device that will decode and cut them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, JpegImagePlugin

from mmmcia.datasets.resizing import resize_windows
from mmmcia.datasets.transforms import JointPatchGeneration
from mmmcia.utils.images import image_size, read_image
from mmmcia.utils.transfer import to_device

_LEAST_JPEG_PIXELS = 2**18  # a GPU takes longer to start on a smaller image than a core takes to decode it


class Source(NamedTuple):
    """One image, as RGB bytes or as a JPEG file's."""

    data: np.ndarray
    size: tuple[int, int]
    encoded: bool


def read_source(image: Path | np.ndarray, encoded: bool, checked: bool) -> Source:
    """With ``encoded``, a large and ordinary JPEG stays as it is.

    Args:
        checked: the file is known to be sound. A GPU's decoder would smear a damaged one in silence.
    """
    if encoded and isinstance(image, Path) and np.prod(size := image_size(image)) >= _LEAST_JPEG_PIXELS:
        data = bytearray(image.read_bytes())
        with Image.open(io.BytesIO(data)) as header:
            if _is_ordinary(header):
                if not checked:
                    read_image(image, reduction=8)
                return Source(np.frombuffer(data, np.uint8), size, True)
    pixels = read_image(image)
    return Source(pixels.reshape(-1), (pixels.shape[1], pixels.shape[0]), False)


def _is_ordinary(header: Image.Image) -> bool:
    """An upright, sequential YCbCr JPEG with one of the usual subsamplings."""
    return (
        (header.format, header.mode) == ("JPEG", "RGB")
        and not {"progressive", "adobe"} & set(header.info)
        and JpegImagePlugin.get_sampling(header) != -1
        and ("exif" not in header.info or header.getexif().get(ExifTags.Base.Orientation, 1) == 1)
    )


@dataclass(frozen=True, eq=False)
class Uncut:
    """What `load_patches` gives in the patches' place: two buffers, which cross between processes quickly."""

    pixels: torch.Tensor  # the images that are decoded already, end to end
    jpegs: torch.Tensor  # the others' files, end to end
    jpeg_lengths: list[int]
    starts: np.ndarray  # (n,) as `resize_windows` takes them, with the JPEGs' pixels after the others
    strides: np.ndarray
    shapes: np.ndarray
    patch: JointPatchGeneration

    @classmethod
    def of(
        cls, sources: Sequence[Source], boxes: Sequence[np.ndarray], patch: JointPatchGeneration
    ) -> "Uncut":
        """From each image and its (n, 4) boxes."""
        sizes = np.array([source.size for source in sources], np.int64).reshape(-1, 2)
        order = np.argsort([source.encoded for source in sources], kind="stable")
        lengths, starts = 3 * sizes.prod(1), np.empty(len(sources), np.int64)
        starts[order] = lengths[order].cumsum() - lengths[order]
        owner = np.arange(len(sources)).repeat([len(own) for own in boxes])
        x1, y1, x2, y2 = patch.windows(np.concatenate([np.empty((0, 4)), *boxes]), sizes[owner]).T
        strides = 3 * sizes[owner, 0]
        decoded, encoded = ([s.data for s in sources if s.encoded == kind] for kind in (False, True))
        pixels, jpegs = (
            torch.from_numpy(np.concatenate([np.empty(0, np.uint8), *p])) for p in (decoded, encoded)
        )
        shapes = np.column_stack([y2 - y1, x2 - x1])
        return cls(
            pixels,
            jpegs,
            list(map(len, encoded)),
            starts[owner] + y1 * strides + 3 * x1,
            strides,
            shapes,
            patch,
        )

    def __len__(self) -> int:
        return len(self.starts)

    def pin_memory(self) -> "Uncut":
        return replace(self, pixels=self.pixels.pin_memory())

    def cut(self, device: torch.device) -> torch.Tensor:
        """uint8 RGB (n, H, W, 3) patches on the device."""
        pixels = to_device(self.pixels, device)
        if self.jpeg_lengths:
            pixels = torch.cat([pixels, _decoded(self.jpegs.split(self.jpeg_lengths), device)])
        return resize_windows(
            pixels, self.starts, self.strides, self.shapes, self.patch.size, self.patch.interpolation
        )


def _decoded(files: Sequence[torch.Tensor], device: torch.device) -> torch.Tensor:
    """The RGB bytes of the images, end to end."""
    from torchvision.io import decode_jpeg

    def joined(images: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.cat([image.permute(1, 2, 0).flatten() for image in images])

    if device.type != "cuda":
        return joined([decode_jpeg(file) for file in files]).to(device)
    # The decoder writes from a stream of its own, so it must get no memory that queued work still reads.
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    side.synchronize()
    with torch.cuda.stream(side):
        pixels = joined(decode_jpeg(list(files), device=device))
    main.wait_stream(side)
    pixels.record_stream(main)
    return pixels


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def decodes_jpegs(device: torch.device, precision: str) -> bool:
    """Whether JPEGs are left to the device: not in ``fp32``, since its pixels differ a little."""
    if device.type != "cuda" or precision == "fp32":
        return False
    import torchvision

    return tuple(map(int, torchvision.__version__.split(".")[:2])) >= (0, 20)
