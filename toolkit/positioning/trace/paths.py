"""The cheapest smooth path through a table of costs, by dynamic programming."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel


@kernel
def _least(totals: Array, width: int) -> np.float32:
    """The least of positive floats, found among their bits as integers, which vectorises."""
    bits, least = totals.view(np.int32), np.int32(2**31 - 1)
    for j in range(width):
        least = min(least, bits[j])
    return np.int32(least).view(np.float32)


@kernel
def cheapest_path(costs: Array, step_cost: float, jump_cost: float) -> tuple[Array, float]:
    """A column for each row of float32 `costs`, and the total paid.

    A move by one column costs `step_cost`, and any longer one `jump_cost`, which is infinite unless the
    costs are positive.
    """
    count, width = costs.shape
    toll = np.float32(step_cost)
    totals = np.empty((count, width + 2), np.float32)
    for i in range(count):
        totals[i, 0] = totals[i, width + 1] = 1e30
        row, own = totals[i, 1:], costs[i]
        if i == 0:
            for j in range(width):
                row[j] = own[j]
            continue
        lower, same, higher = totals[i - 1], totals[i - 1, 1:], totals[i - 1, 2:]
        leap = _least(same, width) + np.float32(jump_cost) if jump_cost < np.inf else np.float32(1e30)
        for j in range(width):
            aside = (lower[j] if lower[j] < higher[j] else higher[j]) + toll
            aside = aside if aside < leap else leap
            row[j] = own[j] + (same[j] if same[j] < aside else aside)
    best = totals[count - 1].argmin()
    total = totals[count - 1, best]
    path = np.empty(count, np.int64)
    for i in range(count - 1, -1, -1):
        path[i] = best - 1
        if i > 0:
            side = best - 1 if totals[i - 1, best - 1] < totals[i - 1, best + 1] else best + 1
            paid = min(totals[i - 1, side] + toll, totals[i - 1, best])
            if jump_cost < np.inf and _least(totals[i - 1, 1:], width) + jump_cost < paid:
                best = totals[i - 1].argmin()
            elif paid < totals[i - 1, best]:
                best = side
    return path, float(total)


@kernel
def between_columns(costs: Array, path: Array) -> Array:
    """The path moved below the column, to the bottom of a parabola through each cost and its neighbours."""
    exact = np.empty(len(path))
    for i in range(len(path)):
        exact[i] = j = path[i]
        if 0 < j < costs.shape[1] - 1:
            lower, higher = costs[i, j - 1], costs[i, j + 1]
            bend = max(lower + higher - 2 * costs[i, j], 1e-6)
            exact[i] += min(max(0.5 * (lower - higher) / bend, -1.0), 1.0)
    return exact
