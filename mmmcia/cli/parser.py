"""The parser of every command. Nothing heavy is imported here."""

from argparse import ArgumentParser

from mmmcia.cli.arguments import (
    adapting,
    association,
    demo,
    inputs,
    models,
    retrieval,
    scoring,
    tracking,
    training,
)
from mmmcia.version import __version__


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("mmmcia", description="Which of these is the same object, across cameras?")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for family in (demo, tracking, inputs, association, retrieval, training, adapting, scoring, models):
        family.add(commands)
    return parser
