"""Shots to ids, moment by moment."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mmmcia.apis.tracking.geometry import Geometry
from mmmcia.apis.tracking.results import Maps, records_of, warn_of_contradiction
from mmmcia.apis.tracking.shots import Numbering, Shot, embedding_width, observations
from mmmcia.structures.tracks import RECORD, Tracks
from mmmcia.tracking.cameras import KnownCamera
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.online.tracker import Assigned, OnlineTracker
from mmmcia.utils.errors import InputError

_SIMULTANEOUS = 0.11  # seconds within which different cameras' frames are one moment


class Linked(NamedTuple):
    shots: list[Shot]  # those that have boxes, in the order of the other two
    seen: Observations
    assigned: Assigned


class Linker:
    """The online tracker, for cameras and classes by name."""

    def __init__(self, geometry: Geometry, config: TrackerConfig) -> None:
        self.classes, self._numbers, self._geometry = Numbering(), Numbering(), geometry
        self._known: dict[int, KnownCamera] = {}
        self._tracker = OnlineTracker(self._known, config)
        self._width: int | None = None  # of the embeddings, from the first boxes on
        self._contradicted = 0  # how many known cameras have been warned of

    def update(self, shots: Sequence[Shot], time: float) -> Linked | None:
        """Track one moment; None if it has no boxes. A call that is refused changes nothing."""
        if not (shots := [shot for shot in shots if len(shot.boxes)]):
            return None
        width = embedding_width(shots) if self._width is None else self._width
        for shot in shots:
            if shot.embeddings is not None and shot.embeddings.shape[1] != width:
                raise InputError(
                    f"camera {shot.camera}: images or embeddings must be of one kind from the first boxes on"
                )
        if new := [shot for shot in shots if shot.camera not in self._numbers]:
            self._add_cameras(new)
        self._width = width
        shots.sort(key=lambda shot: self._numbers[shot.camera])
        numbers = [self._numbers[shot.camera] for shot in shots]
        seen = observations(shots, numbers, [time] * len(shots), self.classes.__getitem__, width)
        assigned = self._tracker.update(seen)
        if (
            len(wrong := self._known.keys() - self._tracker.estimator.cameras.known.keys())
            > self._contradicted
        ):
            warn_of_contradiction([name for name, number in self._numbers.items() if number in wrong])
            self._contradicted = len(wrong)
        return Linked(shots, seen, assigned)

    def maps(self) -> Maps:
        return Maps.of(self._tracker.estimator.cameras if self._numbers else None, list(self._numbers))

    def _add_cameras(self, shots: Sequence[Shot]) -> None:
        known = self._geometry.known(shots)
        if self._geometry.calibrated and not (
            len(known) == len(shots) and self._geometry.stands_upright(shots)
        ):
            raise InputError(
                "online, a calibration's ground must be z = 0; save a rig from a recording, and give that"
            )
        for shot in shots:
            number = self._numbers[shot.camera]
            if shot.camera in known:
                self._known[number] = known[shot.camera]


def link_online(
    shots: Iterable[Shot],
    cameras: Sequence[str],
    geometry: Geometry,
    offsets: Mapping[str, float],
    config: TrackerConfig,
) -> Tracks:
    """The records go to a temporary file as they come, so that memory does not grow with the recording."""
    linker = Linker(geometry, config)
    sizes: dict[str, tuple[int, int]] = {}
    with tempfile.TemporaryFile() as spool:
        for time, moment in _moments(shots, offsets):
            sizes |= {shot.camera: shot.size for shot in moment if shot.size}
            if linked := linker.update(moment, time):
                records = records_of(linked.shots, linked.seen, cameras)
                records["time"] = time
                records["track_id"], records["confidence"], records["position"] = linked.assigned
                spool.write(records.tobytes())
        spool.flush()
        records = np.memmap(spool, RECORD, "r") if spool.tell() else np.zeros(0, RECORD)
    return Tracks(records, tuple(cameras), tuple(linker.classes), dict(offsets), *linker.maps(), sizes)


def _moments(shots: Iterable[Shot], offsets: Mapping[str, float]) -> Iterator[tuple[float, list[Shot]]]:
    """Runs of shots of different cameras at about one time, with a time that always grows."""
    moment: dict[str, Shot] = {}
    start = -np.inf
    for shot in shots:
        time = shot.time + offsets[shot.camera]
        if moment and (shot.camera in moment or time - start > _SIMULTANEOUS):
            yield start, list(moment.values())
            moment = {}
        if not moment:
            start = max(time, start + 1e-3)
        moment[shot.camera] = shot
    if moment:
        yield start, list(moment.values())
