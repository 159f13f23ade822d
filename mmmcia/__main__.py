import sys

from mmmcia.cli import main

sys.exit(main())
