"""Tracking beside ByteTrack: python -m benchmarks tracking tracking-videos tracking-speed …

Real recordings are read from ../shared/data. The others are generated.
"""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import Figures, beside, timed
from benchmarks.tracking_baselines import Ids, Views, bytetrack, foot_points, merged
from mmmcia.apis import Tracker, score_tracking, track
from mmmcia.apis.tracking.recording import views_by_frame
from mmmcia.datasets.generated.videos import generate_recording
from mmmcia.datasets.generated.walkers import Yard
from mmmcia.datasets.readers.columns import BOX_COLUMNS
from mmmcia.datasets.readers.delimited import write_table
from mmmcia.datasets.readers.footage import Video
from mmmcia.datasets.readers.sources import open_table, read_scenes
from mmmcia.structures import View
from mmmcia.structures.tracks import Tracks
from mmmcia.utils.video import video_writer

DATA = Path(__file__).parents[2] / "shared" / "data"
_GATES, _MIN_SCORES = (0.4, 0.7, 1.0, 1.5), (0.5, 0.95)  # a baseline gets its best; gates are in sizes
_CUT = 3.0  # seconds


def accuracy(work: Path) -> Figures:
    """IDF1 and HOTA from boxes. The baselines are lent the ground that our tracker found."""
    figures, out, rig = {}, work / "tracks.csv", work / "rig.json"
    for name, (boxes, labels, options) in _recordings(work).items():
        views = _views(boxes)
        tracks = track(boxes, out, save_rig=rig, **options)
        figures[name] = {"default": _score(labels, out, views)}
        track(boxes, out, rig=rig, online=True, offsets=tracks.offsets, **options)
        figures[name]["online"] = _score(labels, out, views)
        if name == "wildtrack":
            cameras = {
                view.camera: view.calibration for view in read_scenes(DATA / "wildtrack-labels")[0].views
            }
            track(boxes, out, calibration=cameras, **options)
            figures[name]["calibrated"] = _score(labels, out, views)
        figures[name] |= _baselines(views, labels, tracks, options["frame_rate"], out)
    return figures


def videos(work: Path) -> Figures:
    """Every fifth frame of the terrace videos through the default detector; then with one's start cut."""
    terrace, cameras = DATA / "rigs" / "terrace", ("c0", "c1")
    sources, labels = [terrace / f"{camera}.mp4" for camera in cameras], terrace / "labels.csv"
    out, boxes, rig = work / "tracks.csv", work / "detected.csv", work / "rig.json"
    tracks = track(sources, out, classes="person", step=5, save_boxes=boxes, save_rig=rig)
    figures = {"default": _score(labels, out, cameras)}
    track(sources, out, boxes=boxes, rig=rig, online=True)
    figures["online"] = _score(labels, out, cameras)
    figures |= _baselines(_views(boxes), labels, tracks, 25, out)

    whole, skipped = Video(str(sources[1])), round(_CUT * 25)
    with video_writer(work / "c1.mp4", tracks.sizes["c1"], whole.rate) as write:
        for frame in whole.frames(lambda number: number >= skipped):
            write(frame.image)
    cut = track([sources[0], work / "c1.mp4"], classes="person", step=5)
    records = cut.records[cut.records["track_id"] >= 0]
    _write(
        out,
        (
            (frame + skipped * (camera == "c1"), camera, own["box"], own["track_id"])
            for camera, frame, own in cut.images(records)
        ),
    )
    return figures | {
        "cut": _score(labels, out, cameras) | {"offset error in frames": 25 * (cut.offsets["c1"] - _CUT)}
    }


def video_speed(work: Path, step: int = 20) -> Figures:
    """Beside the same detector at the same size in transformers' pipeline, with ByteTrack after it."""
    import transformers
    from PIL import Image

    from mmmcia.models.detectors.hugging_face import DEFAULT_DETECTOR, TransformersDetector

    sources = {camera: DATA / "rigs" / "terrace" / f"{camera}.mp4" for camera in ("c0", "c1")}
    detector, pipeline = TransformersDetector(), transformers.pipeline("object-detection", DEFAULT_DETECTOR)
    pipeline.image_processor.size = detector.input_size(288, 360)
    with timed() as baseline:
        views: dict[str, dict[int, View]] = {camera: {} for camera in sources}
        for camera, source in sources.items():
            for number, _, image in Video(str(source)).frames(lambda number: number % step == 0):
                found = [
                    own for own in pipeline(Image.fromarray(image), threshold=0.3) if own["label"] == "person"
                ]
                corners = np.array([list(own["box"].values()) for own in found], float).reshape(-1, 4)
                views[camera][number] = View(
                    camera, corners, scores=np.array([own["score"] for own in found])
                )
        bytetrack(views, 25)
    with timed() as ours:
        track(sources, work / "tracks.csv", detector=detector, classes="person", step=step)
    return beside(baseline, ours=ours)


def speed(work: Path) -> Figures:
    """Process time from boxes in memory, as a multiple of ByteTrack's in every camera."""
    figures = {}
    for name, (boxes, _, options) in _recordings(work).items():
        table, rate, rig = open_table(boxes), options["frame_rate"], work / "rig.json"
        views = views_by_frame(table.scenes(), boxes)
        track(table, frame_rate=rate, save_rig=rig)
        moments: dict[int, dict[str, Any]] = {
            frame: {} for frame in sorted({f for own in views.values() for f in own})
        }
        for camera, own in views.items():
            for frame, view in own.items():
                moments[frame][camera] = view.boxes, view.scores

        def online(moments: dict = moments, rate: float = rate, rig: Path = rig) -> None:
            tracker = Tracker(rig=rig)
            for frame, boxes in moments.items():
                tracker.update(None, boxes, time=frame / rate)

        baseline, ours, whole = _least_times(
            lambda v=views, r=rate: bytetrack(v, r), online, lambda t=table, r=rate: track(t, frame_rate=r)
        )
        figures[name] = {
            "ByteTrack ms a moment": 1000 * baseline / len(moments),
            "online ×": ours / baseline,
            "default ×": whole / baseline,
        }
    return figures


def growth(work: Path) -> Figures:
    """Online memory over an hour, and the default's time at ten times the length. People come and go."""
    yard, rng, memory = Yard(10, 4, frame_rate=5, turnover=60), np.random.default_rng(0), {}
    tracker = Tracker(calibration=yard.rig(), frame_rate=yard.frame_rate)
    tracemalloc.start()
    for frame, sights in enumerate(islice(yard.sights(), round(3600 * yard.frame_rate)), 1):
        found = {camera: yard.detect(sight, rng) for camera, sight in sights.items()}
        looks = {
            c: np.array([yard.clothes(own + 1).ravel() for own in f[2]]) + rng.normal(0, 15, (len(f[2]), 9))
            for c, f in found.items()
            if len(f[2])
        }
        tracker.update(None, {camera: own[:2] for camera, own in found.items()}, embeddings=looks)
        if frame % (600 * yard.frame_rate) == 0:
            memory[f"minute {frame / 60 / yard.frame_rate:.0f}"] = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.reset_peak()
    tracemalloc.stop()
    seconds = {}
    for minutes in (3, 30):
        generate_recording(work, yard, 60 * minutes, videos=False)
        table = open_table(work / "detections.csv")
        table.scenes()
        (seconds[f"{minutes} minutes"],) = _least_times(
            lambda t=table: track(t, frame_rate=yard.frame_rate), repeats=2
        )
    return {
        "online peak MB": memory,
        "default seconds": seconds,
        "default ×": seconds["30 minutes"] / seconds["3 minutes"],
    }


def _recordings(work: Path) -> dict[str, tuple[Path, Path, dict[str, Any]]]:
    """Each one's boxes, labels and options."""
    rigs, rng = DATA / "rigs", np.random.default_rng(0)
    views = [
        (int(scene.name), view) for scene in read_scenes(DATA / "wildtrack-labels") for view in scene.views
    ]
    _write(
        work / "wildtrack.csv", ((frame, view.camera, view.boxes, view.identities) for frame, view in views)
    )
    noisy = (
        replace(
            v,
            boxes=v.boxes
            + 0.05 * np.tile(v.boxes[:, 2:] - v.boxes[:, :2], 2) * rng.normal(size=v.boxes.shape),
        )
        for _, v in views
    )
    _write(
        work / "noisy.csv",
        ((frame, v.camera, v.boxes, v.identities) for (frame, _), v in zip(views, noisy, strict=True)),
    )
    labelled = {
        name: (rigs / name / "labels.csv", rate)
        for name, rate in (("terrace", 25), ("garden", 30), ("court", 25))
    }
    return {
        **{name: (path, path, {"frame_rate": rate}) for name, (path, rate) in labelled.items()},
        "wildtrack": (work / "noisy.csv", work / "wildtrack.csv", {"frame_rate": 10}),
        "terrace detections": (
            rigs / "terrace" / "detections.csv",
            labelled["terrace"][0],
            {"frame_rate": 25},
        ),
        **{
            name: (path, path, {"frame_rate": 4, "embeddings": path.with_suffix(".npy")})
            for name in ("cmc2", "cmc3")
            for path in [rigs / "cmc" / f"{name}.csv"]
        },
    }


def _baselines(views: Views, labels: Path, tracks: Tracks, frame_rate: float, out: Path) -> Figures:
    def score(ids: Ids) -> Figures:
        _write(
            out,
            ((frame, c, views[c][frame].boxes[own >= 0], own[own >= 0]) for (c, frame), own in ids.items()),
        )
        return _score(labels, out, views)

    alone = bytetrack(views, frame_rate)
    scored = any(view.scores is not None for own in views.values() for view in own.values())
    tries = {
        "ByteTrack": [alone],
        "ByteTrack merged": (merged(views, alone, tracks.homographies, gate) for gate in _GATES),
        "foot points": (
            foot_points(views, tracks.homographies, gate, least, frame_rate)
            for gate, least in product(_GATES, _MIN_SCORES if scored else [0])
        ),
    }
    return {name: max(map(score, own), key=lambda figures: figures["IDF1"]) for name, own in tries.items()}


def _views(path: Path) -> Views:
    return views_by_frame(read_scenes(path), path)


def _score(labels: Path, tracks: Path, cameras: Any) -> Figures:
    scores = score_tracking(labels, tracks, list(cameras))
    return {name: scores[name] for name in ("IDF1", "HOTA")}


def _write(path: Path, images: Iterator[tuple[int, str, np.ndarray, Any]]) -> None:
    rows = (
        (frame, camera, *box, own)
        for frame, camera, boxes, ids in images
        for box, own in zip(boxes.round(2).tolist(), ids, strict=True)
    )
    write_table(path, ["scene", "camera", *BOX_COLUMNS, "identity"], rows)


def _least_times(*jobs: Callable[[], object], repeats: int = 4) -> list[float]:
    """Each job's least process time, with the jobs taking turns."""
    times = np.zeros((repeats, len(jobs)))
    for place in np.ndindex(times.shape):
        start = time.process_time()
        jobs[place[1]]()
        times[place] = time.process_time() - start
    return times.min(axis=0).tolist()
