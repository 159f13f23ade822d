"""The association and retrieval reports: what each page is told about every scene or query."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmmcia.association.detections import label_detections
from mmmcia.structures import Crops, Scene, View
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike
from mmmcia.visualization.drawing import css_colour
from mmmcia.visualization.marks import MISTAKE_LEGEND, blank_size, find_mistakes
from mmmcia.visualization.page import Pictures, write_page
from mmmcia.visualization.rankings import Ranking

DOUBTFUL_UNDER = 0.9
_FIRST_ROW = 2  # as a spreadsheet counts, under the header
_FRAME_SIDE = 960
_CROP_SIDE = 160


def write_association_report(
    path: PathLike,
    scenes: Sequence[Scene],
    object_ids: Sequence[np.ndarray],
    confidences: Sequence[np.ndarray],
    scores: Mapping[str, Any] | None = None,
    *,
    labels: Sequence[Scene] | None = None,
    rows: Sequence[np.ndarray] | None = None,
    provenance: Mapping[str, Any] | None = None,
) -> None:
    """Show every scene: first those with the most wrong and missed boxes, then the most doubtful ones.

    Args:
        object_ids, confidences: For each scene, one value a box.
        scores, provenance: As for `write_page`.
        labels: If the boxes are detections, the labelled boxes, scene for scene and view for view.
        rows: For each scene, each box's place in the result table, from 0. By default the views' own.
    """
    absent = [None] * len(scenes)
    judged = [
        _JudgedScene(*parts)
        for parts in zip(scenes, object_ids, confidences, labels or absent, rows or absent, strict=True)
    ]
    order = sorted(range(len(judged)), key=lambda index: judged[index].sort_key)
    pictures = Pictures(path, _FRAME_SIDE)
    totals = {
        name: sum(scene.counts.get(name, 0) for scene in judged)
        for name in ("boxes", "doubtful", "wrong", "missed")
        if any(name in scene.counts for scene in judged)
    }
    names = {name: name if name == "boxes" else f"{name} boxes" for name in totals}
    objects = {number for ids in object_ids for number in np.asarray(ids).tolist()}
    write_page(
        path,
        "association.html",
        {"scenes": len(scenes), **{names[name]: total for name, total in totals.items()}, **(scores or {})},
        provenance,
        items=[{"name": scenes[i].name, "place": i, "counts": judged[i].counts} for i in order],
        scenes=(judged[i].views(pictures) for i in order),
        pictures=pictures,
        colours={number: css_colour(number) for number in objects},
        totals=totals,
        doubtful_under=DOUBTFUL_UNDER,
        legend=MISTAKE_LEGEND,
    )


class _JudgedScene:
    """A solved scene, with what is doubtful, wrong or missed in it."""

    def __init__(
        self,
        scene: Scene,
        ids: np.ndarray,
        confidence: np.ndarray,
        labels: Scene | None,
        rows: np.ndarray | None,
    ) -> None:
        if len(confidence) != len(scene):
            raise InputError(
                f"scene {scene.name!r} has {len(scene)} boxes, but {len(confidence)} confidences"
            )
        self._missed: Scene | None
        self._scene, self._missed = (scene, None) if labels is None else label_detections(scene, labels)
        self._ids, self._rows = np.asarray(ids), rows
        self._confidence = np.asarray(confidence, float).round(4)  # as in the result table
        self._corrections = find_mistakes(self._scene, self._ids, all_labelled=labels is not None)
        self.counts = {
            "boxes": len(scene),
            "objects": len(np.unique(ids)),
            "doubtful": int((self._confidence < DOUBTFUL_UNDER).sum()),
        }
        if labels is not None or scene.labelled:
            self.counts["wrong"] = int((self._corrections != "").sum())
        if self._missed is not None:
            self.counts["missed"] = len(self._missed)
        faults = self.counts.get("wrong", 0) + self.counts.get("missed", 0)
        self.sort_key = -faults, -self.counts["doubtful"], self._confidence.min(initial=np.inf)

    def views(self, pictures: Pictures) -> list[dict[str, Any]]:
        """Each view's picture, and its ``boxes`` and ``missed`` labels as columns."""
        views = []
        for number, view in enumerate(self._scene.views):
            span = slice(*self._scene.offsets[number : number + 2])
            rows = view.rows if self._rows is None else self._rows[span]
            boxes = _columns(view) | {
                "object": self._ids[span].tolist(),
                "confidence": self._confidence[span].tolist(),
                "correction": self._corrections[span].tolist(),
                "row": None if rows is None else (np.asarray(rows) + _FIRST_ROW).tolist(),
            }
            views.append(
                {
                    "camera": view.camera,
                    "picture": None if view.image is None else pictures.add(view.image),
                    "size": blank_size(view),
                    "boxes": boxes,
                    "missed": {"corners": []}
                    if self._missed is None
                    else _columns(self._missed.views[number]),
                }
            )
        return views


def _columns(view: View) -> dict[str, Any]:
    texts = {"label": view.identities, "class": view.classes}
    known = {name: column.tolist() for name, column in texts.items() if column is not None}
    return {"corners": view.boxes.round(1).tolist(), **known}


def write_retrieval_report(
    path: PathLike,
    ranking: Ranking,
    scores: Mapping[str, Any] | None = None,
    *,
    provenance: Mapping[str, Any] | None = None,
) -> None:
    """Show every query with all its results. ``scores`` and ``provenance`` are as for `write_page`.

    First come the queries with the most wrong results before a right one, and among equals, or without
    labels, those with the lowest best score.
    """
    best = np.where(ranking.indices >= 0, ranking.scores.astype(float), -np.inf).max(axis=1, initial=-np.inf)
    pictures, items = Pictures(path, _CROP_SIDE), []
    stored = set(ranking.gallery.identities.tolist()) - {""}
    present = np.array([identity in stored for identity in ranking.query.identities.tolist()], bool)
    labelled = bool(ranking.matched is not None and stored and (ranking.query.identities != "").any())

    def crop(crops: Crops, row: int) -> list[Any]:
        return [pictures.add(str(crops.images[row])), str(crops.identities[row]), str(crops.cameras[row])]

    misses = _misses(ranking, present) if labelled else np.zeros(len(best), int)
    for row in np.lexsort((best, -misses)).tolist():
        results = ranking.results(row)
        query = crop(ranking.query, row)
        found = [[crop(ranking.gallery, r.index), f"{r.score:.4f}", r.right, r.accepted] for r in results]
        items.append({"place": row, "query": query, "results": found, "present": bool(present[row])})
    counts = {"queries": len(items)}
    if ranking.cut is not None:
        counts["with no match"] = int((~ranking.accepted.any(axis=1)).sum())
    write_page(
        path,
        "retrieval.html",
        {**counts, **(scores or {})},
        provenance,
        items=items,
        pictures=pictures,
        labelled=labelled,
        cut=ranking.cut,
        measure=ranking.measure,
    )


def _misses(ranking: Ranking, present: np.ndarray) -> np.ndarray:
    """(Q,) results before the first right match. A list without one counts as full, unless rightly empty.

    ``present`` says whether the gallery has each query's identity.
    """
    assert ranking.matched is not None
    misses = ((ranking.matched & ranking.accepted).cumsum(axis=1) == 0).sum(axis=1)
    return misses * ((ranking.accepted.any(axis=1) | present) & (ranking.query.identities != ""))
