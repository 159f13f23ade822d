"""Which images form each track of a gallery, as in VeRi-776's ``test_track.txt``."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, read_text
from mmmcia.utils.images import IMAGE_SUFFIXES


class TrackList:
    """A line is a track: its name, which may be left out, and then its images' file names, between spaces."""

    def __init__(self, path: PathLike) -> None:
        self._path = path
        self._lines: dict[str, int] = {}  # by file name
        for number, line in enumerate(read_text(path).splitlines(), 1):
            for place, word in enumerate(line.split()):
                if not word.lower().endswith(IMAGE_SUFFIXES):
                    if place or word == line.strip():
                        raise InputError(
                            f"{path}, line {number}: expected a track's name and then its images, as in "
                            f"0002_c002_t0175 0002_c002_00030600_0.jpg …; {word[:80]!r} is no image"
                        )
                elif (name := _file_name(word)) in self._lines:
                    raise InputError(f"{path}, line {number}: {name} is on line {self._lines[name]} too")
                else:
                    self._lines[name] = number

    def tracks_of(self, images: Sequence[str]) -> np.ndarray:
        """(n,) the track of each of a gallery's images, as text. The list must hold exactly these."""
        names: dict[str, str] = {}
        for image in images:
            if (name := _file_name(image)) in names:
                raise InputError(
                    f"{self._path} cannot tell {names[name]} from {image}: it has only file names"
                )
            if name not in self._lines:
                raise InputError(f"{self._path}: no track has the gallery's image {name}")
            names[name] = image
        for name, number in self._lines.items():
            if name not in names:
                raise InputError(f"{self._path}, line {number}: the gallery has no image {name}")
        return np.array([f"on line {self._lines[name]}" for name in names])


def _file_name(image: str) -> str:
    return PurePosixPath(image.replace("\\", "/")).name
