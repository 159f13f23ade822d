#!/usr/bin/env bash
# Builds one of the other two OpenMMLab stacks and runs tests on it: scripts/test_stack.sh classic|onedl [PYTEST ARGUMENTS]
set -euo pipefail
cd "$(dirname "$0")/.."
home=${STACK_DIR:-$PWD/.venv-$1}
export PYTHON=$home/bin/python
extras=(pytest pytest-xdist hypothesis scikit-learn)

case $1 in
classic) # PyTorch 2.1 and compiled mmcv, from conda-forge
    [ -x "$PYTHON" ] || micromamba create --yes --prefix "$home" --channel conda-forge \
        mmdet "mmcv=2.1.0=cpu*" torchvision pip "setuptools<81"
    extras+=(motmetrics click colorama tabulate pandas requests)
    "$PYTHON" -m pip install --quiet --no-deps openmim # its own pins would replace half the environment
    ;;
onedl) # the maintained fork, on conda-forge's PyTorch for the CPU: a second CUDA build would take 6 GB
    [ -x "$PYTHON" ] || micromamba create --yes --prefix "$home" --channel conda-forge \
        python=3.12 "pytorch=*=cpu*" torchvision pip
    MMCV_WITH_OPS=0 "$PYTHON" -m pip install --quiet onedl-mmengine onedl-mmcv onedl-mmpretrain
    "$PYTHON" -c "import cv2" 2>/dev/null || "$PYTHON" -m pip install --quiet --force-reinstall --no-deps opencv-python-headless
    ;;
*) echo "usage: $0 classic|onedl" >&2 && exit 2 ;;
esac

before=$("$PYTHON" -m pip list --format=freeze --exclude mmmcia)
bash scripts/install_beside.sh "${extras[@]}"
if grep -vxFf <("$PYTHON" -m pip list --format=freeze) <<<"$before"; then
    echo "installing mmmcia replaced the packages above" >&2 && exit 1
fi
OMP_NUM_THREADS=1 exec "$PYTHON" -m pytest -q -n auto --maxprocesses 4 --dist worksteal "${@:2}"
