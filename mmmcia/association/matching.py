"""The published matching: two views at a time, by linear assignment under a fixed cut."""

import numpy as np
from scipy.optimize import linear_sum_assignment

_STEPS = 1000
_CUT = 700


def match_views(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of the matched pairs, from (n, m) distances scaled so that 0.7 is the cut.

    Costs are capped before the assignment is solved. Cutting only afterwards gives another
    matching about one time in ten.
    """
    costs = np.minimum(np.trunc(distances * _STEPS), _CUT + 1)
    rows, columns = linear_sum_assignment(costs)
    kept = costs[rows, columns] <= _CUT
    return rows[kept], columns[kept]
