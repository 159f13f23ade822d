import json
import platform

import pytest
from support import run_program

# In a process of its own, whose heap has no room left by other tests.
PROGRAM = """
import os
from mmmcia.utils.memory import freed_memory_kept

def resident_mb():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

def after_freeing_200_mb():
    bytearray(200_000_000)
    return resident_mb() - start

start = resident_mb()
with freed_memory_kept:
    inside = after_freeing_200_mb()
print([inside, resident_mb() - start, after_freeing_200_mb()])
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_freed_memory_is_kept_inside_and_handed_back_at_the_end_and_after():
    inside, at_the_end, after = json.loads(run_program("-c", PROGRAM).stdout)
    assert inside > 190 and at_the_end < 20 and after < 20
