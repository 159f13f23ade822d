"""The table that a command's options name."""

from argparse import Namespace

from mmmcia.datasets.readers.sources import Source, open_table
from mmmcia.datasets.readers.table import Table

_OPTIONS = ("images", "pattern", "box_format", "box_units", "min_score")


def table_of(args: Namespace, path: Source | None = None) -> Table:
    """The command's input, or ``path``, read with those of the input options that the command has."""
    options = {name: value for name in _OPTIONS if (value := getattr(args, name, None)) is not None}
    return open_table(args.input if path is None else path, **options)
