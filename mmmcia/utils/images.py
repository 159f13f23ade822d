"""Image files to upright 8-bit RGB arrays, and back."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from mmmcia.utils.errors import MAX_IMAGE_PIXELS, InputError
from mmmcia.utils.files import PathLike, written_whole

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
_READ_FLAGS = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}

# Our own limit is lower than the one that Pillow warns about.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def image_size(path: PathLike) -> tuple[int, int]:
    """Width and height of the upright image, from its header alone."""
    too_large = f"{path}: larger than the limit of {MAX_IMAGE_PIXELS:,} pixels"
    try:
        with Image.open(path, formats=_FORMATS) as image:
            width, height = image.size
            # The base method reads the header only; PNG's own would decode the whole image.
            turned = image.format != "TIFF" and Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (
                5,
                6,
                7,
                8,
            )
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a {', '.join(_FORMATS)} image") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if width * height > MAX_IMAGE_PIXELS:
        raise InputError(too_large)
    return (height, width) if turned else (width, height)


def read_image(image: PathLike | np.ndarray, reduction: int = 1) -> np.ndarray:
    """Upright RGB pixels, uint8 (H, W, 3), from a file or from an RGB, RGBA or grey array.

    EXIF rotation is applied, alpha is dropped, and 16-bit values keep their upper eight bits. A file
    can be read at 1/2, 1/4 or 1/8 of its size, which JPEG does quickly; an array is never reduced.
    """
    if isinstance(image, np.ndarray):
        return _array_as_rgb(image)
    image_size(image)
    pixels = cv2.imdecode(np.fromfile(image, np.uint8), _READ_FLAGS[reduction])
    if pixels is None:
        raise InputError(f"{image}: the image is cut off or corrupt")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)


def _array_as_rgb(pixels: np.ndarray) -> np.ndarray:
    channels = np.atleast_3d(pixels)
    if (
        pixels.dtype not in (np.uint8, np.uint16)
        or pixels.ndim not in (2, 3)
        or channels.shape[2] not in (1, 3, 4)
    ):
        raise InputError(
            f"an image array must be uint8 or uint16 of shape (H, W), (H, W, 3) or (H, W, 4), "
            f"not {pixels.dtype} {pixels.shape}"
        )
    if channels.dtype == np.uint16:
        channels = (channels >> 8).astype(np.uint8)
    return channels.repeat(3, axis=2) if channels.shape[2] == 1 else np.ascontiguousarray(channels[..., :3])


def write_image(path: PathLike, pixels: np.ndarray) -> None:
    """Save RGB pixels in the format that the suffix names."""
    _, encoded = cv2.imencode(Path(path).suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    with written_whole(path) as file:
        file.write(encoded.tobytes())
