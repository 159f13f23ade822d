#!/usr/bin/env bash
# From a fresh clone to passing tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
bash scripts/setup.sh dev
OMP_NUM_THREADS=1 exec .venv/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal "$@"
