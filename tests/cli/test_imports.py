from support import run_program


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
