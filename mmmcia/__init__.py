"""Which of these is the same object? Association and re-identification across cameras."""

from mmmcia.version import __version__

__all__ = ["__version__"]
