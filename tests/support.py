"""What several folders of tests share, apart from fixtures."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
TASKS = ["association", "retrieval"]
TINY = {task: ROOT / "tests" / "tiny" / f"{task}.py" for task in TASKS}


class Touches:
    """Unpickling it makes a file named ran."""

    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def run_program(*arguments, check=True, **environment):
    """Run Python, or a shell script, in a process of its own that imports this checkout."""
    program = "bash" if str(arguments[0]).endswith(".sh") else sys.executable
    path = os.pathsep.join([str(ROOT), *filter(None, [environment.pop("PYTHONPATH", None)])])
    environment = {**os.environ, "PYTHONPATH": path, "PYTHON": sys.executable, **environment}
    done = subprocess.run(
        [program, *map(str, arguments)], env=environment, capture_output=True, text=True, timeout=600
    )
    assert not (check and done.returncode), done.stdout[-2000:] + done.stderr[-4000:]
    return done
