"""What several folders of tests share, apart from fixtures."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).parent.parent
TASKS = ["association", "retrieval"]
TINY = {task: ROOT / "tests" / "tiny" / f"{task}.py" for task in TASKS}
HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu:0"  # any name but "cpu" takes the path that a GPU takes


class Touches:
    """Unpickling it makes a file named ran."""

    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def run_program(*arguments, check=True, **environment):
    """Run Python, or a shell script, in a process of its own that imports this checkout."""
    program = "bash" if str(arguments[0]).endswith(".sh") else sys.executable
    folders = str(ROOT), environment.pop("PYTHONPATH", None), os.environ.get("PYTHONPATH")
    path = os.pathsep.join(filter(None, folders))
    environment = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": path, **environment}
    done = subprocess.run(
        [program, *map(str, arguments)], env=environment, capture_output=True, text=True, timeout=600
    )
    assert not (check and done.returncode), done.stdout[-2000:] + done.stderr[-4000:]
    return done


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def launch(script, *arguments, **environment):
    """Run one of ``tools/``."""
    environment = {"PORT": free_port(), "OMP_NUM_THREADS": "1", **environment}
    run_program(ROOT / "tools" / script, *arguments, **environment)


def figures(path):
    return {name: value for name, value in json.loads(Path(path).read_text()).items() if name != "provenance"}


def weights(path):
    """Those of a checkpoint, or of a work folder's last one."""
    from mmmcia.engine.state import last_checkpoint

    return torch.load(last_checkpoint(path) if Path(path).is_dir() else path, weights_only=True)["state_dict"]


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), atol=0, rtol=0)
