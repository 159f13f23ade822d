"""The same as ``mmmcia train``; see its --help."""

import sys

from mmmcia.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
