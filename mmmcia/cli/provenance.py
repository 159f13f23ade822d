"""What a command was given, in a form that can be shared: no path in it is absolute."""

from argparse import Namespace
from pathlib import Path
from typing import Any

_LEFT_OUT = ("run", "whole_process", "out", "report", "scores")


def provenance(args: Namespace) -> dict[str, str]:
    """The inputs, model and options that are set, as text by name. Outputs are left out."""
    settings = dict(vars(args))
    if "model" in settings and not (settings["model"] or settings.get("embeddings")):
        settings["model"] = "the general encoder"
    return {
        name: _as_text(value)
        for name, value in settings.items()
        if name not in _LEFT_OUT and value is not None and value is not False and value != []
    }


def _as_text(value: Any) -> str:
    """A path in the working folder is given from there, and any other absolute one by its last part."""
    if isinstance(value, list | tuple):
        return ", ".join(map(_as_text, value))
    if isinstance(value, str | Path) and (path := Path(value)).is_absolute():
        return path.relative_to(Path.cwd()).as_posix() if Path.cwd() in path.parents[:-1] else path.name
    return str(value)
