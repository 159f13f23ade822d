"""What ``tools/test.py --show-dir`` saves: plots, pictures and a report."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmmcia.evaluation import CGMMetric, IPAAMetric
from mmmcia.evaluation.base import ReportingMetric
from mmmcia.retrieval.neighbours import nearest
from mmmcia.retrieval.targets import UNKNOWN, encode
from mmmcia.utils.blocks import evenly_spaced
from mmmcia.utils.images import write_image
from mmmcia.visualization.plots import write_plots
from mmmcia.visualization.rankings import Ranking, draw_ranking
from mmmcia.visualization.report import write_association_report, write_retrieval_report
from mmmcia.visualization.scenes import draw_scene

_PICTURES = 12
_RANKS = 10


def show_results(folder: Path, metric: ReportingMetric, provenance: Mapping[str, str] | None = None) -> None:
    """``provenance`` names the checkpoint, config and data at the top of the report."""
    write_plots(folder, metric.report)
    if isinstance(metric, IPAAMetric) and metric.solutions:
        ids = [solution.object_ids for solution in metric.solutions]
        for number, index in enumerate(evenly_spaced(len(ids), _PICTURES)):
            write_image(folder / f"scene_{number:02d}.png", draw_scene(metric.scenes[index], ids[index]))
        confidences = [solution.confidence for solution in metric.solutions]
        write_association_report(
            folder / "report.html",
            metric.scenes,
            ids,
            confidences,
            metric.report["solver"],
            provenance=provenance,
        )
    if isinstance(metric, CGMMetric):
        ranking = _ranking(metric)
        for number, row in enumerate(evenly_spaced(len(ranking.query), _PICTURES)):
            write_image(folder / f"query_{number:02d}.png", draw_ranking(ranking, row))
        write_retrieval_report(folder / "report.html", ranking, metric.report, provenance=provenance)


def _ranking(metric: CGMMetric) -> Ranking:
    """Plain ranked lists without the junk."""
    (query, asked), (gallery, entries) = metric.sides[0], metric.sides[-1]
    _, *identities = encode(query.identities, gallery.identities)
    _, *cameras = encode(query.cameras, gallery.cameras)
    queried = np.isin(identities[1], identities[0]) & (identities[1] != UNKNOWN)
    depth = _RANKS + int(np.bincount(identities[1][queried], minlength=1).max()) + 1
    found, distances = nearest(asked.embeddings, entries.embeddings, depth, metric.options["metric"])
    same, same_camera = (
        (theirs[found] == own[:, None]) & (own != UNKNOWN)[:, None] for own, theirs in (identities, cameras)
    )
    junk = same & same_camera
    if len(metric.sides) == 1:
        junk |= found == np.arange(len(query))[:, None]
    order = junk.argsort(axis=1, kind="stable")[:, :_RANKS]
    scores = 1 - distances if metric.options["metric"] == "cosine" else -distances
    columns = np.where(junk, -1, found), scores, same
    found, scores, same = (np.take_along_axis(column, order, 1) for column in columns)
    ranking = Ranking(query, gallery, found, scores, same)
    measure = ranking.measure if metric.options["metric"] == "cosine" else "minus the Euclidean distance"
    refined = metric.options.get("rerank") or metric.options.get("expand")
    return replace(ranking, measure=measure + ", before any re-ranking or expansion" * bool(refined))
