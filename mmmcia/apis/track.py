"""Videos or boxes in, tracks out: one id for each object, across cameras and time."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmcia.apis.tracking import tables
from mmmcia.apis.tracking.detecting import Classes, class_filter, load_detector
from mmmcia.apis.tracking.geometry import Geometry, rig_of
from mmmcia.apis.tracking.mot import mot_outputs, write_mot
from mmmcia.apis.tracking.offline import link_recording
from mmmcia.apis.tracking.online import link_online
from mmmcia.apis.tracking.recording import Recording, Sources
from mmmcia.apis.tracking.shots import Shot, min_score_of
from mmmcia.datasets.readers.footage import Video, is_address, open_footage
from mmmcia.datasets.readers.row_embeddings import read_row_embeddings
from mmmcia.structures import View
from mmmcia.structures.tracks import Tracks
from mmmcia.tracking.config import TrackerConfig
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, same_file
from mmmcia.utils.progress import progress
from mmmcia.utils.video import video_format

if TYPE_CHECKING:
    from mmmcia.apis.model import Model


def track(
    sources: Sources,
    out: PathLike | None = None,
    *,
    boxes: Sources | None = None,
    classes: Classes = None,
    detector: Any = None,
    model: "Model | None" = None,
    embeddings: PathLike | None = None,
    calibration: Any = None,
    rig: Any = None,
    step: int = 1,
    frame_rate: float | None = None,
    offsets: Mapping[str, float] | None = None,
    online: bool = False,
    min_score: float | None = None,
    config: TrackerConfig | None = None,
    mot: PathLike | None = None,
    video: PathLike | None = None,
    report: PathLike | None = None,
    save_boxes: PathLike | None = None,
    save_rig: PathLike | None = None,
    reading: Mapping[str, Any] | None = None,
    detecting: Mapping[str, Any] | None = None,
    provenance: Mapping[str, str] | None = None,
) -> Tracks:
    """Track a recording, and write the outputs that are named. docs/tracking.md is the manual.

    Args:
        sources: videos, streams or folders of frames, as a list or by camera name; or a table or MOT files of
            boxes.
        out: the table of results.
        boxes: a table or MOT files for those videos, in the place of a detector.
        classes: the names to track; by default all.
        detector: a transformers model's name or folder, MMDetection's `Detector`, or any `FrameDetector`.
        model: an encoder, whose embeddings join the boxes' colours.
        embeddings: an ``.npy`` with a row for each row of the table, in the place of both.
        calibration, rig: as in `associate`. With neither, the cameras are calibrated from motion.
        step: every so many frames are tracked.
        frame_rate: of the numbering of a table or of folders of frames; by default 25.
        offsets: seconds by which cameras' recordings start late; those not named get 0. By default they are
            sought.
        online: use only the past.
        min_score: weaker boxes are ignored; by default 0.3 for a detector's and 0.1 for given ones.
        config: the tracker's times and start score.
        mot, video, report, save_boxes, save_rig: a folder of MOT files, a video, an HTML page, the
            detections, the rig.
        reading, detecting: the options of `open_table` and of `TransformersDetector`.
        provenance: what the report says of the run.

    Raises:
        InputError: An input is unreadable, arguments do not go together, or an output would replace a file
            that another argument names.
    """
    config, wanted, geometry = config or TrackerConfig(), class_filter(classes), Geometry(calibration, rig)
    recording = Recording.open(sources, boxes, frame_rate, step, **(reading or {}))
    cameras, table = recording.cameras, recording.table
    geometry.check(cameras)
    recording.check_classes(wanted)
    if offsets is not None:
        if set(offsets) - set(cameras) or not np.isfinite(list(offsets.values())).all():
            raise InputError(f"offsets must be seconds for some of the cameras {', '.join(cameras)}")
        config = replace(config, max_offset=0.0)
    offsets = {camera: float((offsets or {}).get(camera, 0)) for camera in cameras}
    if table is None and embeddings is not None:
        raise InputError("embeddings belong to the rows of a table of boxes; give one")
    if table is not None and detector is not None:
        raise InputError("give boxes or a detector, not both")
    if model is not None and not recording.footage:
        raise InputError("these boxes have no images for the model to read; give no model")
    if video is not None:
        video_format(video)
    _protect(
        _files(
            [sources, boxes, embeddings, *(own for own in (calibration, rig) if isinstance(own, str | Path))]
        ),
        [out, video, report, save_boxes, save_rig, *(mot_outputs(mot, cameras) if mot else ())],
    )
    for footage in recording.footage.values():
        if isinstance(footage, Video):
            footage.keep = bool(video or report)

    least = min_score_of(min_score, detected=table is None)
    detect = load_detector(detector, wanted, min_score=least, **(detecting or {})) if table is None else None
    vectors = None if table is None or embeddings is None else _finite_rows(embeddings, len(table))
    shots = progress(
        recording.shots(detect, model, vectors, least, wanted, offsets), "Tracking", recording.count
    )
    with _until_interrupted(shots, catch=recording.live or (online and table is None)) as shots:
        tracks = link_online(shots, cameras, geometry, offsets, config) if online else None
        unlinked = list(shots)  # a Ctrl-C during the linking of these aborts it
    if tracks is None:
        tracks = link_recording(unlinked, cameras, geometry, offsets, config)

    if out is not None:
        if table is None:
            tables.write_detected(out, tracks)
        else:
            tables.write_given(out, tracks, table, recording.views)
    if save_boxes is not None:
        tables.write_detected(save_boxes, tracks, with_results=False)
    if mot is not None:
        write_mot(mot, tracks)
    if report is not None:
        from mmmcia.visualization.track_report import write_track_report

        write_track_report(report, tracks, recording.footage, provenance)
    if video is not None:
        from mmmcia.visualization.track_video import write_track_video

        write_track_video(video, tracks, recording.footage, step)
    if save_rig is not None:
        rig_of(tracks).save(save_rig)
    return tracks


def tracked_views(
    tracks: Tracks, sources: Any, min_confidence: float = 0.9, frame_rate: float = 25.0
) -> Iterator[tuple[float, View]]:
    """Each frame's time on the common clock, and its image with the surely tracked boxes, camera by camera.

    A view's ``identities`` are the track ids, so the views can train an encoder. ``sources`` are those of
    `track`.
    """
    footage = open_footage(sources, frame_rate)
    sure = tracks.records[(tracks.records["confidence"] >= min_confidence) & ~tracks.records["added"]]
    images = {(camera, frame): records for camera, frame, records in tracks.images(sure)}
    for camera, own in footage.items():
        for number, _, image in own.frames({frame for name, frame in images if name == camera}.__contains__):
            records, size = images[camera, number], (image.shape[1], image.shape[0])
            yield (
                float(records["time"][0]),
                View(camera, records["box"], image, size, identities=records["track_id"].astype(str)),
            )


def _finite_rows(path: PathLike, rows: int) -> np.ndarray:
    vectors = np.asarray(read_row_embeddings(path, rows))
    if not np.isfinite(vectors).all():
        raise InputError(f"{path}: holds NaN or infinite values")
    return vectors


def _files(sources: Any) -> list[Path]:
    """The files among nested sources, with a folder's MOT files."""
    if isinstance(sources, Mapping | list | tuple):
        return [
            file
            for own in (sources.values() if isinstance(sources, Mapping) else sources)
            for file in _files(own)
        ]
    if sources is None or is_address(sources):
        return []
    path = Path(getattr(sources, "path", sources))
    return list(path.glob("*.txt")) if path.is_dir() else [path] * path.is_file()


def _protect(inputs: list[Path], outputs: list[PathLike | None]) -> None:
    written: list[Path] = []
    for output in map(Path, filter(None, outputs)):
        if any(same_file(output, path) for path in inputs):
            raise InputError(f"{output}: this is one of the inputs; choose another place for the output")
        if any(same_file(output, path) for path in written):
            raise InputError(f"{output}: two outputs have this name; choose another for one")
        written.append(output)


@contextmanager
def _until_interrupted(shots: Iterator[Shot], catch: bool) -> Iterator[Iterator[Shot]]:
    """If ``catch`` is set, the first Ctrl-C ends the shots early, so that what came before it is kept."""
    if not catch or threading.current_thread() is not threading.main_thread():
        yield shots
        return
    stop = threading.Event()

    def interrupt(*_: Any) -> None:
        stop.set()
        signal.signal(signal.SIGINT, before)

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        yield iter(lambda: None if stop.is_set() else next(shots, None), None)
    finally:
        signal.signal(signal.SIGINT, before)
        shots.close()  # type: ignore[attr-defined]
