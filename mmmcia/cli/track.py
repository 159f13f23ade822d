"""``mmmcia track`` and ``mmmcia score tracking``."""

from argparse import Namespace
from typing import Any

import numpy as np

from mmmcia import apis
from mmmcia.apis.tracking.shots import min_score_of
from mmmcia.cli.imports import quick_imports
from mmmcia.cli.model import model_of
from mmmcia.cli.output import print_table, report_scores
from mmmcia.cli.provenance import provenance
from mmmcia.datasets.readers.footage import camera_names, public_name
from mmmcia.structures.tracks import Tracks
from mmmcia.tracking.config import TrackerConfig
from mmmcia.utils.errors import InputError

_OPTIONS = (
    "boxes",
    "classes",
    "embeddings",
    "calibration",
    "rig",
    "step",
    "frame_rate",
    "online",
    "min_score",
)
_OUTPUTS = ("mot", "video", "report", "save_boxes", "save_rig")


def track(args: Namespace) -> None:
    settings = vars(args)
    shown = {
        name: value
        for name, value in settings.items()
        if value is not None and name not in ("names", *_OUTPUTS)
    }
    shown["sources"] = [public_name(source) for source in args.sources]
    tracks = apis.track(
        _sources(args),
        args.out,
        detector=_detector(args),
        model=model_of(args) if args.model else None,
        offsets=dict(args.offsets) if args.offsets else None,
        config=TrackerConfig(start_score=args.start_score, max_fill=args.max_fill),
        reading={name: settings[name] for name in ("images", "pattern", "box_format", "box_units")},
        detecting={"size": args.detector_size, "device": args.device, "precision": args.precision},
        provenance=provenance(Namespace(**shown)),
        **{name: settings[name] for name in (*_OPTIONS, *_OUTPUTS)},
    )
    summarise(tracks, args.out)


def summarise(tracks: Tracks, out: object) -> None:
    ids, cameras = tracks.records["track_id"], tracks.records["camera"]
    added, rejected = np.count_nonzero(tracks.records["added"]), np.count_nonzero(ids < 0)
    counts = np.bincount(cameras[ids >= 0], minlength=len(tracks.cameras)).tolist()
    rows = (
        [name, count, round(tracks.offsets[name], 2) + 0.0, tracks.maps.get(name)]
        for name, count in zip(tracks.cameras, counts, strict=True)
    )
    print_table("Cameras", ["camera", "tracked boxes", "offset (s)", "map"], rows)
    if len(set(tracks.maps.values())) > 1:
        print(
            "Cameras on different maps were not found to share any ground. Only appearance links them, "
            "at the offsets shown."
        )
    print(
        f"{out}: {len(np.unique(ids[ids >= 0])):,} tracks of {len(ids) - rejected:,} boxes ({added:,} "
        f"added); {rejected:,} boxes rejected"
    )


def score(args: Namespace) -> None:
    report_scores(apis.score_tracking(args.labels, args.tracks, args.cameras), args.out)


def _sources(args: Namespace) -> Any:
    if not any(args.names):
        return args.sources
    names = [
        name or next(iter(camera_names([source])))
        for name, source in zip(args.names, args.sources, strict=True)
    ]
    if len(set(names)) < len(names):
        raise InputError(f"two sources have one camera name: {', '.join(names)}")
    return dict(zip(names, args.sources, strict=True))


def _detector(args: Namespace) -> Any:
    if len(names := args.detector or [None]) > 2:
        raise InputError("--detector takes a name, or a config and a checkpoint; put the videos before it")
    if len(names) == 1:
        return names[0]
    with quick_imports():
        from mmmcia.apis import Detector

    return Detector(names[0], names[1], args.device, min_score_of(args.min_score, detected=True))
