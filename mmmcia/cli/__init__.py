"""The ``mmmcia`` command: arguments in, one call, output out.

A command's module is imported only when it runs, so that ``--help`` and ``score`` load no PyTorch.
"""

import argparse
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from mmmcia.cli.imports import import_users_module, quick_imports
from mmmcia.cli.parser import build_parser
from mmmcia.utils.errors import InputError
from mmmcia.utils.processes import everywhere, launched, run_shared, use_own_gpu

_OUTPUTS = ("out", "report", "scores", "video", "mot", "save_rig", "save_boxes")
_SHARED_BY_TORCHRUN = "embed:embed", "search:index", "search:search", "associate:associate", "associate:rig"


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 1 for a user's mistake, and 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot encode every name
        sys.stdout.reconfigure(errors="backslashreplace")
    args = build_parser().parse_args(argv)
    args.whole_process = argv is None  # or else a program goes on after the command
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"  # type: ignore[assignment]
    run = partial(_exit_status, partial(_run, args))
    if args.run not in _SHARED_BY_TORCHRUN or not launched():
        return run()
    with quick_imports():
        import_module("torch")
    if args.device in (None, "cuda"):
        use_own_gpu()
    # Rank 0 prints its error before the others learn of it: torchrun ends them all when the first one fails.
    return _exit_status(partial(run_shared, run))


def _run(args: argparse.Namespace) -> None:
    if len(set(everywhere(_command_line))) > 1:
        raise InputError(
            "torchrun's processes share one command, and these differ; to run alone, unset WORLD_SIZE"
        )
    _protect_inputs(args)
    module, function = args.run.split(":")
    with quick_imports():
        command = getattr(import_module(f"mmmcia.cli.{module}"), function)
    for name in getattr(args, "imports", ()):
        everywhere(partial(import_users_module, name))
    command(args)


def _command_line() -> tuple[str, ...]:
    return tuple(sys.argv[1:])


def _exit_status(run: Callable[[], int | None]) -> int:
    """Print a user's mistake as one line."""
    try:
        return run() or 0
    except InputError as error:
        # A loader's worker hands its error over with its own traceback in front.
        print(f"error: {str(error).rpartition('InputError: ')[2].strip()}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"error: {f'{error.filename}: {error.strerror}' if error.filename else error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _protect_inputs(args: argparse.Namespace) -> None:
    """Refuse, before any work, an output that another argument also names."""
    from mmmcia.retrieval.store import refuse_gallery_file  # it brings NumPy, which --help does without
    from mmmcia.utils.files import same_file

    paths = [
        (name, path)
        for name, value in vars(args).items()
        for path in (value if isinstance(value, list) else [value])
        if isinstance(path, Path)
    ]
    for name, output in paths:
        if name not in _OUTPUTS:
            continue
        refuse_gallery_file(output)
        for other, path in paths:
            if name != other and same_file(output, path):
                option = name.replace("_", "-")
                raise InputError(f"{output}: --{option} would overwrite the {other} file; choose another")
