#!/usr/bin/env bash
# Creates .venv in the checkout, or brings it up to date: scripts/setup.sh [EXTRAS]
set -euo pipefail
cd "$(dirname "$0")/.."
[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
echo "Installing into .venv; the first time takes a few minutes"
.venv/bin/python -m pip install --quiet --editable ".${1:+[$1]}"
# MMEngine asks for the OpenCV that needs libGL, which servers often lack.
.venv/bin/python -c "import cv2" 2>/dev/null ||
    .venv/bin/python -m pip install --quiet --force-reinstall --no-deps opencv-python-headless
