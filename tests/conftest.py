from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from support import ROOT, TINY

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def golden():
    """Generated inputs with the figures that the authors' evaluators and models give for them."""
    return ROOT / "tests" / "golden"


@pytest.fixture(scope="session")
def shared():
    """Look up other people's data in ``../shared``, and skip the test where it is absent."""

    def find(name):
        path = ROOT.parent / "shared" / name
        if not path.exists():
            pytest.skip(f"needs ../shared/{name}")
        return path

    return find


@pytest.fixture(scope="session")
def scenes_root(tmp_path_factory):
    """A few small generated scenes in MessyTable's layout."""
    from mmmcia.datasets.generated import generate_scenes

    root = tmp_path_factory.mktemp("scenes")
    generate_scenes(root, train=6, val=1, test=3, size=(480, 270))
    return root


@pytest.fixture(scope="session")
def crops_table(tmp_path_factory):
    from mmmcia.datasets.generated import generate_crops

    root = tmp_path_factory.mktemp("crops")
    generate_crops(root, train=8, test=12)
    return root / "crops.csv"


@pytest.fixture(scope="session")
def data_of(scenes_root, crops_table):
    return {"association": scenes_root, "retrieval": crops_table}


@pytest.fixture(scope="session")
def trained(data_of, tmp_path_factory):
    """The checkpoint of a task's tiny config after a short training, made on first use."""

    @cache
    def train(task):
        from mmmcia.engine import run
        from mmmcia.engine.state import last_checkpoint

        folder = tmp_path_factory.mktemp(task)
        run.train(run.configure(TINY[task], data_root=data_of[task], work_dir=folder))
        return Path(last_checkpoint(folder))

    return train


@pytest.fixture
def mmmcia(capsys):
    """Run the command in this process. Returns what it printed; with ``fails``, its error."""
    from mmmcia.cli import main

    def run(*arguments, fails=False):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert status == int(fails), err
        return err[err.index("error: ") :] if fails else out

    return run


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    """Default outputs such as work_dirs/ must not land in the checkout."""
    monkeypatch.chdir(tmp_path)
    yield
    # Checkpoints would add up to gigabytes. The folder stays: a runner of the same second logs into it.
    for checkpoint in tmp_path.rglob("*.pth"):
        if checkpoint.is_file():
            checkpoint.unlink()


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """15 s of five walkers in two videos, with labels and detections. cam2 starts a second late."""
    pytest.importorskip("av")
    from mmmcia.datasets.generated.videos import generate_recording
    from mmmcia.datasets.generated.walkers import Yard

    folder = tmp_path_factory.mktemp("recording")
    generate_recording(folder, Yard(5, 2, (320, 180), seed=60), 15, {"cam2": 1})
    return folder
