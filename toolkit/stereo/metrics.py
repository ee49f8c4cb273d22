"""Errors of a disparity map, counted as KITTI's development kit counts them."""

from __future__ import annotations

from dataclasses import astuple, dataclass

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.stereo.holes import fill_rows

FIGURES = ("rmse_px", "epe_px", "bad1", "bad2", "bad3", "d1", "density")


@dataclass(frozen=True)
class DisparityErrors:
    """Sums over the pixels that have truth. Adding two pools their pixels, as KITTI does over a set."""

    pixels: int = 0
    estimated: int = 0
    absolute_px: float = 0.0
    squared_px2: float = 0.0
    over_1px: int = 0
    over_2px: int = 0
    over_3px: int = 0
    outliers: int = 0

    def __add__(self, other: DisparityErrors) -> DisparityErrors:
        return DisparityErrors(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def figures(self) -> dict[str, float | None]:
        """`FIGURES` by name: errors in pixels and shares from 0 to 1, or None without a pixel."""
        if not self.pixels:
            return dict.fromkeys(FIGURES)
        sums = self.absolute_px, self.over_1px, self.over_2px, self.over_3px, self.outliers, self.estimated
        values = (self.squared_px2 / self.pixels) ** 0.5, *(total / self.pixels for total in sums)
        return dict(zip(FIGURES, values, strict=True))


def disparity_errors(
    predicted_px: Array, truth_px: Array, mask: Array | None = None, filled_px: Array | None = None
) -> DisparityErrors:
    """Of (H, W) maps with NaN for unknown, inside `mask`. Holes are filled first, and lower the density.

    `filled_px` is `fill_holes(predicted_px)`, for callers that score one map under several masks.
    """
    if predicted_px.shape != truth_px.shape:
        raise ToolkitError(f"A map of {predicted_px.shape} cannot be scored on truth of {truth_px.shape}.")
    counted = np.isfinite(truth_px) if mask is None else np.isfinite(truth_px) & (mask != 0)
    true_px = truth_px[counted]
    found_px = (fill_holes(predicted_px) if filled_px is None else filled_px)[counted]
    error_px = np.abs(found_px - true_px).astype(np.float64)
    outliers = (error_px > 3) & (error_px > 0.05 * np.abs(true_px))
    return DisparityErrors(
        len(true_px),
        int(np.count_nonzero(np.isfinite(predicted_px) & counted)),
        float(error_px.sum()),
        float(np.square(error_px).sum()),
        *(int(np.count_nonzero(wrong)) for wrong in (error_px > 1, error_px > 2, error_px > 3, outliers)),
    )


def fill_holes(disparity_px: Array) -> Array:
    """KITTI's background interpolation.

    A gap in a row takes the smaller of its two neighbours, and a row's ends take the nearest value.
    Empty rows at the top and bottom copy the nearest row; those in between count as -1.
    """
    known = np.isfinite(disparity_px)
    if known.all():
        return disparity_px
    filled = fill_rows(np.where(known, disparity_px, np.nan).astype(np.float32), known.shape[1])
    any_known = known.any(axis=1)
    filled[~any_known] = -1
    if len(rows := np.flatnonzero(any_known)):
        filled[: rows[0]], filled[rows[-1] :] = filled[rows[0]], filled[rows[-1]]
    return filled
