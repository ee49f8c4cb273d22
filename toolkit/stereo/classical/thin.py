"""The matcher for thin branches: no window wider than a twig, and depth edges that follow colour edges."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.camera.pair import StereoPair
from toolkit.stereo.classical.thin_paths import select
from toolkit.stereo.holes import fill_rows
from toolkit.stereo.preprocess import level_right
from toolkit.stereo.stages import StagedMatcher, without_unseen
from toolkit.stereo.support import blank_areas, in_patches, textured

_MEDIAN_PX = 5
_MIN_PATCH_PX = 40
_SAME_SURFACE_PX = 1.5
_OUT_OF_VIEW_PX = 1e6  # stands in for NaN, which OpenCV's median cannot rank
_RIM_RATIO, _RIM_GREY = 2, 5


@dataclass(frozen=True)
class Thin(StagedMatcher):
    """Census and colour costs, three semi-global paths, checks, and a rim given back to near things."""

    def maps(
        self, pair: StereoPair, left: Array, right: Array, range_px: tuple[float, float]
    ) -> dict[str, Array]:
        disparities = range(math.floor(range_px[0]), math.ceil(range_px[1]) + 1)
        right_rgb = cv2.transform(level_right(pair.right, pair.rows), np.diag(1 / pair.gain))
        chosen, doubt = select((left, pair.left), (right, right_rgb), disparities)
        median = cv2.medianBlur(chosen, _MEDIAN_PX).clip(*range_px, dtype=np.float32)
        checked = _unrivalled(median, doubt)
        kept = in_patches(checked, _MIN_PATCH_PX)
        blank = blank_areas(kept & textured(left))
        checked[~kept | blank] = np.nan
        rimmed = without_unseen(_with_rims(checked, np.ascontiguousarray(pair.left)))
        streaked = cv2.patchNaNs(fill_rows(rimmed, left.shape[1]), -_OUT_OF_VIEW_PX)
        filled = without_unseen(cv2.medianBlur(streaked, _MEDIAN_PX))
        filled[blank] = np.nan
        return {"semi-global": chosen, "median": median, "checked": checked, "rims": rimmed, "filled": filled}

    def unfilled(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        """The map without its guesses, which is what distances are taken from."""
        return self.stages(pair, range_px)["rims"]


@kernel
def _unrivalled(disparity_px: Array, doubt: Array) -> Array:
    """A left-right check: of the pixels that claim one right pixel, the least doubted surface stays."""
    height, width = disparity_px.shape
    checked, targets = np.empty_like(disparity_px), np.empty(width, np.uint32)
    for y in range(height):
        row, claims = disparity_px[y], np.full(width + 1, np.iinfo(np.int64).max)
        for x in range(width):
            target = x - np.int32(np.rint(row[x]))
            targets[x] = target if 0 <= target < width else width
        for x in range(width):
            claims[targets[x]] = min(claims[targets[x]], (doubt[y, x] + 1) * width - 1 - x)
        for x in range(width):
            winner = (width - 1 - claims[targets[x]]) % width
            stays = targets[x] < width and abs(row[winner] - row[x]) <= _SAME_SURFACE_PX
            checked[y, x] = row[x] if stays else np.nan
    return checked


@kernel
def _with_rims(disparity_px: Array, rgb: Array) -> Array:
    """A pixel beside a nearer surface joins it, unless its colour is clearly that of the other side.

    A branch's outermost pixels are mixed with what lies behind, and are often matched with that.
    """
    height, width = disparity_px.shape
    rimmed = disparity_px.copy()
    for y in range(2, height - 2):
        for x in range(2, width - 2):
            for dy, dx in (0, 1), (0, -1), (1, 0), (-1, 0):
                near = disparity_px[y + dy, x + dx]
                if not near <= rimmed[y, x] + _SAME_SURFACE_PX and not np.isnan(near):
                    inward = outward = 0
                    for c in range(3):
                        inward += abs(np.int32(rgb[y, x, c]) - rgb[y + 2 * dy, x + 2 * dx, c])
                        outward += abs(np.int32(rgb[y, x, c]) - rgb[y - 2 * dy, x - 2 * dx, c])
                    if inward < _RIM_RATIO * outward + _RIM_GREY:
                        rimmed[y, x] = near
    return rimmed
