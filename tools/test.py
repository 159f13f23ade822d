"""The same as ``mmmcia test``; see its --help."""

import sys

from mmmcia.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
