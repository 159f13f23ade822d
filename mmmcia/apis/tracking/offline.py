"""A whole recording's shots to `Tracks`."""

from collections.abc import Mapping, Sequence

import numpy as np

from mmmcia.apis.tracking.geometry import Geometry
from mmmcia.apis.tracking.results import Maps, records_of, warn_of_contradiction
from mmmcia.apis.tracking.shots import Numbering, Shot, embedding_width, observations
from mmmcia.structures.tracks import JOIN, RECORD, Tracks
from mmmcia.tracking.cameras import KnownCamera
from mmmcia.tracking.config import TrackerConfig
from mmmcia.tracking.gaps import Added, fill_gaps
from mmmcia.tracking.offline import track_recording

_LONGEST_HOLE = 1000  # frames without a box; a longer pause in the numbering is never filled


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
    # The motion contradicts a sound calibration too, if its z = 0 is not the ground.
    if (
        geometry.calibrated
        and len(kept) < len(tracks.maps)
        and (others := geometry.on_the_true_ground(tracks))
    ):
        tracks, kept = _link(shots, cameras, others, offsets, config)
    warn_of_contradiction(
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
    """The tracks, and those of the ``known`` cameras that the motion did not contradict."""
    sizes = {shot.camera: shot.size for shot in shots if shot.size}
    full = [shot for shot in shots if len(shot.boxes)]
    if not full:
        return Tracks(np.zeros(0, RECORD), tuple(cameras), (), dict(offsets), *Maps.of(None, ()), sizes), []
    active = sorted({shot.camera for shot in full}, key=cameras.index)
    numbers, classes = {camera: number for number, camera in enumerate(active)}, Numbering()
    times = [shot.time + offsets[shot.camera] for shot in full]
    given = observations(
        full, [numbers[shot.camera] for shot in full], times, classes.__getitem__, embedding_width(full)
    )
    order = np.lexsort((*given.boxes.T[::-1], given.time, given.camera))
    seen = given.select(order)
    found = track_recording(seen, {numbers[camera]: own for camera, own in known.items()}, config)

    records = records_of(full, given, cameras)
    frames = [
        _frames([shot for shot in shots if shot.camera == camera], offsets[camera]) for camera in active
    ]
    added = fill_gaps(seen, found.tracks, [times for _, times in frames], config.max_fill)
    records["time"][order] = found.cameras.clock(seen.camera, seen.time)
    records["track_id"][order] = found.tracks
    records["confidence"][order] = found.confidence
    records["position"][order] = found.points

    made = _added_records(records, order, added, [numbers for numbers, _ in frames], seen.camera)

    joins = np.zeros(len(found.joins.first), JOIN)
    joins["first"] = order[found.joins.first]
    joins["second"] = order[found.joins.second]
    joins["probability"] = found.joins.weight
    shifts = dict(zip(active, found.cameras.offsets.tolist(), strict=True))
    tracks = Tracks(
        np.concatenate([records, made]),
        tuple(cameras),
        tuple(classes),
        {camera: offset + shifts.get(camera, 0) for camera, offset in offsets.items()},
        *Maps.of(found.cameras, active),
        sizes,
        np.sort(joins, order="probability"),
    )
    return tracks, [active[camera] for camera in found.cameras.known]


def _added_records(
    records: np.ndarray, order: np.ndarray, added: Added, frames: list[np.ndarray], camera: np.ndarray
) -> np.ndarray:
    """Records for the ``added`` boxes, in the order of time.

    A rejected detection that lies where a box is missing joins the track in its place, within ``records``.

    Args:
        order, camera: for each box as the tracker had it, its record and its camera's number.
        frames: each camera's frame numbers, into which ``added`` points.
    """
    before, after = records[order[added.before]], records[order[added.after]]
    made, has_spare = before.copy(), added.spare >= 0
    made["time"] += added.share * (after["time"] - before["time"])
    made["position"] += added.share[:, None] * (after["position"] - before["position"])
    made["confidence"] = np.minimum(before["confidence"], after["confidence"])
    for name in ("track_id", "confidence", "position"):
        records[name][order[added.spare[has_spare]]] = made[name][has_spare]
    made["box"], made["score"], made["added"] = added.boxes.round(2), 0, True
    starts = np.cumsum([0, *map(len, frames)])
    made["frame"] = np.concatenate(frames)[starts[camera[added.before]] + added.frame]
    made = made[~has_spare]
    return made[np.argsort(made["time"], kind="stable")]


def _frames(shots: Sequence[Shot], offset: float) -> tuple[np.ndarray, np.ndarray]:
    """One camera's frame numbers and times, with those that a table leaves out where it has no box."""
    numbers = np.array([shot.frame for shot in shots])
    times = np.array([shot.time + offset for shot in shots])
    steps = np.diff(numbers)
    step = int(np.quantile(steps, 0.25, method="lower")) if len(steps) else 1
    holes = [
        np.arange(numbers[n] + step, numbers[n + 1] - step + 1, step)
        for n in np.flatnonzero((steps >= 2 * step) & (steps < _LONGEST_HOLE * step))
    ]
    every = np.sort(np.concatenate([numbers, *holes]))
    return every, np.interp(every, numbers, times)
