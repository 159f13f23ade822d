"""Image files to upright 8-bit RGB arrays, and back.

Pillow reads every header and writes every file. It decodes too, except where it would give wrong pixels in
silence: a JPEG's come from simplejpeg, and those of 16-bit colour from OpenCV.
"""

import io
import math
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from mmmcia.utils.errors import MAX_IMAGE_PIXELS, InputError
from mmmcia.utils.files import PathLike, atomic_write

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff")
# Listing these too makes one in a folder an error that names it, and not a gap that nobody sees.
ANY_IMAGE_SUFFIXES = (
    *IMAGE_SUFFIXES,
    *(".heic", ".heif", ".avif", ".gif", ".jp2", ".jxl", ".pgm", ".ppm", ".tga", ".exr", ".dng", ".jif"),
)
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
_SAVING: dict[str, dict] = {"JPEG": {"quality": 95}, "PNG": {"compress_level": 1}, "WEBP": {"lossless": True}}
_SENSOR_BITS = (8, 10, 12, 14, 16)

# Our own limit is lower than the one that Pillow warns about.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def _opened(path: PathLike, data: bytes | None = None) -> Iterator[ImageFile]:
    """The image with its header read. Whatever goes wrong with it in the block becomes an `InputError`."""
    too_large = f"{path}: larger than the limit of {MAX_IMAGE_PIXELS:,} pixels"
    try:
        with Image.open(path if data is None else io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise InputError(too_large)
            if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
                raise InputError(f"{path}: has signed, 32-bit or floating-point pixels; use 8 or 16 bits")
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a {', '.join(_FORMATS)} image; convert it to one") from error
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or f"the image is cut off or corrupt ({error})"
        raise InputError(f"{path}: {cause}") from error


def _orientation(image: Image.Image) -> int:
    """What is left to apply; Pillow turns a TIFF itself. ``getexif`` would decode a whole PNG."""
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif", b""))
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error, TypeError):  # viewers show such a picture as it is stored
        return 1
    return orientation if isinstance(orientation, int) and orientation in range(1, 9) else 1


def image_size(path: PathLike) -> tuple[int, int]:
    """Width and height of the upright image, from its header alone."""
    with _opened(path) as image:
        return (image.height, image.width) if _orientation(image) >= 5 else image.size


def first_size(paths: Iterable[Path], default: tuple[int, int]) -> tuple[int, int]:
    """The size of the first of these images that exists, or ``default``."""
    return next(map(image_size, filter(Path.is_file, paths)), default)


def read_image(image: PathLike | np.ndarray, reduction: int = 1) -> np.ndarray:
    """Upright RGB pixels, uint8 (H, W, 3), from a file or from an RGB, RGBA or grey array.

    EXIF rotation is applied, alpha is dropped, and 16-bit values are scaled by the depth that they use.
    A file can be read at 1/2, 1/4 or 1/8 of its size, rounded up, which JPEG does quickly.
    An array is never reduced.
    """
    if isinstance(image, np.ndarray):
        return _array_as_rgb(image)
    try:
        data = Path(image).read_bytes()
    except OSError as error:
        raise InputError(f"{image}: {error.strerror}") from error
    with _opened(image, data) as opened:
        orientation = _orientation(opened)
        size = math.ceil(opened.width / reduction), math.ceil(opened.height / reduction)
        pixels = _array_as_rgb(_decode(opened, data, size))
    if pixels.shape[1::-1] != size:
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    down, across = (-1 if orientation in flipped else 1 for flipped in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(pixels[::down, ::across])


def _decode(image: ImageFile, data: bytes, size: tuple[int, int]) -> np.ndarray:
    """Pixels of at least ``size``. Pillow decodes all but the two kinds that it would get wrong."""
    if image.format in ("JPEG", "MPO"):
        # Pillow and OpenCV keep libjpeg's verdict to themselves, and return a smeared picture.
        try:
            pixels = simplejpeg.decode_jpeg(data, min_width=size[0], min_height=size[1])
            if image.mode != "CMYK":
                return pixels
        except ValueError as error:
            if str(error).startswith(("Corrupt", "Premature")):  # any other complaint is about the header
                raise
    elif image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[:1]) and image.format != "BMP":
        # Pillow keeps only the upper byte of 16-bit colour, which holds two of a 10-bit sensor's bits.
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        image.load()  # it says what is wrong with a damaged file
        if (deep := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is not None:
            return deep[..., ::-1]
    if image.mode.startswith("I"):
        return np.array(image, np.uint16)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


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
    channels = channels[..., :3]
    if channels.dtype == np.uint16:  # cameras store 10 or 12 bits in 16, and no header says so
        used = int(channels.max()).bit_length()
        channels = (channels >> next(bits - 8 for bits in _SENSOR_BITS if bits >= used)).astype(np.uint8)
    return channels.repeat(3, axis=2) if channels.shape[2] == 1 else np.ascontiguousarray(channels)


def write_image(path: PathLike, pixels: np.ndarray) -> None:
    """Save RGB pixels in the format that the suffix names."""
    if (suffix := Path(path).suffix.lower()) not in IMAGE_SUFFIXES:
        raise InputError(f"{path}: a picture's name must end in one of {', '.join(IMAGE_SUFFIXES)}")
    name = Image.registered_extensions()[suffix]
    with atomic_write(path) as file:
        Image.fromarray(pixels).save(file, name, **_SAVING.get(name, {}))
