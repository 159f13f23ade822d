"""Processes with torchrun's variables, each in a folder that stands for its machine."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from support import ROOT, free_port


def run_ranks(folders, *arguments):
    """Run Python once in each folder, and return the finished processes by rank."""
    group = {"WORLD_SIZE": str(len(folders)), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    common = os.environ | group | {"LOCAL_RANK": "0", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}

    def run(rank, folder):
        command, environment = [sys.executable, *map(str, arguments)], common | {"RANK": str(rank)}
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
        )

    with ThreadPoolExecutor(len(folders)) as pool:
        return list(pool.map(run, range(len(folders)), folders))
