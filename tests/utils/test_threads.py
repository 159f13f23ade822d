import threading

import pytest
import torch

from mmmcia.utils.threads import prefetched, spread


def test_prefetching_keeps_order_and_stays_one_item_ahead():
    taken = []
    results = prefetched(lambda n: n * n, (taken.append(n) or n for n in range(5)))
    assert next(results) == 0 and taken == [0, 1]
    assert list(results) == [1, 4, 9, 16] and not list(prefetched(abs, []))
    with pytest.raises(ZeroDivisionError):
        list(prefetched(lambda n: 1 / n, [1, 0]))


def test_spread_workers_run_alone_and_leave_the_programs_setting():
    before, later = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        assert spread(lambda n: (n, torch.get_num_threads()), range(7)) == [(n, 1) for n in range(7)]
        thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
        thread.start()
        thread.join()
        assert later == [3] == [torch.get_num_threads()]
    finally:
        torch.set_num_threads(before)
