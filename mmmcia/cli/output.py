"""Results as tables on standard output."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mmmcia.utils.files import write_json

_BREAKDOWNS = ("by_angle", "by_duplication", "by_difficulty", "by_camera")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Cells stay text: a name that looks like markup or a terminal escape is shown as it is."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 1000  # a log or a pipe gets whole lines
    console.print(Text(f"\n{title}"), table)


def _cell(value: Any) -> str:
    if value is None or isinstance(value, float):
        return "-" if value is None else f"{value:.2f}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))


def figures(scores: Mapping[str, Any]) -> dict[str, float | None]:
    return {name: value for name, value in scores.items() if value is None or isinstance(value, float)}


def print_figures(title: str, rows: Mapping[str, Mapping[str, Any]]) -> None:
    """One row of figures for each name."""
    header = list(dict.fromkeys(name for scores in rows.values() for name in figures(scores)))
    print_table(title, ["", *header], ([name, *map(scores.get, header)] for name, scores in rows.items()))


def report_scores(scores: Mapping[str, Any], out: Path | None) -> None:
    """Print the breakdowns and then the headline figures, and save everything if asked."""
    if out is not None:
        write_json(out, scores)
    for name in _BREAKDOWNS:
        if groups := scores.get(name):
            parts = {f"{k} {p}": g[p] for k, g in groups.items() for p in g if isinstance(g[p], dict)}
            print_figures(name.replace("_", " ").capitalize(), groups | parts)
    spread = {"deviation": scores["deviation"]} if "deviation" in scores else {}
    print_figures(f"Protocol: {scores.get('protocol', 'as configured')}", {"%": scores} | spread)
    if solver := scores.get("solver"):
        print_figures(
            f"Scene solver: {solver['geometry']} geometry, {solver['weights']} weights", {"%": solver}
        )
