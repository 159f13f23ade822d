"""A video of all views with their tracks, beside a map with trails."""

import math
from collections.abc import Iterator, Mapping

import cv2
import numpy as np
from PIL import Image

from mmmcia.datasets.readers.footage import Footage
from mmmcia.structures.tracks import Tracks
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike
from mmmcia.utils.progress import progress
from mmmcia.utils.video import video_writer
from mmmcia.visualization.drawing import GAP, LINE, PAPER, Colour, object_colour, write_line
from mmmcia.visualization.track_map import track_paths

_VIEWS_WIDTH, _TILE_WIDTHS = 1280, (240, 640)  # pixels
_Shown = tuple[int, float, np.ndarray | None]  # a frame's number, time and image
_MOST_FRAMES = 5_000_000
_TRAIL = 4.0  # seconds
_STALE = 1.0  # seconds after which a camera without a new frame goes blank
_BLANK, _GROUND = (42, 45, 52), (34, 37, 43)


def write_track_video(path: PathLike, tracks: Tracks, footage: Mapping[str, Footage], step: int = 1) -> None:
    """H.264 in real time, at the rate of the tracked frames.

    A camera without footage shows its boxes alone.
    """
    movie = Movie(tracks, footage, step)
    with video_writer(path, movie.size, 1 / movie.interval) as write:
        for time in progress(movie.times, "Writing the video"):
            write(movie.picture(time))


class Movie:
    """The video's pictures. They must be asked for in the order of time."""

    def __init__(self, tracks: Tracks, footage: Mapping[str, Footage], step: int = 1) -> None:
        self._views = [_View(tracks, camera, footage.get(camera), step) for camera in tracks.cameras]
        self.interval = min(view.interval for view in self._views)
        start, end = min(view.start for view in self._views), max(view.end for view in self._views)
        if (count := round((end - start) / self.interval) + 1) > _MOST_FRAMES:
            raise InputError(f"the video would have {count:,} frames; the limit is {_MOST_FRAMES:,}")
        self.times = start + self.interval * np.arange(count)
        self._columns = math.ceil(math.sqrt(len(self._views))) if len(self._views) > 2 else 1
        rows = math.ceil(len(self._views) / self._columns)
        width = int(np.clip(_VIEWS_WIDTH // self._columns, *_TILE_WIDTHS))
        self._tile = (
            width,
            round(width * min(float(np.median([view.size[1] / view.size[0] for view in self._views])), 1)),
        )
        self._left, height = GAP + self._columns * (width + GAP), rows * (self._tile[1] + LINE + GAP)

        self._paths, numbers = track_paths(tracks), sorted(set(tracks.maps.values()) or {0})
        across = math.ceil(math.sqrt(len(numbers)))
        self._side = min(height, 800) // across - LINE - GAP
        places = [divmod(place, across) for place in range(len(numbers))]
        self._corners = {
            n: (self._left + column * (self._side + GAP), LINE + row * (self._side + LINE + GAP))
            for n, (row, column) in zip(numbers, places, strict=True)
        }
        self.size = (self._left + across * (self._side + GAP) + 1) // 2 * 2, (height + 1) // 2 * 2
        self._spans = np.array([path.times[[0, -1]] for path in self._paths]).reshape(-1, 2)

        sheet = Image.new("RGB", self.size, PAPER)
        for place, camera in enumerate(tracks.cameras):
            sheet.paste(_caption(camera, width), np.subtract(self._corner(place), (0, LINE)).tolist())
        for number, (x, y) in self._corners.items():
            names = ", ".join(camera for camera, own in tracks.maps.items() if own == number)
            sheet.paste(_caption(f"from above: {names}", self._side), (x, y - LINE))
            sheet.paste(_GROUND, (x, y, x + self._side, y + self._side))
        self._sheet = np.asarray(sheet)

    def picture(self, time: float) -> np.ndarray:
        """(H, W, 3) RGB at a time of the common clock."""
        sheet = self._sheet.copy()
        for place, view in enumerate(self._views):
            tile, (x, y) = view.tile(time + self.interval / 2, self._tile), self._corner(place)
            sheet[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
        for index in np.flatnonzero(
            (self._spans[:, 0] <= time + self.interval / 2) & (self._spans[:, 1] >= time - _STALE)
        ):
            track, number, times, points = self._paths[index]
            first, last = np.searchsorted(times, (time - _TRAIL, time + self.interval / 2), "right")
            if last > first and times[last - 1] >= time - _STALE:
                trail = (
                    (points[first:last] * (self._side - 1) + self._corners[number]).round().astype(np.int32)
                )
                cv2.polylines(sheet, [trail], False, object_colour(track), 2, cv2.LINE_AA)
                cv2.circle(sheet, trail[-1].tolist(), 6, object_colour(track), -1, cv2.LINE_AA)
                _tag(sheet, track, trail[-1, 0] + 8, trail[-1, 1] - 4)
        x, y = next(iter(self._corners.values()))
        _write(sheet, f"{time:.1f} s", (x + 6, y + 18), (200, 200, 200))
        return sheet

    def _corner(self, place: int) -> tuple[int, int]:
        row, column = divmod(place, self._columns)
        return GAP + column * (self._tile[0] + GAP), LINE + row * (self._tile[1] + LINE + GAP)


class _View:
    """One camera's frames on the common clock, with their tracked boxes."""

    def __init__(self, tracks: Tracks, camera: str, footage: Footage | None, step: int) -> None:
        records = tracks.records[tracks.records["camera"] == tracks.cameras.index(camera)]
        self._boxes = {frame: own for _, frame, own in tracks.images(records)}
        numbers = np.array(list(self._boxes))
        times = np.array([own["time"][0] for own in self._boxes.values()])
        offset, self.interval = tracks.offsets[camera], step / footage.rate if footage else 1.0
        if len(times) > 1:
            self.interval, step = float(np.median(np.diff(times))), int(np.gcd.reduce(np.diff(numbers)))
        self.start, self.end = (float(times[0]), float(times[-1])) if len(times) else (offset, offset)
        self.size = tracks.sizes.get(camera) or tuple(records["box"][:, 2:].max(axis=0, initial=16) + 1)
        self._frames: Iterator[_Shown] = ((n, t, None) for n, t in zip(self._boxes, times, strict=True))
        if footage is not None:
            self.start, phase = offset, numbers[0] % step if len(numbers) else 0
            self._frames = (
                (n, self._boxes[n]["time"][0] if n in self._boxes else time + offset, image)
                for n, time, image in footage.frames(lambda number: number % step == phase)
            )
        self._now: _Shown | None = None
        self._next: _Shown | None = next(self._frames, None)

    def tile(self, time: float, room: tuple[int, int]) -> np.ndarray:
        """The latest frame before ``time``, fitted into a width and height."""
        while self._next is not None and self._next[1] <= time:
            self._now, self._next = self._next, next(self._frames, None)
        scale = min(room[0] / self.size[0], room[1] / self.size[1])
        size = max(round(self.size[0] * scale), 1), max(round(self.size[1] * scale), 1)
        if self._now is None or time - self._now[1] > _STALE + self.interval:
            return np.full((*size[::-1], 3), _BLANK, np.uint8)
        number, _, image = self._now
        shrink = cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
        tile = (
            np.full((*size[::-1], 3), _BLANK, np.uint8)
            if image is None
            else cv2.resize(image, size, interpolation=shrink)
        )
        for record in self._boxes.get(number, ()):
            if (track := int(record["track_id"])) >= 0:
                x1, y1, x2, y2 = np.round(record["box"] * scale).astype(int).tolist()
                cv2.rectangle(tile, (x1, y1), (x2, y2), object_colour(track), 1 if record["added"] else 2)
                _tag(tile, track, x1, y1)
        return tile


def _caption(text: str, width: int) -> Image.Image:
    line = Image.new("RGB", (width, LINE), PAPER)
    write_line(line, 0, text)
    return line


def _tag(image: np.ndarray, track: int, left: int, bottom: int) -> None:
    (width, height), _ = cv2.getTextSize(str(track), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
    left = int(np.clip(left, 0, image.shape[1] - width - 4))
    bottom = int(np.clip(bottom, height + 5, image.shape[0] - 1))
    cv2.rectangle(image, (left, bottom - height - 5), (left + width + 4, bottom), object_colour(track), -1)
    _write(image, str(track), (left + 2, bottom - 3), (0, 0, 0))


def _write(image: np.ndarray, text: str, corner: tuple[int, int], colour: Colour) -> None:
    cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
