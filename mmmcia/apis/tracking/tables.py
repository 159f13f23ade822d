"""Tracks as a table: a new one, or the user's with more columns."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mmmcia.datasets.readers.boxes import BOX_UNITS
from mmmcia.datasets.readers.columns import BOX_COLUMNS
from mmmcia.datasets.readers.delimited import number_cells, write_table
from mmmcia.datasets.readers.table import Table
from mmmcia.structures import View
from mmmcia.structures.tracks import Tracks
from mmmcia.utils.blocks import blocks
from mmmcia.utils.files import PathLike

_RESULTS = ("track_id", "confidence", "map_x", "map_y", "added")
_COPIED = ("camera", "class", "image_width", "image_height")  # to an added box's row, from its track's


def write_detected(path: PathLike, tracks: Tracks, with_results: bool = True) -> None:
    """A new table of the boxes. Without results, it holds the detections alone."""
    scored = bool(np.isfinite(tracks.records["score"][:1]).all())

    def rows() -> Iterator[tuple]:
        for block in blocks(len(tracks), 10_000):
            part = tracks.records[block]
            part = part if with_results else part[~part["added"]]
            columns = [
                part["frame"].tolist(),
                [tracks.cameras[camera] for camera in part["camera"]],
                *map(number_cells, part["box"].T),
            ]
            if scored:
                columns.append(number_cells(part["score"]))
            columns.append([tracks.classes[own] for own in part["class"]])
            yield from zip(*columns, *(_results(part) if with_results else ()), strict=True)

    header = ["scene", "camera", *BOX_COLUMNS, *(["score"] if scored else []), "class"]
    write_table(path, [*header, *(_RESULTS if with_results else ())], rows())


def write_given(path: PathLike, tracks: Tracks, table: Table, views: dict[str, dict[int, View]]) -> None:
    """The user's rows as they were, with the results; then the added boxes, in the same form."""
    given, added = (tracks.records[tracks.records["added"] == flag] for flag in (False, True))
    records = np.zeros(len(table), given.dtype)
    records["track_id"], records["confidence"], records["position"] = -1, np.nan, np.nan
    records[given["row"]] = given
    if len(added):
        table = _with_added(table, added, tracks, views)
    table.write_with(path, dict(zip(_RESULTS, _results(np.concatenate([records, added])), strict=True)))


def _results(records: np.ndarray) -> list[list]:
    """The columns that `_RESULTS` names."""
    ids = [None if own < 0 else own for own in records["track_id"].tolist()]
    return [
        ids,
        records["confidence"].round(3).tolist(),
        *records["position"].round(3).T.tolist(),
        records["added"].astype(int).tolist(),
    ]


def _with_added(table: Table, added: np.ndarray, tracks: Tracks, views: dict[str, dict[int, View]]) -> Table:
    """The table with a row for each ``added`` record, spelled like its own."""
    rows, frames, places = added["row"].tolist(), added["frame"].tolist(), table.columns.places
    more = [[""] * len(added) for _ in table.header]
    for place in (places[name] for name in _COPIED if name in places):
        more[place] = [table.cells[place][row] for row in rows]
    # A frame that the table has keeps its spelling and its image.
    first_rows = {
        (camera, frame): view.rows[0]
        for camera, own in views.items()
        for frame, view in own.items()
        if view.rows is not None and len(view)
    }
    scenes = table.cells[places["scene"]]
    names = {frame: scenes[row] for (_, frame), row in first_rows.items()}
    more[places["scene"]] = [
        names.get(frame) or _renumbered(scenes[row], frame) for frame, row in zip(frames, rows, strict=True)
    ]
    if "image" in places:
        own = (
            first_rows.get((tracks.cameras[camera], frame))
            for camera, frame in zip(added["camera"], frames, strict=True)
        )
        more[places["image"]] = ["" if row is None else table.cells[places["image"]][row] for row in own]
    if "score" in places and any(table.cells[places["score"]]):
        more[places["score"]] = ["0"] * len(added)

    numbers = _as_the_table_has_boxes(table, added, tracks)
    for place, values in zip(table.columns.box, numbers.round(6).T, strict=True):
        more[place] = [cell.replace(".", table.decimal_mark) for cell in number_cells(values)]
    lines = table.lines
    return replace(
        table,
        cells=[[*cells, *extra] for cells, extra in zip(table.cells, more, strict=True)],
        lines=np.append(lines, lines[rows])
        if isinstance(lines, np.ndarray)
        else [*lines, *["an added box"] * len(added)],
        stated_sizes=None
        if table.stated_sizes is None
        else np.vstack([table.stated_sizes, table.stated_sizes[rows]]),
    )


def _as_the_table_has_boxes(table: Table, added: np.ndarray, tracks: Tracks) -> np.ndarray:
    """(n, 4) in the table's format and units; the inverse of `to_corners`."""
    start, length = added["box"][:, :2], added["box"][:, 2:] - added["box"][:, :2] + 1
    side = BOX_UNITS[table.units]
    forms = {
        "xyxy": (start, start + length - (side is None)),
        "xywh": (start, length),
        "cxcywh": (start + length / 2, length),
    }
    numbers = np.hstack(forms[str(table.box_format or table.columns.box_format)])
    if side:
        sizes = np.array([tracks.sizes[tracks.cameras[camera]] for camera in added["camera"]])
        numbers = numbers * side / np.tile(sizes, 2)
    return numbers


def _renumbered(name: str, frame: int) -> str:
    """Another frame's name, in the style of this one."""
    return re.sub(
        r"[0-9]+", lambda old: str(frame).zfill(len(old[0]) * old[0].startswith("0")), name, count=1
    )
