from mmmcia.utils.blocks import batched, evenly_spaced


def test_batches_end_with_the_rest():
    assert list(batched(range(5), 2)) == [[0, 1], [2, 3], [4]] and not list(batched([], 2))


def test_evenly_spaced_indices_reach_both_ends_and_never_repeat():
    cases = {(10, 4): [0, 3, 6, 9], (3, 5): [0, 1, 2], (7, 1): [0], (0, 3): []}
    assert {case: evenly_spaced(*case) for case in cases} == cases
