"""The table that a command's options name."""

from argparse import Namespace

from mmmcia.datasets.readers.sources import open_table
from mmmcia.datasets.readers.table import Table


def table_of(args: Namespace) -> Table:
    return open_table(args.input, images=args.images)
