#!/usr/bin/env bash
# From a fresh clone to a finished demo. Arguments go to `mmmcia demo`.
set -euo pipefail
cd "$(dirname "$0")/.."
bash scripts/setup.sh
exec .venv/bin/mmmcia demo "$@"
