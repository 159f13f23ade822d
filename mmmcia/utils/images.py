"""Image files to upright 8-bit RGB arrays, and back."""

import math
import struct
import warnings
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from mmmcia.utils.errors import MAX_IMAGE_PIXELS, InputError
from mmmcia.utils.files import PathLike, atomic_write

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
_READ_FLAGS = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}
# What each EXIF orientation asks for: a transposition, then OpenCV's code for a flip.
_TURNS = {
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}
_JPEG_END = b"\xff\xd9"

# Our own limit is lower than the one that Pillow warns about.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class _Header(NamedTuple):
    size: tuple[int, int]  # upright
    orientation: int  # what is left to apply after OpenCV has decoded the file
    jpeg_metadata: int | None  # its length in bytes; None in other formats


def _read_header(path: PathLike) -> _Header:
    too_large = f"{path}: larger than the limit of {MAX_IMAGE_PIXELS:,} pixels"
    try:
        image = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a {', '.join(_FORMATS)} image") from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"the image is cut off or corrupt ({error})"
        raise InputError(f"{path}: {cause}") from error
    with image:
        width, height = image.size
        if width * height > MAX_IMAGE_PIXELS:
            raise InputError(too_large)
        if isinstance(image, TiffImageFile):
            return _tiff_header(image, path)
        orientation = _orientation(image)
        jpeg = (
            2 + sum(4 + len(data) for _, data in image.applist) if isinstance(image, JpegImageFile) else None
        )
    return _Header((height, width) if orientation >= 5 else (width, height), orientation, jpeg)


def _tiff_header(image: TiffImageFile, path: PathLike) -> _Header:
    """OpenCV always turns a TIFF upright. Pillow's size is upright only in some versions, so we read tags."""
    if image.mode in ("F", "I"):
        raise InputError(f"{path}: holds signed, 32-bit or floating-point pixels; save it with 8 or 16 bits")
    tags = image.tag_v2
    width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
    turned = tags.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return _Header((height, width) if turned else (width, height), 1, None)


def _orientation(image: Image.Image) -> int:
    """From the header's EXIF block alone: ``getexif`` would add XMP's, and decode a whole PNG."""
    if not (block := image.info.get("exif")):
        return 1
    exif = Image.Exif()
    try:
        exif.load(block)
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error, TypeError):  # viewers show such a picture as it is stored
        return 1
    return orientation if isinstance(orientation, int) and orientation in _TURNS else 1


def image_size(path: PathLike) -> tuple[int, int]:
    """Width and height of the upright image, from its header alone."""
    return _read_header(path).size


def read_image(image: PathLike | np.ndarray, reduction: int = 1) -> np.ndarray:
    """Upright RGB pixels, uint8 (H, W, 3), from a file or from an RGB, RGBA or grey array.

    EXIF rotation is applied, alpha is dropped, and 16-bit values keep their upper eight bits. A file
    can be read at 1/2, 1/4 or 1/8 of its size, rounded up, which JPEG does quickly.
    An array is never reduced.
    """
    if isinstance(image, np.ndarray):
        return _array_as_rgb(image)
    header = _read_header(image)
    data = Path(image).read_bytes()
    corrupt = InputError(f"{image}: the image is cut off or corrupt")
    # OpenCV 4 fills the missing part of a JPEG with grey. A thumbnail in the metadata has an end of its own.
    if header.jpeg_metadata is not None and data.rfind(_JPEG_END, header.jpeg_metadata) < 0:
        raise corrupt
    # Only JPEG decodes faster when reduced, and OpenCV's reduction of the rest fails on tiny or turned ones.
    step = 1 if header.jpeg_metadata is None else reduction
    try:
        # OpenCV's versions differ in where they look for an orientation, so the header's is applied here.
        pixels = cv2.imdecode(
            np.frombuffer(data, np.uint8), _READ_FLAGS[step] | cv2.IMREAD_IGNORE_ORIENTATION
        )
    except cv2.error as error:
        raise corrupt from error
    if pixels is None:
        raise corrupt
    transpose, flip = _TURNS.get(header.orientation, (False, None))
    pixels = cv2.transpose(pixels) if transpose else pixels
    pixels = pixels if flip is None else cv2.flip(pixels, flip)
    if pixels.shape[1::-1] != _reduced(header.size, step):
        raise corrupt  # boxes were checked against the header's size
    if step != reduction:
        pixels = cv2.resize(pixels, _reduced(header.size, reduction), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)


def _reduced(size: tuple[int, int], reduction: int) -> tuple[int, int]:
    return math.ceil(size[0] / reduction), math.ceil(size[1] / reduction)


def _array_as_rgb(pixels: np.ndarray) -> np.ndarray:
    channels = np.atleast_3d(pixels)
    if (
        pixels.dtype not in (np.uint8, np.uint16)
        or pixels.ndim not in (2, 3)
        or channels.shape[2] not in (1, 3, 4)
        or not pixels.size
    ):
        raise InputError(
            f"an image array must hold uint8 or uint16 pixels in the shape (H, W), (H, W, 3) or (H, W, 4), "
            f"not {pixels.dtype} {pixels.shape}"
        )
    if channels.dtype == np.uint16:
        channels = (channels >> 8).astype(np.uint8)
    return channels.repeat(3, axis=2) if channels.shape[2] == 1 else np.ascontiguousarray(channels[..., :3])


def write_image(path: PathLike, pixels: np.ndarray) -> None:
    """Save RGB pixels in the format that the suffix names."""
    if Path(path).suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"{path}: a picture's name must end in one of {', '.join(IMAGE_SUFFIXES)}")
    _, encoded = cv2.imencode(Path(path).suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    with atomic_write(path) as file:
        file.write(encoded.tobytes())
