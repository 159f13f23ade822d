"""What both trackers' findings become in `Tracks`: records, maps and warnings."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmmcia.apis.tracking.shots import Shot
from mmmcia.structures.tracks import RECORD
from mmmcia.tracking.cameras import Cameras
from mmmcia.tracking.observations import Observations


class Maps(NamedTuple):
    """Those fields of `Tracks`."""

    maps: dict[str, int]
    homographies: dict[str, np.ndarray]
    distorted: frozenset[str]

    @classmethod
    def of(cls, cameras: Cameras | None, names: Sequence[str]) -> "Maps":
        """``cameras`` is None if no box was seen."""
        if cameras is None:
            return cls({}, {}, frozenset())
        scaled = cameras.homographies.copy()
        scaled[:, :2] *= cameras.units[:, None, None]
        return cls(
            dict(zip(names, cameras.ground.tolist(), strict=True)),
            dict(zip(names, scaled, strict=True)),
            frozenset(names[camera] for camera, own in cameras.known.items() if own.undistort),
        )


def records_of(shots: Sequence[Shot], seen: Observations, cameras: Sequence[str]) -> np.ndarray:
    """A `RECORD` for each box, with no results yet. ``seen`` is the `observations` of the ``shots``."""
    records, counts = np.zeros(len(seen), RECORD), [len(shot.boxes) for shot in shots]
    records["camera"], records["frame"] = np.repeat(
        [(cameras.index(s.camera), s.frame) for s in shots], counts, axis=0
    ).T
    records["time"] = seen.time
    records["box"] = seen.boxes
    records["score"] = seen.scores
    records["class"] = seen.classes
    records["row"] = np.concatenate([np.full(len(s.boxes), -1) if s.rows is None else s.rows for s in shots])
    return records


def warn_of_contradiction(wrong: Sequence[str]) -> None:
    if wrong:
        message = f"the motion contradicts the calibration or rig of {', '.join(wrong)}, and replaces it"
        warnings.warn(f"{message}. Has a camera moved, or are names swapped?", stacklevel=2)
