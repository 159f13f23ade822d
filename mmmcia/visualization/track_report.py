"""One HTML page for a recording: the doubtful joins, a map to play, and each track's timeline and crops."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from mmmcia.datasets.readers.footage import Footage
from mmmcia.structures.tracks import Tracks
from mmmcia.utils.files import PathLike
from mmmcia.utils.progress import progress
from mmmcia.visualization.drawing import css_colour, fitted_size
from mmmcia.visualization.page import data_url, write_page
from mmmcia.visualization.track_map import track_paths

_DOUBTFUL_UNDER, _MOST_JOINS = 0.95, 60
_MOST_CROPS, _CROPS_A_TRACK, _CROP_SIDE = 4000, 8, 112
_MOST_POINTS = 200_000  # on the maps
_PAUSE = 1.0  # seconds without a box that break a timeline's bar


def write_track_report(
    path: PathLike,
    tracks: Tracks,
    footage: Mapping[str, Footage],
    provenance: Mapping[str, str] | None = None,
) -> None:
    """``footage`` gives the crops; a camera without it has none. ``provenance`` is as for `write_page`."""
    records = tracks.records
    tracked = np.flatnonzero(records["track_id"] >= 0)
    tracked = tracked[np.lexsort((records["time"][tracked], records["track_id"][tracked]))]
    ids, starts = np.unique(records["track_id"][tracked], return_index=True)
    members = np.split(tracked, starts[1:]) if len(tracked) else []
    doubtful = tracks.joins[tracks.joins["probability"] < _DOUBTFUL_UNDER]
    joins = doubtful[:_MOST_JOINS]
    shown = [
        _representatives(
            own[~records["added"][own]], records, max(1, min(_CROPS_A_TRACK, _MOST_CROPS // len(ids)))
        )
        for own in members
    ]
    crops = _crops(tracks, footage, np.concatenate([joins["first"], joins["second"], *shown]))

    def box(index: int) -> dict[str, Any]:
        record = records[index]
        return {
            "camera": tracks.cameras[record["camera"]],
            "frame": int(record["frame"]),
            "time": round(float(record["time"]), 2),
            "crop": crops.get(index),
        }

    paths = track_paths(tracks)
    stride = 1 + sum(len(path.times) for path in paths) // _MOST_POINTS
    data = {
        "start": float(records["time"][tracked].min()) if len(tracked) else 0,
        "end": float(records["time"][tracked].max()) if len(tracked) else 0,
        "cameras": tracks.cameras,
        "maps": [
            [n, [camera for camera, own in tracks.maps.items() if own == n]]
            for n in sorted(set(tracks.maps.values()))
        ],
        "paths": [
            [p.track_id, p.map, p.times[::stride].tolist(), p.points[::stride].round(3).tolist()]
            for p in paths
        ],
        "joins": [
            {
                "track": int(records["track_id"][first]),
                "probability": float(probability),
                "boxes": sorted([box(first), box(second)], key=lambda own: own["time"]),
            }
            for first, second, probability in joins.tolist()
        ],
        "tracks": [
            {
                "id": track,
                "colour": css_colour(track),
                "class": tracks.classes[records["class"][own[0]]],
                "boxes": len(own),
                "added": int(records["added"][own].sum()),
                "confidence": float(records["confidence"][own].mean()),
                "bars": _bars(records[own]),
                "crops": [box(index) for index in some.tolist() if index in crops],
            }
            for track, own, some in zip(ids.tolist(), members, shown, strict=True)
        ],
    }
    figures = {
        "tracks": len(ids),
        "boxes": len(tracked),
        "added": int(records["added"].sum()),
        "rejected": len(records) - len(tracked),
        "doubtful joins": len(doubtful),
    }
    found = {
        "offsets": ", ".join(
            f"{camera} {round(offset, 2) + 0.0:+.2f} s" for camera, offset in tracks.offsets.items()
        )
    }
    write_page(
        path,
        "tracking.html",
        figures | found,
        provenance,
        data=data,
        doubtful=len(doubtful),
        limit=round(100 * _DOUBTFUL_UNDER),
    )


def _representatives(own: np.ndarray, records: np.ndarray, count: int) -> np.ndarray:
    """The best-scoring box of each of so many stretches of a track, with the cameras taking turns."""
    chosen = []
    for turn, part in enumerate(np.array_split(own, min(count, len(own))) if len(own) else []):
        cameras = np.unique(records["camera"][part])
        part = part[records["camera"][part] == cameras[turn % len(cameras)]]
        chosen.append(part[records["score"][part].argmax()])
    return np.array(chosen, int)


def _bars(records: np.ndarray) -> list[list[float]]:
    """The camera, start and end of each stretch in which a camera sees the track."""
    bars = []
    for camera in np.unique(records["camera"]).tolist():
        times = records["time"][records["camera"] == camera]
        bars += [
            [camera, round(run[0], 2), round(run[-1], 2)]
            for run in np.split(times, np.flatnonzero(np.diff(times) > _PAUSE) + 1)
        ]
    return bars


def _crops(tracks: Tracks, footage: Mapping[str, Footage], indices: np.ndarray) -> dict[int, str]:
    """Pictures of these records, as data URLs, from one pass over each camera's footage."""
    wanted: dict[str, dict[int, list[int]]] = {camera: defaultdict(list) for camera in tracks.cameras}
    for index in np.unique(indices).tolist():
        record = tracks.records[index]
        wanted[tracks.cameras[record["camera"]]][int(record["frame"])].append(index)
    crops = {}
    for camera in progress([camera for camera in footage if wanted[camera]], "Cutting crops"):
        own, last = wanted[camera], max(wanted[camera])
        for number, _, image in footage[camera].frames(own.__contains__):
            for index in own[number]:
                x1, y1, x2, y2 = np.clip(
                    tracks.records["box"][index], 0, np.tile(image.shape[1::-1], 2) - 1
                ).astype(int)
                crop = Image.fromarray(image[y1 : y2 + 1, x1 : x2 + 1])
                crops[index] = data_url(
                    crop.resize(fitted_size(crop.size, _CROP_SIDE), Image.Resampling.BILINEAR)
                )
            if number == last:
                break
    return crops
