"""Commands on two gloo processes write what one process does."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from ranks import run_ranks
from support import free_port, run_program
from tables import write_rows

from mmmcia.retrieval.gallery import Gallery

# Several commands in one pair of processes, since importing takes longer than any of them.
PROGRAM = """
import contextlib, io, json, os, sys
from torch import distributed
from mmmcia.apis import Model
from mmmcia.association.solver import recording, windows
from mmmcia.cli import main

embedded, embed_each = [], Model.embed_each
Model.embed_each = lambda self, groups: (embedded.append(len(e)) or e for e in embed_each(self, groups))
solved, solve_scene, alternate = [], recording.solve_scene, recording.alternate
recording.solve_scene = lambda *arguments: solved.append(1) or solve_scene(*arguments)
recording.alternate = lambda *arguments: solved.append(1) or alternate(*arguments)
windows._BATCH_BOXES = 100  # a batch for each scene
distributed.init_process_group("gloo")
results = {}
for name, command in json.loads(sys.argv[1]).items():
    sys.argv[1:] = [word.replace("RANK", os.environ["RANK"]) for word in command]
    embedded.clear(), solved.clear()
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main()
    results[name] = dict(status=status, out=out.getvalue(), err=err.getvalue(), embedded=sum(embedded))
    results[name]["solved"] = len(solved)
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("machines")


@pytest.fixture(scope="module")
def commands(folder, trained, scenes_root, crops_table):
    """By name. Relative paths are in each machine's own folder."""
    for name in ("first", "second", "alone", "crops"):
        (folder / name).mkdir()
    files = sorted((crops_table.parent / "crops").iterdir())
    for number in range(300):  # more than one group of crops
        (folder / f"crops/{number}.jpg").write_bytes(files[number % len(files)].read_bytes() + bytes(number))
    (folder / "broken.jpg").write_bytes(files[0].read_bytes()[:-200])  # only decoding shows it
    images = [f"crops/{number}.jpg" for number in range(99)] + ["broken.jpg"]  # in the second group of 64
    write_rows(folder / "broken.csv", [{"image": image, "identity": "a"} for image in images])
    shutil.copy(trained("retrieval"), folder / "first/own.pth")
    shutil.copy(trained("association"), folder / "second/own.pth")
    shutil.copy(trained("retrieval"), folder / "first/only.pth")
    crops = folder / "crops", "--model", trained("retrieval")
    scenes = scenes_root / "labels/test.json", "--model", trained("association")
    commands = {
        "crops": ("embed", *crops, "--out", "crops.npz"),
        "broken": ("embed", folder / "broken.csv", *crops[1:], "--out", "broken.npz"),
        "boxes": ("embed", *scenes, "--out", "boxes.npz"),
        "index": ("index", *crops, "--gallery", "gallery"),
        "calibrated": ("associate", *scenes, "--out", "calibrated.csv"),
        "uncalibrated": ("associate", *scenes, "--uncalibrated", "--out", "uncalibrated.csv"),
        "moving": ("associate", *scenes, "--uncalibrated", "--moving-cameras", "--out", "moving.csv"),
        "fixed": ("associate", *scenes, "--uncalibrated", "--fixed-cameras", "--out", "fixed.csv"),
        "no input": ("embed", "absent.csv", "--out", "none.npz"),
        "no model": ("embed", crops[0], "--model", "only.pth", "--out", "none.npz"),
        "two models": ("embed", crops[0], "--model", "own.pth", "--out", "none.npz"),
        "two commands": ("embed", *crops, "--out", "noneRANK.npz"),
    }
    return {name: list(map(str, command)) for name, command in commands.items()}


@pytest.fixture(scope="module")
def ranks(folder, commands):
    done = run_ranks([folder / "first", folder / "second"], "-c", PROGRAM, json.dumps(commands))
    return [json.loads(rank.stdout or pytest.fail(rank.stderr)) for rank in done]


@pytest.fixture
def alone(mmmcia, folder, commands, monkeypatch):
    """Run a command in this process, on as many threads as each rank has."""
    monkeypatch.chdir(folder / "alone")
    monkeypatch.setattr("mmmcia.association.solver.windows._BATCH_BOXES", 100)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield lambda name: mmmcia(*commands[name])
    torch.set_num_threads(threads)


def content(path):
    if path.suffix == ".csv":
        return path.read_bytes()
    if path.suffix == ".npz":
        return dict(np.load(path))
    gallery = Gallery.open(path)
    return gallery._vectors.values, gallery.images, gallery.identities, gallery.cameras


@pytest.mark.parametrize("name", ["crops", "boxes", "index", "calibrated", "uncalibrated", "moving", "fixed"])
def test_two_processes_share_the_work_and_the_first_writes_what_one_does(
    name, ranks, alone, folder, commands
):
    first, second = (rank[name] for rank in ranks)
    assert (first["status"], first["out"]) == (0, alone(name))
    assert (second["status"], second["out"], second["err"]) == (0, "", "")
    assert first["embedded"] and second["embedded"]
    assert commands[name][0] != "associate" or (first["solved"] and second["solved"])
    out = commands[name][-1]
    np.testing.assert_equal(content(folder / "first" / out), content(folder / "alone" / out))
    assert [path.name for path in (folder / "second").iterdir()] == ["own.pth"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("broken", ("broken.jpg", "(rank 1, on ")),
        ("no input", ("absent.csv",)),
        ("no model", ("only.pth", "(rank 1, on ")),
        ("two models", ("ranks 0 and 1 have different models",)),
        ("two commands", ("share one command",)),
    ],
)
def test_a_mistake_on_any_rank_ends_all_with_one_message(name, words, ranks, folder, commands):
    first, second = (rank[name] for rank in ranks)
    assert (first["status"], second["status"], second["err"]) == (1, 1, "")
    assert first["err"].count("error: ") == 1 and all(word in first["err"] for word in words)
    assert not list(folder.glob("*/none*")) and not list(folder.glob("*/broken.npz"))


def test_torchrun_itself_starts_them(commands, alone, tmp_path):
    place = "--master-addr", "127.0.0.1", "--master-port", free_port()
    arguments = "--nproc-per-node", 2, *place, "-m", "mmmcia", *commands["boxes"][:-1], tmp_path / "two.npz"
    done = run_program("-m", "torch.distributed.run", *arguments, OMP_NUM_THREADS="1")
    alone("boxes")
    assert done.stdout.count("embeddings of width") == 1
    np.testing.assert_equal(content(tmp_path / "two.npz"), content(Path("boxes.npz")))
