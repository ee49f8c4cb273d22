"""Guesses for the unknown pixels of a disparity map."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel


@kernel
def fill_rows(disparity_px: Array, widest_px: int) -> Array:
    """Each gap in a row, up to so wide, takes the smaller of its two neighbours, or its only one."""
    filled = disparity_px.copy()
    for row in filled:
        start, before = 0, np.float32(np.nan)
        for x in range(len(row) + 1):
            if x == len(row) or not np.isnan(row[x]):
                after = row[x] if x < len(row) else np.float32(np.nan)
                if 0 < x - start <= widest_px:
                    row[start:x] = np.fmin(before, after)
                start, before = x + 1, after
    return filled
