#!/usr/bin/env bash
# Builds the manual in build/docs. A broken link or docstring is an error.
set -euo pipefail
cd "$(dirname "$0")/.."
[ -x .venv/bin/sphinx-build ] || bash scripts/setup.sh dev
exec .venv/bin/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs
