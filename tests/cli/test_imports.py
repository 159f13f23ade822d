import numpy as np
from support import run_program

from mmmcia.utils.images import write_image


def test_the_collector_rests_during_a_commands_imports_and_then_collects_again():
    program = """
import gc, weakref
from mmmcia.cli.imports import quick_imports

with quick_imports():
    import numpy
    assert not gc.isenabled()
assert gc.isenabled() and gc.get_freeze_count()

class Node: ...
node = Node()
node.own, seen = node, weakref.ref(node)
del node
with quick_imports():  # nothing new is imported, so nothing is frozen
    import numpy
gc.collect()
print(seen())
"""
    assert run_program("-c", program).stdout.strip() == "None"


def test_a_whole_command_skips_what_only_training_needs_and_embeds_the_same(mmmcia, trained, crops_table):
    program = """
import sys
from mmmcia.cli import main

assert main() == 0
assert not {"transformers", "torchvision", "torch.distributed.fsdp"} & sys.modules.keys()
from torchvision.ops.boxes import box_area
assert box_area.__module__ == "torchvision.ops.boxes"
"""
    command = "embed", crops_table, "--split", "test", "--model", trained("retrieval"), "--precision", "fp32"
    command += "--device", "cpu"
    run_program("-c", program, *command, "--out", "whole.npz")
    mmmcia(*command, "--out", "within.npz")
    np.testing.assert_allclose(
        *(np.load(name)["embedding"] for name in ("whole.npz", "within.npz")), atol=1e-5
    )


def test_a_program_that_calls_the_command_keeps_all_of_openmmlab():
    program = """
import sys
from mmmcia.cli import main

assert main(["embed", "crop.png", "--model", "absent.pth", "--out", "e.npz"]) == 1
assert sys.modules["mmengine.optim"].ZeroRedundancyOptimizer.step
"""
    write_image("crop.png", np.zeros((8, 8, 3), np.uint8))
    assert "absent.pth" in run_program("-c", program).stderr
