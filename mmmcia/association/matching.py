"""The published matching: two views at a time, by linear assignment under a fixed cut."""

from itertools import combinations, pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

_STEPS = 1000  # the authors truncate distances to thousandths
_CUT = 700  # in those steps


def match_views(distances: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two boxes of each match, from a scene's (boxes, boxes) distances scaled so that 0.7 is the cut.

    Rows are read for the earlier view of a pair. Costs are capped before the assignment is solved:
    cutting only afterwards gives another matching about one time in ten.
    """
    costs = distances * _STEPS
    np.trunc(np.minimum(costs, _CUT + 1, out=costs), out=costs)
    rows, columns = [np.empty(0, int)], [np.empty(0, int)]
    for (top, bottom), (left, right) in combinations(pairwise(offsets.tolist()), 2):
        row, column = linear_sum_assignment(costs[top:bottom, left:right])
        rows.append(row + top)
        columns.append(column + left)
    first, second = np.concatenate(rows), np.concatenate(columns)
    kept = costs[first, second] <= _CUT
    return first[kept], second[kept]
