"""Which of these is the same object? Association and re-identification across cameras.

Programs call ``mmmcia.apis``. Importing this package alone loads nothing heavy.
"""

import sys

from mmmcia.utils.stack import mend_mmengine
from mmmcia.version import __version__

__all__ = ["__version__"]

if "mmengine" in sys.modules:  # otherwise `mmmcia.registry` does it, and `mmmcia --help` stays quick
    mend_mmengine()
