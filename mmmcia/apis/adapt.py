"""Training an encoder on one's own cameras, without labels."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from mmengine import dist

from mmmcia.apis.track import track, tracked_views
from mmmcia.datasets.readers.table import Table
from mmmcia.datasets.transforms import JointPatchGeneration
from mmmcia.engine import run
from mmmcia.engine.hooks import PseudoLabelHook
from mmmcia.engine.state import last_checkpoint
from mmmcia.models.checkpoint import check_buildable, read_checkpoint, rebuildable, write_checkpoint
from mmmcia.retrieval.clustering import MAX_CROPS_IN_CAMERA
from mmmcia.structures import Crops, View
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, read_arrays, write_arrays
from mmmcia.utils.images import write_image
from mmmcia.utils.progress import progress
from mmmcia.utils.stack import SHIPPED_CONFIGS

_LEAST_CROPS = 50
_MOST_TRACKED_CROPS = 20_000
# Seconds within which two tracks count as seen at one time, and a track gives one crop a camera.
_MOMENT = 0.2
_BLOCKS, _HELD_OUT_EVERY = 24, 8  # of a recording's time


def adapt(
    sources: Any,
    out: PathLike,
    *,
    model: PathLike | None = None,
    split: str | None = None,
    work_dir: PathLike | None = None,
    resume: bool = False,
    options: Mapping[str, Any] | None = None,
    launcher: str = "none",
    **tracking: Any,
) -> list[dict[str, float]]:
    """Write a checkpoint, and return the figures of each round. docs/adapting.md is the manual.

    Args:
        sources: a `Table` of crops, from `open_table`; or videos, as `track` takes them.
        model: a checkpoint to start from, in the place of DINOv2.
        split: only this split of a table.
        work_dir: for the run's checkpoints and the tracks' crops.
        options: overrides of the config, ``_base_/adapt_crops.py`` or ``_base_/adapt_tracks.py``.
        **tracking: arguments of `track`, such as ``boxes``, ``classes`` and ``step``.
    """
    of_crops = isinstance(sources, Table)
    if of_crops and tracking:
        raise InputError(f"{min(tracking)} is for videos, and {sources.path} holds crops")
    crops = _checked_crops(sources, split) if of_crops else None
    folder = Path(work_dir or Path("work_dirs", f"adapt_{Path(out).stem}"))
    if not resume and (last := last_checkpoint(folder)):
        raise InputError(f"{last} is from an earlier run: add --resume, or choose another --work-dir")
    data = folder / "crops.npz"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "crops.lock"):  # of several processes, the first prepares the data for all
        key = _describe(
            sources if crops is None else [crops.images.tolist(), crops.cameras.tolist()], tracking
        )
        if not data.exists() or read_arrays(data).get("key") != key:
            if last_checkpoint(folder):
                raise InputError(f"{folder} was adapting to other input, so it cannot resume on this")
            write_arrays(
                data, key=key, **_of_videos(sources, folder, tracking) if crops is None else _of_crops(crops)
            )
    name = SHIPPED_CONFIGS / "_base_" / ("adapt_crops.py" if of_crops else "adapt_tracks.py")
    config = run.configure(name, options, data_root=data, work_dir=folder, launcher=launcher)
    if model is not None:
        _start_from(config, model)
    runner = run.train(config, resume)
    if dist.is_main_process():
        trained = read_checkpoint(str(last_checkpoint(folder)))
        write_checkpoint(
            out, **{key: trained[key] for key in ("state_dict", "model", "patch", "fitted", "meta")}
        )
    return next(hook.history for hook in runner.hooks if isinstance(hook, PseudoLabelHook))


def _describe(*inputs: Any) -> str:
    """A digest that changes when an argument, or a file that one names, does."""

    def stamped(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: stamped(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(stamped, value))
        if isinstance(value, str | Path) and Path(value).is_file():
            return Path(value).name, Path(value).stat().st_size
        return str(value) if isinstance(value, str | Path | int | float | None) else ""

    return hashlib.sha256(json.dumps(stamped(inputs)).encode()).hexdigest()


def _checked_crops(table: Table, split: str | None) -> Crops:
    crops, column = table.crops(), table.column("split")
    if split is not None:  # without identities, only the table's own column can say
        crops = crops.select(
            np.zeros(len(crops), bool) if column is None else np.char.lower(column.astype(str)) == split
        )
    names, counts = np.unique(crops.cameras, return_counts=True)
    if len(crops) < _LEAST_CROPS:
        raise InputError(
            f"{table.path}: adapting needs at least {_LEAST_CROPS} crops, and there are {len(crops)}"
        )
    if counts.max() > MAX_CROPS_IN_CAMERA:
        camera = str(names[counts.argmax()])
        raise InputError(
            f"{table.path}: camera {camera!r} has {counts.max():,} crops; "
            f"the limit is {MAX_CROPS_IN_CAMERA:,}"
        )
    return crops


def _of_crops(crops: Crops) -> dict[str, np.ndarray]:
    unknown, cameras = np.zeros(len(crops), bool), np.unique(crops.cameras, return_inverse=True)[1]
    return {
        "image": crops.images,
        "camera": crops.cameras,
        "track": unknown.astype(str),
        "occasion": cameras,
        "held_out": unknown,
    }


def _of_videos(sources: Any, folder: Path, tracking: dict[str, Any]) -> dict[str, np.ndarray]:
    """Track, and save the crops of the sure boxes."""
    tracks = track(sources, **tracking)
    interval = _MOMENT
    while _count_crops(tracks.records, interval) > _MOST_TRACKED_CROPS:
        interval *= 1.5
    views = tracked_views(tracks, sources, frame_rate=tracking.get("frame_rate") or 25)
    return save_crops(views, tracks.records["time"][tracks.records["track_id"] >= 0], folder, interval)


def save_crops(
    views: Iterable[tuple[float, View]],
    times: np.ndarray,
    folder: Path,
    interval: float = _MOMENT,
    margins: tuple[float, float] = (-0.05, 0.35),
) -> dict[str, np.ndarray]:
    """The arrays of `UnlabelledCrops`, from views at ``times``: one crop of an identity each ``interval``.

    Args:
        margins: the least and the most by which each edge of a training crop moves out, as a share of the
            box's shorter side. Trained on one detector's tight boxes, a model fails on other people's.
    """
    rows: list[tuple[str, str, str, int, bool]] = []
    taken, cutter, rng = set(), JointPatchGeneration(zoom_out=1), np.random.default_rng(0)
    all_moments = np.unique((times / _MOMENT).round())
    for time, view in progress(views, "Cutting crops"):
        assert view.identities is not None and isinstance(view.image, np.ndarray)
        moment = int(all_moments.searchsorted(round(time / _MOMENT)))
        validates = moment * _BLOCKS // len(all_moments) % _HELD_OUT_EVERY == _HELD_OUT_EVERY // 2
        shorter = (view.boxes[:, 2:] - view.boxes[:, :2]).min(1, keepdims=True)
        loose = view.boxes + shorter * [-1, -1, 1, 1] * rng.uniform(*margins, view.boxes.shape)
        windows = cutter.windows(view.boxes if validates else loose, view.size)
        for identity, (x1, y1, x2, y2) in zip(view.identities, windows, strict=True):
            if (slot := (view.camera, identity, round(time / interval))) not in taken:
                taken.add(slot)
                path = (folder / "crops" / f"{len(rows):05}.png").absolute()
                write_image(path, view.image[y1:y2, x1:x2])
                rows.append((str(path), view.camera, identity, moment, validates))
    if len(rows) < _LEAST_CROPS:
        raise InputError(
            f"adapting needs at least {_LEAST_CROPS} surely tracked boxes, and there are {len(rows)}"
        )
    images, cameras, identities, moments, held_out = map(np.array, zip(*rows, strict=True))
    # In two cameras, two tracks may be one object that tracking did not join. In one image, they cannot.
    occasions = np.unique(np.column_stack([moments, cameras]), axis=0, return_inverse=True)[1].ravel()
    if len(set(zip(occasions, identities, strict=True))) == occasions.max() + 1:
        raise InputError("no camera sees two tracks at one time, so nothing shows what tells objects apart")
    sightings = set(zip(identities[held_out], cameras[held_out], strict=True))
    if len(sightings) == len(set(identities[held_out])):  # none is in two cameras, so any crop is a match
        cameras = np.full(len(cameras), "")
    return {
        "image": images,
        "camera": cameras,
        "track": identities,
        "occasion": occasions,
        "held_out": held_out,
    }


def _count_crops(records: np.ndarray, interval: float) -> int:
    slots = np.column_stack([records["camera"], records["track_id"], (records["time"] / interval).round()])
    return len(np.unique(slots[records["track_id"] >= 0], axis=0))


def _start_from(config: Any, path: PathLike) -> None:
    """Its network and patch, under our loss. Its classifier has no use without identities."""
    checkpoint = read_checkpoint(path)
    check_buildable(checkpoint, path)
    if checkpoint["patch"].get("zoom_out", 2) != 1 or "P3DE" in str(checkpoint["model"].get("neck")):
        raise InputError(f"{path} reads a box's place or surroundings, and adapting trains on crops alone")
    plain_head = {"loss_id": None, "num_classes": None, "bn_neck": False, "after_neck": False}
    head = checkpoint["model"]["head"] | plain_head | {"loss_metric": config.model.head.loss_metric}
    if "mmpretrain" in head["type"] or head["type"].endswith("ClsHead"):
        head = {**config.model.head, "in_channels": head["in_channels"]}
    config.model, config.patch = rebuildable(checkpoint["model"] | {"head": head}), checkpoint["patch"]
    config.load_from = str(path)
    config.optim_wrapper.paramwise_cfg = {"layer_decay_rate": 1.0}  # any backbone, and no new head
