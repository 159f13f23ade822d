"""What a gallery knows about a crop apart from its embedding, and where the crop's file is."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mmmcia.utils.files import PathLike, relative_path

OVERWRITTEN = " (overwritten)"
"""Ends the name of an entry whose file has since been given another crop."""


class Entry(NamedTuple):
    """One crop. "" is an unknown identity, camera or digest."""

    folder: str | None  # of its file: from the gallery, or absolute. None if the name is no file's
    name: str
    identity: str
    camera: str
    digest: str  # of the file's bytes


class Header(NamedTuple):
    model: str  # the fingerprint of the model that made the embeddings
    width: int
    cut: float | None


class ImagePaths:
    """Images as a file in the folder ``home`` names them, so that it can move with them.

    In memory a file is an absolute path, and any other text is only a name.
    """

    def __init__(self, home: PathLike) -> None:
        self._home = os.path.realpath(home)
        # Both are asked once for each of up to millions of images, which share few folders.
        self._relative, self.absolute = cache(self._relative_folder), cache(self._absolute_folder)

    def split(self, image: str, keep_absolute: bool = False) -> tuple[str | None, str]:
        """An entry's ``folder`` and ``name``."""
        cut = max(image.rfind("/"), image.rfind(os.sep)) + 1
        folder, name = image[:cut], image[cut:]
        if (relative := self._relative(folder)) is None:
            return None, image
        return folder if keep_absolute else relative, name

    def join(self, folder: str | None, name: str) -> str:
        """The inverse of `split`."""
        return name if folder is None else self.absolute(folder) + name

    def portable(self, images: Iterable[str], keep_absolute: Iterable[bool]) -> list[str]:
        """Each image as the file should spell it."""
        return [(folder or "") + name for folder, name in map(self.split, images, keep_absolute)]

    def _relative_folder(self, folder: str) -> str | None:
        return relative_path(Path(folder, "_"), self._home)[:-1] if Path(folder).is_absolute() else None

    def _absolute_folder(self, folder: str) -> str:
        if Path(folder).is_absolute():
            return folder
        return os.path.normpath(Path(self._home, folder, "_"))[:-1]
