"""The one error that users are meant to see, and the limits past which input is refused."""

import importlib
from types import ModuleType

MAX_IMAGE_PIXELS = 80_000_000
MAX_BOXES_IN_SCENE = 5_000
MAX_CAMERAS_IN_SCENE = 128


class InputError(ValueError):
    """Something that the user can mend. The message names the file, the row and the cause.

    The command line prints it without a traceback.
    """


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed: run pip install '.[{extra}]' in the mmmcia checkout"
        ) from error
