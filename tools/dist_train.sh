#!/usr/bin/env bash
# tools/dist_train.sh CONFIG PROCESSES [arguments of train.py]; NNODES, NODE_RANK, MASTER_ADDR and PORT as usual.
exec bash "$(dirname "$0")/launch.sh" torchrun "$2" train "$1" "${@:3}"
