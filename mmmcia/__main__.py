import sys

from mmmcia.cli import main

if __name__ == "__main__":  # a loader's worker may import this file anew
    sys.exit(main())
