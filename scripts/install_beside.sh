#!/usr/bin/env bash
# Installs mmmcia into the active OpenMMLab environment and replaces none of its packages.
# A plain `pip install .` would put mmcv-lite over mmcv, or mmengine over OneDL's fork. Arguments are more packages.
set -euo pipefail
python=${PYTHON:-python}
kept=$(mktemp)
trap 'rm -f "$kept"' EXIT
"$python" -m pip list --format=freeze --exclude mmmcia >"$kept"
wanted=(simplejpeg pyyaml timm scipy matplotlib rich msgspec filelock huggingface_hub safetensors jinja2 threadpoolctl "$@")
grep -qiE '^(onedl[-_])?mmpretrain==' "$kept" || wanted+=(mmpretrain)
"$python" -m pip install --quiet --constraint "$kept" "${wanted[@]}"
"$python" -m pip install --quiet --no-deps "$(cd "$(dirname "$0")/.." && pwd)"
