"""The cheapest smooth path through a table of costs, by dynamic programming."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel


@kernel
def cheapest_path(costs: Array, step_cost: float) -> tuple[Array, float]:
    """A column for each row of float32 `costs`, moving by one at most, and the total paid."""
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
        for j in range(width):
            aside = (lower[j] if lower[j] < higher[j] else higher[j]) + toll
            row[j] = own[j] + (same[j] if same[j] < aside else aside)
    best = 1
    for j in range(1, width + 1):
        if totals[count - 1, j] < totals[count - 1, best]:
            best = j
    total = totals[count - 1, best]
    path = np.empty(count, np.int64)
    for i in range(count - 1, -1, -1):
        path[i] = best - 1
        if i > 0:
            side = best - 1 if totals[i - 1, best - 1] < totals[i - 1, best + 1] else best + 1
            if totals[i - 1, side] + toll < totals[i - 1, best]:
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
