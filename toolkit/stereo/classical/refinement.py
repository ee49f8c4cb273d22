"""What is done to a chosen map. Unknown pixels have no say, and only hole filling gives them a value."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.stereo.classical.aggregation import joint_bilateral
from toolkit.stereo.classical.stage import Evidence, Positive, Refinement, Weight, Window
from toolkit.stereo.holes import fill_rows
from toolkit.stereo.wls import spread_within_edges

_OPENCV_MEDIAN_PX = 5  # its largest window on floats


class LeftRight(Refinement):
    """Drops the pixels whose match in the right view does not point back at them."""

    tolerance_px: Weight = 1.0
    needs_right = True

    def __call__(self, disparity_px: Array, evidence: Evidence) -> Array:
        width = disparity_px.shape[1]
        columns = np.arange(width) - np.rint(np.nan_to_num(disparity_px)).astype(int)
        back_px = np.take_along_axis(evidence.right_px, columns.clip(0, width - 1), 1)
        agreed = (np.abs(back_px - disparity_px) <= self.tolerance_px) & (columns >= 0) & (columns < width)
        return np.where(agreed, disparity_px, np.nan)


class SubPixel(Refinement):
    """Moves to the vertex of the costs' parabola, wherever the selection's choice still stands."""

    def __call__(self, disparity_px: Array, evidence: Evidence) -> Array:
        stands = np.abs(disparity_px - evidence.chosen_px) < 0.5
        return np.where(stands, evidence.chosen_px + evidence.vertex_px, disparity_px)


class HoleFilling(Refinement):
    """A gap in a row takes the farther of its two ends, since what one camera misses lies behind."""

    widest_px: Annotated[int, Field(ge=1, le=100_000)] = 100
    guesses = True

    def __call__(self, disparity_px: Array, evidence: Evidence) -> Array:
        return fill_rows(disparity_px, self.widest_px)


class Median(Refinement):
    window_px: Annotated[Window, Field(le=15)] = 3

    def __call__(self, disparity_px: Array, evidence: Evidence) -> Array:
        known = np.isfinite(disparity_px)
        quick = cv2.erode(known.view(np.uint8), np.ones((self.window_px,) * 2)).view(bool)
        if self.window_px <= _OPENCV_MEDIAN_PX:
            medians = np.where(quick, cv2.medianBlur(np.nan_to_num(disparity_px), self.window_px), np.nan)
        else:
            medians = np.full_like(disparity_px, np.nan)
        _missing_medians(np.pad(disparity_px, self.reach_px, "edge"), self.window_px, known, medians)
        return medians


class Bilateral(Refinement):
    window_px: Window = 7
    sigma_grey: Positive = 8.0
    sigma_px: Positive = 3.0

    def __call__(self, disparity_px: Array, evidence: Evidence) -> Array:
        smooth = joint_bilateral(evidence.left_rgb, self.window_px, self.sigma_grey, self.sigma_px)
        known = np.isfinite(disparity_px)
        return smooth(np.nan_to_num(disparity_px)) / np.where(known, smooth(known.astype("f4")), np.nan)


class WLS(Refinement):
    """Weighted least squares: near the known values, and smooth where the left view is."""

    smoothness: Positive = 300.0
    sigma_grey: Positive = 1.0
    iterations: Annotated[int, Field(ge=1, le=10)] = 3

    def __call__(self, disparity_px: Array, evidence: Evidence) -> Array:
        known, strength = np.isfinite(disparity_px), (self.smoothness, self.sigma_grey, self.iterations)
        return np.where(known, spread_within_edges(disparity_px, known, evidence.left_rgb, strength), np.nan)


@kernel
def _missing_medians(padded: Array, window_px: int, known: Array, medians: Array) -> None:
    """Of an even count it takes the upper middle value, as a mean would lie between two surfaces."""
    ranked = np.empty(window_px**2, np.float32)
    for y, x in np.ndindex(known.shape):
        if known[y, x] and np.isnan(medians[y, x]):
            count = 0
            for v, u in np.ndindex(window_px, window_px):
                value, place = padded[y + v, x + u], count
                if not np.isnan(value):
                    while place and ranked[place - 1] > value:
                        ranked[place] = ranked[place - 1]
                        place -= 1
                    ranked[place] = value
                    count += 1
            medians[y, x] = ranked[count // 2]
