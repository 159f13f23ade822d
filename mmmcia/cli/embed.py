"""``mmmcia embed``."""

from argparse import Namespace

from mmmcia.apis.embed import embed_table
from mmmcia.cli.model import model_of
from mmmcia.cli.table import table_of


def embed(args: Namespace) -> None:
    count, width = embed_table(table_of(args), lambda: model_of(args), args.out, args.split).shape
    print(f"{args.out}: {count:,} embeddings of width {width}")
