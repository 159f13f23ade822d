"""Self-contained HTML pages that show the worst results first."""

import base64
import io
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from mmmcia.structures import Crops, Scene
from mmmcia.utils.errors import InputError
from mmmcia.utils.files import PathLike, atomic_write
from mmmcia.visualization.drawing import load_fitted
from mmmcia.visualization.marks import MISTAKE_LEGEND, find_mistakes, grid_columns, scene_panels
from mmmcia.visualization.rankings import Ranking, describe

MAX_SCENES = 20
MAX_QUERIES = 50
MAX_RESULTS = 20
_THUMBNAIL = 128


def write_association_report(
    path: PathLike,
    scenes: Sequence[Scene],
    object_ids: Sequence[np.ndarray],
    confidences: Sequence[np.ndarray],
    scores: Mapping[str, Any] | None = None,
) -> None:
    """Show the `MAX_SCENES` scenes with the most mistakes, and among equals the lowest mean confidence.

    Args:
        object_ids, confidences: for each scene, one value a box.
        scores: figures for the top of the page. Breakdowns among them are left out.
    """
    keys = []
    for scene, ids, confidence in zip(scenes, object_ids, confidences, strict=True):
        if len(confidence) != len(scene):
            raise InputError(
                f"scene {scene.name!r} has {len(scene)} boxes, but {len(confidence)} confidences"
            )
        mistakes = np.count_nonzero(find_mistakes(scene, ids))
        keys.append((-mistakes, np.mean(confidence) if len(scene) else np.inf))
    shown = [
        {
            "name": scenes[i].name,
            "boxes": len(scenes[i]),
            "objects": len(np.unique(object_ids[i])),
            "mistakes": -keys[i][0] if scenes[i].labelled else None,
            "confidence": keys[i][1],
            "columns": grid_columns(scenes[i]),
            "views": zip(
                scene_panels(scenes[i], object_ids[i]), scenes[i].split(confidences[i]), strict=False
            ),
        }
        for i in sorted(range(len(keys)), key=keys.__getitem__)[:MAX_SCENES]
    ]
    labelled = any(scene.labelled for scene in scenes)
    _write_page(
        path,
        "association.html",
        scores,
        shown=shown,
        total=len(keys),
        labelled=labelled,
        legend=MISTAKE_LEGEND,
    )


def write_retrieval_report(path: PathLike, ranking: Ranking, scores: Mapping[str, Any] | None = None) -> None:
    """Show `MAX_RESULTS` results for the `MAX_QUERIES` worst queries.

    Those have the most wrong results before the first right one, and among equals the lowest best score.
    """
    best = np.where(ranking.indices >= 0, ranking.scores.astype(float), -np.inf).max(axis=1, initial=-np.inf)
    shown = [
        {
            "query": _crop(ranking.query, row),
            "results": [
                (item, _crop(ranking.gallery, item.index)) for item in ranking.results(row)[:MAX_RESULTS]
            ],
        }
        for row in np.lexsort((best, -_misses(ranking)))[:MAX_QUERIES].tolist()
    ]
    labelled = ranking.matched is not None
    _write_page(
        path, "retrieval.html", scores, shown=shown, total=len(best), labelled=labelled, limit=MAX_RESULTS
    )


def _misses(ranking: Ranking) -> np.ndarray:
    """(Q,) results before the first right one. A list without any counts as full, unless rightly empty."""
    identities = ranking.query.identities
    if ranking.matched is None:
        return np.zeros(len(identities), int)
    listed = ranking.indices >= 0
    misses = ((ranking.matched & listed).cumsum(axis=1) == 0).sum(axis=1)
    answerable = listed.any(axis=1) | np.isin(identities, ranking.gallery.identities)
    return misses * (answerable & (identities != ""))


def _crop(crops: Crops, row: int) -> dict[str, Any]:
    image = crops.images[row]
    return {
        "image": load_fitted(image, _THUMBNAIL)[0],
        "file": Path(image).name,
        "lines": describe(crops, row),
    }


def _data_url(image: Image.Image) -> str:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def _figures(scores: Mapping[str, Any]) -> dict[str, str]:
    figures = {}
    for name, value in scores.items():
        if isinstance(value, Real):
            figures[name] = f"{value:,}" if isinstance(value, Integral) else f"{value:.1f}"
        elif value is None:
            figures[name] = "–"
    return figures


def _write_page(path: PathLike, template: str, scores: Mapping[str, Any] | None, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["data_url"] = _data_url
    page = templates.get_template(template).render(figures=_figures(scores or {}), **values)
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))  # a file's name need not be valid Unicode
