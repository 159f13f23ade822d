"""A camera's frames with their times: from a video file, a stream, or image files."""

import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Protocol

import numpy as np

from mmmcia.structures import natural_key
from mmmcia.utils.errors import MAX_CAMERAS_IN_SCENE, MAX_IMAGE_PIXELS, InputError, import_extra
from mmmcia.utils.files import PathLike, list_files
from mmmcia.utils.images import ANY_IMAGE_SUFFIXES, read_image, write_image

USUAL_FRAME_RATE = 25.0
_TIMEOUT = 10.0  # seconds of silence after which a stream counts as ended
_LABEL_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".xml", ".yaml", ".xlsx")
# A user and password, which people type with / ? # or @ unescaped. A host's port, or a path, is neither.
_CREDENTIALS = re.compile(r"://([^/?#:[]*:(?![0-9]+[/?#]).*|[^/?#]*)@")


class Frame(NamedTuple):
    number: int  # in its recording, from 0
    time: float  # seconds from the recording's first frame
    image: np.ndarray  # uint8 RGB, upright


class Footage(Protocol):
    rate: float  # frames a second, on average
    count: int | None  # of frames, if known beforehand
    live: bool  # whether it can be read only once

    def frames(self, wanted: Callable[[int], bool]) -> Iterator[Frame]:
        """In order, those whose numbers are ``wanted``."""


class Stills:
    """Image files by their frames' numbers."""

    live = False

    def __init__(self, files: Mapping[int, Path], rate: float) -> None:
        self.files, self.rate = dict(sorted(files.items())), rate
        self.count: int | None = max(files, default=-1) + 1

    def frames(self, wanted: Callable[[int], bool]) -> Iterator[Frame]:
        return (Frame(n, n / self.rate, read_image(file)) for n, file in self.files.items() if wanted(n))


class Video:
    """Whatever FFmpeg opens. A stream's frames can be read again only if ``keep`` is set beforehand."""

    def __init__(self, source: str) -> None:
        self._source, self._av, self.name = source, import_extra("av", "tracking"), public_name(source)
        self.live, self.keep = is_address(source) or not Path(source).is_file(), False
        self._kept: Stills | None = None
        self._opened: Any = self._open()
        stream = self._opened.streams.video[0]
        self.rate = float(stream.average_rate or stream.guessed_rate or USUAL_FRAME_RATE)
        self.count: int | None = stream.frames or None

    def frames(self, wanted: Callable[[int], bool]) -> Iterator[Frame]:
        if self._kept is not None:
            yield from self._kept.frames(wanted)
            return
        if self.live:
            self._folder, self._kept = tempfile.TemporaryDirectory(), Stills({}, self.rate)
        container, self._opened = self._opened or self._open(), None
        with container:
            start, time = None, -1 / self.rate
            for number, frame in self._decoded(container):
                # A stamp that is missing or runs backwards, as where two files were joined, follows on.
                if frame.time is not None and (start is None or frame.time - start <= time):
                    start = frame.time - time - 1 / self.rate
                time = time + 1 / self.rate if frame.time is None else round(frame.time - start, 6)
                if wanted(number):
                    image = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    if self._kept is not None and self.keep:
                        write_image(
                            self._kept.files.setdefault(number, Path(self._folder.name, f"{number}.jpg")),
                            image,
                        )
                    yield Frame(number, time, np.ascontiguousarray(image))

    def _open(self) -> Any:
        # An absolute path, since FFmpeg would read "10:30.mp4" as a protocol and its address.
        address = self._source if is_address(self._source) else str(Path(self._source).absolute())
        try:
            container = self._av.open(address, timeout=_TIMEOUT if self.live else None)
        except self._av.FFmpegError as error:
            damaged = isinstance(error, self._av.InvalidDataError | EOFError)
            cause = "not a video, or cut off before its index was written" if damaged else error.strerror
            raise InputError(
                f"{self.name}: {'no answer' if isinstance(error, self._av.ExitError) else cause}"
            ) from None
        if not container.streams.video:
            raise InputError(f"{self.name}: holds no video")
        stream = container.streams.video[0]
        if stream.codec_context is None:
            raise InputError(f"{self.name}: FFmpeg has no decoder for this video")
        if stream.width * stream.height > MAX_IMAGE_PIXELS:
            raise InputError(
                f"{self.name}: frames of {stream.width}×{stream.height}; the limit is "
                f"{MAX_IMAGE_PIXELS:,} pixels"
            )
        return container

    def _decoded(self, container: Any) -> Iterator[tuple[int, Any]]:
        """Numbered frames. A damaged one keeps its number, and a broken source ends with a warning."""
        stream, number, lost, packets, cause = container.streams.video[0], 0, 0, 0, ""
        try:
            for packet in container.demux(stream):
                packets += packet.size > 0
                try:
                    frames = packet.decode()
                except self._av.InvalidDataError:
                    lost, number, frames = lost + 1, number + 1, []
                for frame in frames:
                    yield number, frame
                    number += 1
        except self._av.FFmpegError as error:
            cause = (
                f"silent for {_TIMEOUT:.0f} s" if isinstance(error, self._av.ExitError) else error.strerror
            )
        if number == lost:
            raise InputError(f"{self.name}: no frame can be decoded")
        if cause or packets < 0.99 * (self.count or 0) - 1:
            warnings.warn(
                f"{self.name}: breaks off after {number:,} frames ({cause or f'of {self.count:,}'})",
                stacklevel=2,
            )
        elif lost:
            warnings.warn(f"{self.name}: {lost:,} damaged frames were skipped", stacklevel=2)


def is_address(source: object) -> bool:
    return isinstance(source, str) and "://" in source


def is_footage(source: PathLike) -> bool:
    """Whether a source is a video, a stream or a folder of frames, rather than a file or folder of boxes."""
    if is_address(source):
        return True
    if not (path := Path(source)).is_dir():
        return path.suffix.lower() not in _LABEL_SUFFIXES
    return bool(list_files(path, ANY_IMAGE_SUFFIXES)) and len(list_files(path, _LABEL_SUFFIXES)) < 2


def public_name(source: PathLike) -> str:
    """For messages and reports: an address without its user, password and query."""
    if not is_address(source):
        return str(source)
    address = _CREDENTIALS.sub("://", str(source), count=1)
    return re.split("[?#]", address, maxsplit=1)[0]


def open_footage(
    sources: Sequence[PathLike] | Mapping[str, PathLike], frame_rate: float
) -> dict[str, Footage]:
    """Each source's footage, under the name that it is given or else by `camera_names`.

    ``frame_rate`` is that of folders of frames. Streams are opened together, to start together.
    """
    named = dict(sources) if isinstance(sources, Mapping) else camera_names(sources)
    if len(named) > MAX_CAMERAS_IN_SCENE:
        raise InputError(f"{len(named)} cameras; the limit is {MAX_CAMERAS_IN_SCENE}")

    def open_one(source: PathLike) -> Footage:
        if is_address(source) or not Path(source).is_dir():
            return Video(os.fspath(source))
        files = sorted(list_files(source, ANY_IMAGE_SUFFIXES), key=lambda file: natural_key(file.name))
        if not files:
            raise InputError(f"{source}: holds no images")
        return Stills(dict(enumerate(files)), frame_rate)

    with ThreadPoolExecutor(len(named) or 1) as pool:
        return dict(zip(named, pool.map(open_one, named.values()), strict=True))


def camera_names(sources: Sequence[PathLike]) -> dict[str, PathLike]:
    """Each file's stem or, where those repeat as in ``left/video.mp4``, its folder or a stream's host."""
    options = []
    for source in sources:
        if is_address(source):
            host, _, path_on_host = public_name(source).partition("://")[2].partition("/")
            options.append((PurePosixPath(path_on_host).stem or host, host))
        else:
            path = Path(os.path.normpath(Path(source).absolute()))
            options.append((path.name if path.is_dir() else path.stem, path.parent.name))
    for names in zip(*options, strict=True):
        if len(set(names)) == len(sources):
            return dict(zip(names, sources, strict=True))
    raise InputError(
        f"two sources have one camera name ({', '.join(own[0] for own in options)}); name them, as in "
        "left=PATH"
    )
