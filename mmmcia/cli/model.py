"""The model that a command's options name."""

from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

from mmmcia.apis.shared_model import shared_model
from mmmcia.cli.imports import quick_imports

if TYPE_CHECKING:
    from mmmcia.apis import Model


def model_of(args: Namespace) -> "Model":
    return shared_model(partial(_load, args))


def _load(args: Namespace) -> "Model":
    with quick_imports():
        from mmmcia.apis import load_model  # takes seconds, so the input is checked first

    return load_model(args.model, device=args.device, precision=args.precision, runtime=args.runtime)
