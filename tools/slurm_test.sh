#!/usr/bin/env bash
# [GPUS=8] [GPUS_PER_NODE=8] tools/slurm_test.sh PARTITION JOB_NAME CONFIG CHECKPOINT [arguments of test.py]
exec bash "$(dirname "$0")/launch.sh" slurm "$1" "$2" test "${@:3}"
