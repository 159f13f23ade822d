"""Three gloo processes on this machine, started as torchrun starts them."""

import json
from pathlib import Path

import pytest
import torch
from ranks import run_ranks
from support import run_program

from mmmcia.utils.processes import Replica, everywhere, run_shared, shared_map, use_own_gpu

PROGRAM = """
import json, os, sys, warnings
import torch
from torch import distributed
from mmmcia.utils.errors import InputError
from mmmcia.utils.processes import Replica, everywhere, run_shared, shared_map

def rank(_=None):
    return int(os.environ["RANK"])

def nested(n):
    warnings.warn("said once")
    return sum(shared_map(abs, range(n)))

def refuse(n):
    if n in (4, 6):
        raise InputError(f"not {n}")
    return n

class Own:
    def __init__(self):
        self.rank, self.unpicklable = rank(), lambda: None
    def add(self, n):
        return n + self.rank

def until_error(function, items):
    results = []
    try:
        results.extend(shared_map(function, items))
    except Exception as error:
        return results, type(error).__name__, str(error)

def program():
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        sums = list(shared_map(nested, iter(range(110))))
    return {
        "sums": sums,
        "warned": [str(warning.message) for warning in warned],
        "dealt": [list(shared_map(rank, range(n))) for n in (0, 1, 7)],
        "refused": until_error(refuse, range(9)),
        "bug": until_error(int, "12x"),
        "replicas": list(shared_map(Replica(Own).method("add"), [10] * 4)),
        "everywhere": everywhere(rank),
    }

def die(n):
    return os._exit(9) if n == 2 else n

distributed.init_process_group("gloo")  # the program's own
alone = list(shared_map(rank, range(3)))
result = run_shared(program)
try:
    run_shared(lambda: list(shared_map(refuse, [0, 0, 4])))
except InputError as error:
    result["raised"] = str(error)
total = torch.ones(1)
distributed.all_reduce(total)
print(json.dumps(result | {"alone": alone, "total": total.item()}), flush=True)
run_shared(lambda: list(shared_map(die, range(3))))
"""


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    program = tmp_path_factory.mktemp("ranks") / "program.py"
    program.write_text(PROGRAM)
    return run_ranks([Path.cwd()] * 3, program)


@pytest.fixture(scope="module")
def seen(ranks):
    return [json.loads(rank.stdout or pytest.fail(rank.stderr)) for rank in ranks]


def test_items_are_dealt_out_and_come_back_in_order(seen):
    assert seen[0]["sums"] == [sum(range(n)) for n in range(110)]
    assert seen[0]["dealt"] == [[], [0], [0, 1, 2, 0, 1, 2, 0]]
    assert seen[0]["replicas"] == [10, 11, 12, 10] and seen[0]["everywhere"] == [0, 1, 2]
    assert seen[0]["warned"] == ["said once"]
    assert seen[2]["sums"] == seen[0]["sums"]


def test_the_first_error_in_the_items_order_is_raised_and_says_where(seen):
    results, kind, message = seen[0]["refused"]
    assert (results, kind) == ([0, 1, 2, 3], "InputError") and message.startswith("not 4 (rank 1, on ")
    results, kind, message = seen[0]["bug"]
    assert (results, kind) == ([1, 2], "RuntimeError") and "ValueError: invalid literal" in message
    assert all(own["raised"].startswith("not 4 (rank 2, on ") for own in seen)


def test_a_distributed_program_shares_only_when_it_asks_and_keeps_its_group(seen):
    assert [own["alone"] for own in seen] == [[0, 0, 0], [1, 1, 1], [2, 2, 2]]
    assert [own["total"] for own in seen] == [3, 3, 3]


def test_a_process_that_dies_ends_the_others(ranks):
    assert ranks[2].returncode == 9
    assert all(rank.returncode and "another process has ended" in rank.stderr for rank in ranks[:2])


def test_without_torchrun_all_is_plain_and_needs_no_pytorch():
    assert run_shared(lambda: list(shared_map(lambda n: -n, [1, 2]))) == [-1, -2]
    assert everywhere(lambda: 1) == [1] and Replica(lambda: "a").method("upper")() == "A"
    run_program("-c", "import sys, mmmcia.apis.shared_model; assert 'torch' not in sys.modules")


def test_each_process_takes_the_gpu_of_its_local_rank(monkeypatch):
    taken = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", taken.append)
    for rank in "012":
        monkeypatch.setenv("LOCAL_RANK", rank)
        use_own_gpu()
    assert taken == [0, 1, 0]
