"""Shots to `Tracks`: all at once, or moment by moment."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from mmmcia.apis.tracking.geometry import Geometry
from mmmcia.apis.tracking.shots import Numbering, Shot, observations
from mmmcia.structures.tracks import JOIN, RECORD, Tracks
from mmmcia.tracking.cameras import Cameras, KnownCamera
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.gaps import fill_gaps
from mmmcia.tracking.observations import Observations
from mmmcia.tracking.offline import track_recording
from mmmcia.tracking.online.tracker import Assigned, OnlineTracker
from mmmcia.utils.errors import InputError

_Maps = tuple[dict[str, int], dict[str, np.ndarray], frozenset[str]]  # those fields of `Tracks`
_SIMULTANEOUS = 0.11  # seconds within which different cameras' frames are one moment, online


def link_recording(
    shots: Sequence[Shot],
    cameras: Sequence[str],
    geometry: Geometry,
    offsets: Mapping[str, float],
    config: TrackerConfig,
) -> Tracks:
    """``shots`` are in the order of time, and the records keep it.

    The given ``offsets`` are added to any that are found.
    """
    known = geometry.known([shot for shot in shots if len(shot.boxes)])
    tracks, kept = _link(shots, cameras, known, offsets, config)
    if (
        geometry.calibrated
        and len(kept) < len(tracks.maps)
        and (others := geometry.on_the_true_ground(tracks))
    ):
        tracks, kept = _link(shots, cameras, others, offsets, config)
    _warn_of_contradiction(
        [name for name in (tracks.maps if geometry.calibrated else known) if name not in kept]
    )
    return tracks


def _link(
    shots: Sequence[Shot],
    cameras: Sequence[str],
    known: Mapping[str, KnownCamera],
    offsets: Mapping[str, float],
    config: TrackerConfig,
) -> tuple[Tracks, list[str]]:
    """Also those of the ``known`` cameras that the motion did not contradict."""
    sizes = {shot.camera: shot.size for shot in shots if shot.size}
    full = [shot for shot in shots if len(shot.boxes)]
    if not full:
        return Tracks(np.zeros(0, RECORD), tuple(cameras), (), dict(offsets), {}, {}, frozenset(), sizes), []
    active = sorted({shot.camera for shot in full}, key=cameras.index)
    numbers, classes = {camera: number for number, camera in enumerate(active)}, Numbering()
    times = [shot.time + offsets[shot.camera] for shot in full]
    given = observations(
        full, [numbers[shot.camera] for shot in full], times, classes.__getitem__, _width(full)
    )
    order = np.lexsort((*given.boxes.T[::-1], given.time, given.camera))
    seen = given.select(order)
    found = track_recording(seen, {numbers[camera]: own for camera, own in known.items()}, config)

    records = _records(full, given, cameras)
    frames = [
        _frames([shot for shot in shots if shot.camera == camera], offsets[camera]) for camera in active
    ]
    added = fill_gaps(seen, found.tracks, [times for _, times in frames], config.max_fill)
    records["time"][order] = found.cameras.clock(seen.camera, seen.time)
    records["track_id"][order] = found.tracks
    records["confidence"][order] = found.confidence
    records["position"][order] = found.points

    before, after = records[order[added.before]], records[order[added.after]]
    made, share = before.copy(), added.share
    made["time"] += share * (after["time"] - before["time"])
    made["position"] += share[:, None] * (after["position"] - before["position"])
    made["confidence"] = np.minimum(before["confidence"], after["confidence"])
    # A spare detection that lies where a box is missing takes its place.
    spares = order[added.spare[added.spare >= 0]]
    for name in ("track_id", "confidence", "position"):
        records[name][spares] = made[name][added.spare >= 0]
    made["box"], made["score"], made["added"] = added.boxes.round(2), 0, True
    starts = np.cumsum([0, *(len(own) for own, _ in frames)])
    made["frame"] = np.concatenate([own for own, _ in frames])[
        starts[seen.camera[added.before]] + added.frame
    ]
    made = made[added.spare < 0]

    joins = np.zeros(len(found.joins.first), JOIN)
    joins["first"] = order[found.joins.first]
    joins["second"] = order[found.joins.second]
    joins["probability"] = found.joins.weight
    shifts = dict(zip(active, found.cameras.offsets.tolist(), strict=True))
    tracks = Tracks(
        np.concatenate([records, made[np.argsort(made["time"], kind="stable")]]),
        tuple(cameras),
        tuple(classes),
        {camera: offset + shifts.get(camera, 0) for camera, offset in offsets.items()},
        *_maps(found.cameras, active),
        sizes,
        np.sort(joins, order="probability"),
    )
    return tracks, [active[camera] for camera in found.cameras.known]


class Linker:
    """The online tracker, for cameras and classes by name."""

    def __init__(self, geometry: Geometry, config: TrackerConfig) -> None:
        self.classes, self._numbers, self._geometry = Numbering(), Numbering(), geometry
        self._known: dict[int, KnownCamera] = {}
        self._tracker, self._width = OnlineTracker(self._known, config), -1
        self._dropped = 0

    def update(self, shots: Sequence[Shot], time: float) -> tuple[list[Shot], Observations, Assigned] | None:
        """The shots that have boxes, in the order of the results; or None if there are none."""
        if not (shots := [shot for shot in shots if len(shot.boxes)]):
            return None
        if new := [shot for shot in shots if shot.camera not in self._numbers]:
            known = self._geometry.known(new)
            if self._geometry.calibrated and len(known) < len(new):
                raise InputError(
                    "online, a calibration's ground must be z = 0; save a rig from a recording, and give that"
                )
            for shot in new:
                number = self._numbers[shot.camera]
                self._known |= {number: known[shot.camera]} if shot.camera in known else {}
        if self._width < 0:
            self._width = _width(shots)
        for shot in shots:
            if shot.embeddings is not None and shot.embeddings.shape[1] != self._width:
                raise InputError(
                    f"camera {shot.camera}: images or embeddings must be of one kind from the first boxes on"
                )
        shots.sort(key=lambda shot: self._numbers[shot.camera])
        moment = observations(
            shots,
            [self._numbers[shot.camera] for shot in shots],
            [time] * len(shots),
            self.classes.__getitem__,
            self._width,
        )
        assigned = self._tracker.update(moment)
        cameras = self._tracker.estimator.cameras
        if len(cameras.known) < len(self._known) - self._dropped:
            _warn_of_contradiction(
                [name for name, n in self._numbers.items() if n in self._known and n not in cameras.known]
            )
            self._dropped = len(self._known) - len(cameras.known)
        return shots, moment, assigned

    def maps(self) -> _Maps:
        return (
            _maps(self._tracker.estimator.cameras, list(self._numbers))
            if self._numbers
            else ({}, {}, frozenset())
        )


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
            if result := linker.update(moment, time):
                records = _records(*result[:2], cameras)
                records["time"] = time
                records["track_id"], records["confidence"], records["position"] = result[2]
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


def _width(shots: Sequence[Shot]) -> int:
    return max((shot.embeddings.shape[1] for shot in shots if shot.embeddings is not None), default=0)


def _records(shots: Sequence[Shot], seen: Observations, cameras: Sequence[str]) -> np.ndarray:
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


def _frames(shots: Sequence[Shot], offset: float) -> tuple[np.ndarray, np.ndarray]:
    """One camera's frame numbers and times, with those that a table leaves out where it has no box."""
    numbers = np.array([shot.frame for shot in shots])
    times = np.array([shot.time + offset for shot in shots])
    steps = np.diff(numbers)
    step = int(np.quantile(steps, 0.25, method="lower")) if len(steps) else 1
    holes = [
        np.arange(numbers[n] + step, numbers[n + 1] - step + 1, step)
        for n in np.flatnonzero((steps >= 2 * step) & (steps < 1000 * step))
    ]
    every = np.sort(np.concatenate([numbers, *holes]))
    return every, np.interp(every, numbers, times)


def _maps(cameras: Cameras, names: Sequence[str]) -> _Maps:
    scaled = cameras.homographies.copy()
    scaled[:, :2] *= cameras.units[:, None, None]
    distorted = frozenset(names[camera] for camera, own in cameras.known.items() if own.undistort)
    return (
        dict(zip(names, cameras.ground.tolist(), strict=False)),
        dict(zip(names, scaled, strict=False)),
        distorted,
    )


def _warn_of_contradiction(wrong: Sequence[str]) -> None:
    if wrong:
        message = f"the motion contradicts the calibration or rig of {', '.join(wrong)}, and replaces it"
        warnings.warn(f"{message}. Has a camera moved, or are names swapped?", stacklevel=2)
