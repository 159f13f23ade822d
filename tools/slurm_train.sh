#!/usr/bin/env bash
# [GPUS=8] [GPUS_PER_NODE=8] tools/slurm_train.sh PARTITION JOB_NAME CONFIG WORK_DIR [arguments of train.py]
exec bash "$(dirname "$0")/launch.sh" slurm "$1" "$2" train "$3" --work-dir "$4" "${@:5}"
