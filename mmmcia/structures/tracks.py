"""The result of tracking a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

RECORD = np.dtype(
    [
        ("camera", np.int32),  # its place in `Tracks.cameras`
        ("frame", np.int64),  # the frame's number in its own recording, from 0
        ("time", np.float64),  # seconds on the common clock
        ("box", np.float64, 4),  # inclusive x1, y1, x2, y2
        ("score", np.float64),  # the detector's; infinite for a box given without one, and 0 for an added one
        ("class", np.int32),  # its place in `Tracks.classes`
        ("track_id", np.int64),  # from 0; −1 for a rejected box
        ("confidence", np.float64),  # NaN for a rejected box
        ("position", np.float64, 2),  # on its camera's map; NaN for a rejected box
        ("added", bool),  # whether the tracker made the box up, to fill a gap
        ("row", np.int64),  # in the table of boxes, or −1. An added box names the row before it.
    ]
)
JOIN = np.dtype([("first", np.int64), ("second", np.int64), ("probability", np.float64)])


@dataclass(frozen=True, eq=False)
class Tracks:
    """One record for each box: those that were given or detected, then those that were added."""

    records: np.ndarray  #: (n,) `RECORD`
    cameras: tuple[str, ...]
    classes: tuple[str, ...]
    offsets: dict[str, float]  #: seconds by which each recording starts after the first camera's
    maps: dict[str, int]  #: cameras with one number share a map; one that saw nothing is left out
    homographies: dict[str, np.ndarray]  #: (3, 3) from a foot's pixel to the camera's map
    distorted: frozenset[str]  #: the cameras whose pixels were undistorted before that
    sizes: dict[str, tuple[int, int]]  #: of the images, where known
    joins: np.ndarray = field(default_factory=lambda: np.zeros(0, JOIN))  #: of records, least sure first

    def __len__(self) -> int:
        return len(self.records)

    def images(self, records: np.ndarray | None = None) -> Iterator[tuple[str, int, np.ndarray]]:
        """Each image's camera, frame and records, camera by camera in the order of time."""
        records = self.records if records is None else records
        records = records[np.lexsort((records["frame"], records["camera"]))]
        changes = np.flatnonzero((np.diff(records["frame"]) != 0) | (np.diff(records["camera"]) != 0))
        parts: Sequence[np.ndarray] = np.split(records, changes + 1) if len(records) else []
        return ((self.cameras[part["camera"][0]], int(part["frame"][0]), part) for part in parts)
