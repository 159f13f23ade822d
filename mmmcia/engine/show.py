"""What ``tools/test.py --show-dir`` saves: plots, pictures and a report."""

from pathlib import Path

import numpy as np

from mmmcia.evaluation import CGMMetric, IPAAMetric
from mmmcia.evaluation.base import ReportingMetric
from mmmcia.retrieval.neighbours import nearest
from mmmcia.utils.images import write_image
from mmmcia.visualization.plots import write_plots
from mmmcia.visualization.rankings import Ranking, draw_ranking
from mmmcia.visualization.report import write_association_report, write_retrieval_report
from mmmcia.visualization.scenes import draw_scene

_PICTURES = 12
_QUERIES = 1000
_RANKS = 10


def show_results(folder: Path, metric: ReportingMetric) -> None:
    write_plots(folder, metric.report)
    if isinstance(metric, IPAAMetric) and metric.solutions:
        ids = [solution.object_ids for solution in metric.solutions]
        for number, index in enumerate(_evenly(len(ids), _PICTURES)):
            write_image(folder / f"scene_{number:02d}.png", draw_scene(metric.scenes[index], ids[index]))
        confidences = [solution.confidence for solution in metric.solutions]
        write_association_report(
            folder / "report.html", metric.scenes, ids, confidences, metric.report["solver"]
        )
    if isinstance(metric, CGMMetric):
        ranking = _ranking(metric)
        for number, row in enumerate(_evenly(len(ranking.query), _PICTURES)):
            write_image(folder / f"query_{number:02d}.png", draw_ranking(ranking, row))
        write_retrieval_report(folder / "report.html", ranking, metric.report)


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def _ranking(metric: CGMMetric) -> Ranking:
    """Plain ranked lists without the junk, for queries spread over the split."""
    (query, asked), (gallery, entries) = metric.sides[0], metric.sides[-1]
    rows = _evenly(len(query), _QUERIES)
    query = query.select(rows)
    most_junk = int(np.unique(gallery.identities, return_counts=True)[1].max())
    found, distances = nearest(
        asked.embeddings[rows], entries.embeddings, _RANKS + most_junk, metric.options["metric"]
    )
    same = gallery.identities[found] == query.identities[:, None]
    junk = same & (gallery.cameras[found] == query.cameras[:, None]) & (query.cameras != "")[:, None]
    junk |= gallery.images[found] == query.images[:, None]
    order = junk.argsort(axis=1, kind="stable")[:, :_RANKS]
    scores = 1 - distances if metric.options["metric"] == "cosine" else -distances
    columns = np.where(junk, -1, found), scores, same
    return Ranking(query, gallery, *(np.take_along_axis(column, order, 1) for column in columns))
