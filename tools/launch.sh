#!/usr/bin/env bash
# What the dist_* and slurm_* scripts share.
#   launch.sh torchrun PROCESSES train|test ARGUMENTS...
#   launch.sh slurm PARTITION JOB_NAME train|test ARGUMENTS...
set -eo pipefail # without -u, under which macOS's bash 3 refuses an empty array
tools=$(dirname "$0")
python=${PYTHON:-python}

if [ "$1" = torchrun ]; then
    exec "$python" -m torch.distributed.run --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" \
        --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" --nproc_per_node="$2" \
        -- "$tools/$3.py" "${@:4}" --launcher pytorch
fi

read -ra extra <<<"${SRUN_ARGS:-}"
gpus=${GPUS:-8}
per_node=${GPUS_PER_NODE:-$((gpus < 8 ? gpus : 8))}
exec srun --partition="$2" --job-name="$3" --gres="gpu:$per_node" --ntasks="$gpus" --ntasks-per-node="$per_node" \
    --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 "${extra[@]}" \
    "$python" -u "$tools/$4.py" "${@:5}" --launcher slurm
