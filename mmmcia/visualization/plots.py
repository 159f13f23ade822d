"""Plots of the breakdowns and curves in a metrics dictionary."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmmcia.utils.files import PathLike, atomic_write
from mmmcia.visualization.drawing import legible

Groups = Mapping[str, Mapping[str, Any] | None]
_PERCENT = (0, 108)  # room for the figure over a full bar
_MOST_BAR_LABELS = 30


def write_plots(folder: PathLike, scores: Mapping[str, Any]) -> list[Path]:
    """Save ``<key>.png`` for each key of ``scores`` that `draw_plots` draws, and return the paths."""
    paths = []
    for key, figure in draw_plots(scores).items():
        paths.append(Path(folder) / f"{key}.png")
        with atomic_write(paths[-1]) as file:
            figure.savefig(file, format="png", dpi=110)
    return paths


def draw_plots(scores: Mapping[str, Any]) -> dict[str, Figure]:
    """A figure for each breakdown or curve that is there. None is drawn as a gap, never as zero."""
    plots: dict[str, Callable[[Any], Figure]] = {
        "by_angle": _by_angle,
        "by_duplication": _by_duplication,
        "by_difficulty": _by_difficulty,
        "precision_recall": _precision_recall,
        "CMC": _cmc,
        "by_camera": _by_camera,
    }
    return {key: plot(scores[key]) for key, plot in plots.items() if scores.get(key)}


def _by_angle(groups: Groups) -> Figure:
    figure, panels = _figure(2)
    for axes, key, label in zip(panels, ("AP", "normAP"), ("AP (%)", "AP over that at 0–15°"), strict=True):
        axes.plot(_column(groups, key), marker="o", clip_on=False)
        axes.set_xticks(range(len(groups)), list(groups), rotation=45)
        axes.set(xlabel="Angle between the views (degrees)", ylabel=label)
        axes.set_ylim(0, 100 if key == "AP" else 1.05 * np.nanmax([1, *_column(groups, key)]))
    return figure


def _by_duplication(groups: Groups) -> Figure:
    figure, (left, right) = _figure(2)
    _bars(left, list(groups), {key: _column(groups, key) for key in ("AP", "FPR-95")})
    left.set(ylabel="%", ylim=_PERCENT)
    _bars(right, list(groups), {"normAP": _column(groups, "normAP")}, digits=2)
    right.set(ylabel="AP over that of SPS")
    figure.supxlabel(
        "The other view holds another instance of the class (SPD) or subclass (SBD), or none (SPS, SBS)",
        fontsize="medium",
    )
    return figure


def _by_difficulty(groups: Groups) -> Figure:
    figure, (left, middle, right) = _figure(3)
    _bars(left, list(groups), {key: _column(groups, key) for key in ("AP", "FPR-95", "IPAA-100")})
    left.set(ylabel="%", ylim=_PERCENT)
    parts = {
        key: {level: (group or {}).get(key) for level, group in groups.items()} for key in ("SPS", "SPD")
    }
    _bars(middle, list(groups), {key: _column(part, "AP") for key, part in parts.items()})
    middle.set(ylabel="AP (%)", ylim=_PERCENT)
    _bars(right, list(groups), {key: _column(part, "normAP") for key, part in parts.items()}, digits=2)
    right.set(ylabel="AP over that of SPS in the easiest scenes")
    return figure


def _precision_recall(curve: Mapping[str, Sequence[float | None]]) -> Figure:
    figure, (axes,) = _figure(1)
    axes.plot(*(np.array(curve.get(key) or [], float) for key in ("recall", "precision")), clip_on=False)
    axes.set(xlabel="Recall (%)", ylabel="Precision (%)", xlim=(0, 100), ylim=(0, 100))
    return figure


def _cmc(curve: Sequence[float | None]) -> Figure:
    figure, (axes,) = _figure(1)
    axes.plot(range(1, len(curve) + 1), np.array(curve, float), marker=".", clip_on=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Rank", ylabel="Queries with a right result by this rank (%)", ylim=(0, 100))
    return figure


def _by_camera(groups: Groups) -> Figure:
    figure, (axes,) = _figure(1)
    figure.set_figwidth(np.clip(1 + 0.2 * len(groups), 6, 60))
    names = [
        legible(str(camera), 24) + ("" if np.isnan(queries) else f" ({queries:,.0f})")
        for camera, queries in zip(groups, _column(groups, "queries"), strict=True)
    ]
    _bars(axes, names, {"CGM": _column(groups, "CGM")})
    axes.tick_params("x", labelrotation=90 if sum(map(len, names)) > 50 else 0)
    axes.set(xlabel="Camera (queries)", ylabel="CGM (%)", ylim=_PERCENT)
    return figure


def _figure(panels: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((5 * panels, 4.2), layout="constrained")
    for index in range(panels):
        axes = figure.add_subplot(1, panels, index + 1, axisbelow=True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    return figure, figure.axes


def _column(groups: Groups, key: str) -> np.ndarray:
    """One value from each group, NaN where there is none."""
    return np.array([(group or {}).get(key) for group in groups.values()], float)


def _bars(axes: Axes, names: list[str], series: Mapping[str, np.ndarray], digits: int = 1) -> None:
    """A cluster of bars for each name, one bar from each series."""
    width = 0.8 / len(series)
    for index, (label, values) in enumerate(series.items()):
        bars = axes.bar(np.arange(len(names)) - 0.4 + (index + 0.5) * width, values, width, label=label)
        if len(names) <= _MOST_BAR_LABELS:
            axes.bar_label(bars, fmt=f"%.{digits}f", fontsize="small")
    axes.set_xticks(range(len(names)), names, parse_math=False)
    axes.set_xlim(-0.6, len(names) - 0.4)
    if len(series) > 1:
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(series), frameon=False)
