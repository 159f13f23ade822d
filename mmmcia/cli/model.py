"""The model that a command's options name."""

from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

from mmmcia.apis.shared_model import shared_model
from mmmcia.cli.imports import import_for_embedding_only, quick_imports

if TYPE_CHECKING:
    from mmmcia.apis import Model


def model_of(args: Namespace, default: str = "general_encoder") -> "Model":
    """``--model``, or else the untrained model of the ``default`` config."""
    return shared_model(partial(_load, args, default))


def _load(args: Namespace, default: str) -> "Model":
    with quick_imports():  # they take a second or two, so the input is checked first
        if args.whole_process and not args.imports:
            import_for_embedding_only()
        from mmmcia.apis.model import load_model, load_untrained

    if args.model is None:
        return load_untrained(default, args.device, args.precision, args.runtime)
    return load_model(args.model, device=args.device, precision=args.precision, runtime=args.runtime)
