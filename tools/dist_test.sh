#!/usr/bin/env bash
# tools/dist_test.sh CONFIG CHECKPOINT PROCESSES [arguments of test.py]
exec bash "$(dirname "$0")/launch.sh" torchrun "$3" test "$1" "$2" "${@:4}"
