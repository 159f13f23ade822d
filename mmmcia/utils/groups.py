"""Runs, ranges and groups within flat arrays, without a loop over their items."""

from collections.abc import Iterator

import numpy as np

_PAIRS_AT_ONCE = 200_000


def starts_of(values: np.ndarray) -> np.ndarray:
    """(n,) whether each value differs from the one before it. The first does."""
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed


def pairs_in_ranges(low: np.ndarray, high: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every (i, j) with ``low[i] <= j < high[i]``, in blocks of bounded size; at least one block."""
    counts = np.maximum(high - low, 0)
    ends, start = counts.cumsum(), 0
    while True:
        done = ends[start - 1] if start else 0
        stop = max(int(ends.searchsorted(done + _PAIRS_AT_ONCE, "right")), min(start + 1, len(ends)))
        own = counts[start:stop]
        rows = np.arange(start, stop).repeat(own)
        shifts = (low[start:stop] - ends[start:stop] + own).repeat(own)
        yield rows, np.arange(done, done + len(rows)) + shifts
        if (start := stop) == len(ends):
            return


def sum_by(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count, …) sums of the (n, …) ``values`` that share a label."""
    flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
    sums = [np.bincount(labels, column, count) for column in flat.T]
    return np.array(sums, float).T.reshape(count, *values.shape[1:])


def renumber(labels: np.ndarray) -> np.ndarray:
    """The same groups, numbered from 0 without holes."""
    return np.unique(labels, return_inverse=True)[1]


class Chains:
    """Boxes grouped by ``labels`` (from 0, without holes), each group in the order of ``time``."""

    def __init__(self, labels: np.ndarray, time: np.ndarray) -> None:
        self.labels, self.order = labels, np.lexsort((time, labels))
        self.place = np.empty_like(self.order)  # the inverse of `order`
        self.place[self.order] = np.arange(len(labels))
        counts = np.bincount(labels)
        self._last = np.cumsum(counts) - 1
        self._first = self._last - counts + 1
        self.first, self.last = self.order[self._first], self.order[self._last]  # each group's end boxes

    def moved(self, boxes: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """The boxes so many steps along their groups, stopping at the ends."""
        groups = self.labels[boxes]
        return self.order[np.clip(self.place[boxes] + steps, self._first[groups], self._last[groups])]

    def reached(self, boxes: np.ndarray, steps: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """`moved`, and whether each group was long enough for all the steps."""
        moved = self.moved(boxes, steps)
        return moved, self.place[moved] - self.place[boxes] == steps
