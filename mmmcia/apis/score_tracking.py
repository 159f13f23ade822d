"""A table of tracks scored against a table of labels."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from mmmcia.apis.tracking.recording import views_by_frame
from mmmcia.datasets.readers.delimited import MISSING
from mmmcia.datasets.readers.names import read_names
from mmmcia.datasets.readers.sources import Source, open_table
from mmmcia.datasets.readers.table import Table
from mmmcia.structures import View
from mmmcia.tracking.scores import LabelledImage, tracking_scores
from mmmcia.utils.errors import InputError

_NOTHING = np.zeros((0, 4)), np.zeros(0, str)


def score_tracking(
    labels: Source | Table, tracks: Source | Table, cameras: Sequence[str] | None = None
) -> dict[str, float | int | str]:
    """IDF1, HOTA and MOTA in percent, with their parts, over all cameras at once.

    The frames that count are those with a label in any camera. By default every labelled camera counts.
    """
    truth, result = (own if isinstance(own, Table) else open_table(own) for own in (labels, tracks))
    true_ids, ids = _ids(truth, "identity", "track_id"), _ids(result, "track_id", "identity")
    true_views, views = (views_by_frame(own.scenes(), own.path) for own in (truth, result))
    cameras = list(dict.fromkeys(cameras or true_views))
    if unknown := [camera for camera in cameras if camera not in true_views]:
        raise InputError(f"{truth.path}: no camera {', '.join(unknown)}; choose from {', '.join(true_views)}")
    if not set(cameras) & set(views):
        raise InputError(f"{result.path}: has cameras {', '.join(views)}, and none of {', '.join(cameras)}")
    if missing := [camera for camera in cameras if camera not in views]:
        message = f"{result.path} has no row for camera {', '.join(missing)}, whose labels count as missed"
        warnings.warn(f"{message}; --cameras chooses which to score", stacklevel=2)
    frames = sorted({frame for own in true_views.values() for frame in own})

    def images() -> Iterator[LabelledImage]:
        for camera in cameras:
            for frame in frames:
                yield LabelledImage(
                    *_boxes(truth, true_views[camera].get(frame), true_ids),
                    *_boxes(result, views.get(camera, {}).get(frame), ids),
                )

    return tracking_scores(images()) | {
        "protocol": f"{len(frames):,} labelled frames of {', '.join(cameras)}, boxes overlapping by half"
    }


def _ids(table: Table, *columns: str) -> np.ndarray:
    """(rows,) text from the first of these columns that the table has; "" for none, as which −1 counts."""
    for column in columns:
        if (cells := table.text(column)) is not None:
            # An editor may have left only some cells as 7.0.
            names = (name.removesuffix(".0") for name in read_names(cells, MISSING))
            return np.array(["" if name == "-1" else name for name in names], object)
    raise InputError(f"{table.path}: no column named {columns[0]}")


def _boxes(table: Table, view: View | None, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if view is None or view.rows is None:
        return _NOTHING
    own = ids[view.rows]
    kept = own != ""
    if len(set(own[kept])) < kept.sum():
        raise InputError(
            f"{table.where(view.rows[0])}: an id appears twice in this frame of camera {view.camera}"
        )
    return view.boxes[kept], own[kept].astype(str)
