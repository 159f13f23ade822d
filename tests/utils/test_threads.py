import threading

import torch

from mmmcia.utils.threads import parallel_map


def test_spread_workers_run_alone_and_leave_the_programs_setting():
    before, later = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        assert list(parallel_map(lambda n: (n, torch.get_num_threads()), range(7))) == [
            (n, 1) for n in range(7)
        ]
        thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
        thread.start()
        thread.join()
        assert later == [3] == [torch.get_num_threads()]
    finally:
        torch.set_num_threads(before)
