"""Writing a video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np

from mmmcia.utils.errors import InputError, import_extra
from mmmcia.utils.files import PathLike, atomic_write

_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}


def video_format(path: PathLike) -> str:
    """FFmpeg's name for the container. Raises if such a video cannot be written."""
    import_extra("av", "tracking")
    if (suffix := Path(path).suffix.lower()) not in _FORMATS:
        raise InputError(f"{path}: a video's name must end in {', '.join(_FORMATS)}")
    return _FORMATS[suffix]


@contextmanager
def video_writer(
    path: PathLike, size: tuple[int, int], rate: float
) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends an RGB frame of an even width and height.

    The file is H.264, whole or not at all.
    """
    av = import_extra("av", "tracking")
    with atomic_write(path) as file, av.open(file, "w", video_format(path)) as container:
        stream = container.add_stream("h264", Fraction(rate).limit_denominator(1001), {"preset": "veryfast"})
        stream.width, stream.height, stream.pix_fmt = *size, "yuv420p"
        yield lambda image: container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
