"""Asks the images whether a disparity map is right about a branch.

A dense map has an answer nearly everywhere: smoothing fills a thin branch with its background, and a
network guesses. So each short stretch of the branch is matched once more, by its own pixels alone.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array
from toolkit.camera.pair import StereoPair
from toolkit.stereo.preprocess import level_views

_STRETCH_PX = 40
_MIN_PIXELS, _MAX_PIXELS = 24, 256
_MAX_STRETCHES = 24
_SAME_PX = 1.5  # a peak this close to the map's disparity is the map's own
_OTHER_PX = 3.0
_SLOPE_LIMIT = 80  # keeps one bright edge from outvoting the bark


@dataclass(frozen=True, eq=False)
class Stretches:
    """For each of n stretches of a branch, how well the right view matches it.

    Attributes:
        pixels: how many of the branch's pixels it holds.
        column_px: where it lies.
        texture: the root mean square of its horizontal slope, in grey levels a pixel.
        map_px: the map's median disparity, NaN where the map has none.
        at_map: the correlation there.
        rival_px, at_rival: the best other disparity, and the correlation there.
        peak_px: where the correlation peaks near the map's disparity, to a fraction of a pixel.
    """

    pixels: Array
    column_px: Array
    texture: Array
    map_px: Array
    at_map: Array
    rival_px: Array
    at_rival: Array
    peak_px: Array

    def share(self, chosen: Array) -> float:
        """The part of the branch that the chosen stretches make up."""
        return float(self.pixels[chosen].sum() / self.pixels.sum())


class Witness:
    """Correlates horizontal slopes, since only those say anything about disparity."""

    def __init__(self, pair: StereoPair, range_px: tuple[float, float]) -> None:
        low, high = range_px
        # Looking past the near limit tells a branch that is too close from one with no match.
        self._disparities = np.arange(int(2 * high - low) + 1, int(np.floor(low)) - 1, -1)
        self._size_wh = pair.rig.size_wh
        self._left, right = (_slopes(view) for view in level_views(pair))
        before, after = max(self._disparities[0], 0), max(-self._disparities[-1], 0)
        padded = cv2.copyMakeBorder(right, 0, 0, int(before), int(after), cv2.BORDER_CONSTANT)
        windows = sliding_window_view(padded, len(self._disparities), axis=1)
        self._candidates = windows[:, before - self._disparities[0] :]

    def examine(self, outline: Outline, disparity_px: Array) -> Stretches | None:
        """None where the outline is too small to say anything."""
        rows = [self._examine(x, y, disparity_px) for x, y in _stretches(outline, self._size_wh)]
        return Stretches(*np.array(rows).T) if rows else None

    def _examine(self, x: Array, y: Array, disparity_px: Array) -> tuple[float, ...]:
        pixels = len(x)
        chosen = np.linspace(0, pixels - 1, min(pixels, _MAX_PIXELS)).astype(int)
        x, y = x[chosen], y[chosen]
        left, right = self._left[y, x].astype(np.float32), self._candidates[y, x].astype(np.float32)
        energy = float(left @ left)
        correlation = left @ right / np.sqrt(energy * np.einsum("ij,ij->j", right, right) + 1)
        known = disparity_px[y, x]
        known = known[np.isfinite(known)]
        map_px = float(np.median(known)) if 4 * len(known) >= len(x) else np.nan
        gap_px = np.abs(self._disparities - map_px)
        at_map = correlation.max(initial=-1, where=gap_px <= _SAME_PX)
        others = np.where(gap_px < _OTHER_PX, -1, correlation)
        rival = others.argmax()
        texture = np.sqrt(energy / len(x)) / 8
        rival_px, peak_px = self._disparities[rival], self._peak_px(correlation, gap_px < _OTHER_PX)
        return pixels, float(x.mean()), texture, map_px, at_map, rival_px, others[rival], peak_px

    def _peak_px(self, correlation: Array, near: Array) -> float:
        """The top of a parabola through the best of the `near` disparities and its neighbours."""
        best = int(np.where(near, correlation, -1).argmax())
        before, at, after = np.pad(correlation, 1, "edge")[best : best + 3]
        step = (after - before) / (2 * max(2 * at - before - after, 1e-6))
        return float(self._disparities[best] - np.clip(step, -0.5, 0.5))


def _slopes(grey: Array) -> Array:
    """Eight times the horizontal slope, as int8."""
    return cv2.Sobel(grey, cv2.CV_16S, 1, 0).clip(-_SLOPE_LIMIT, _SLOPE_LIMIT).astype(np.int8)


def _stretches(outline: Outline, size_wh: tuple[int, int]) -> list[tuple[Array, Array]]:
    """The x and y of the outline's pixels, cut into slices across its longer side."""
    window, (left, top) = outline.window_mask(size_wh)
    y, x = np.nonzero(window)
    along = x if window.shape[1] >= window.shape[0] else y
    slices = along * max(1, round(max(window.shape) / _STRETCH_PX)) // max(*window.shape, 1)
    numbers = np.flatnonzero(np.bincount(slices) >= _MIN_PIXELS)
    numbers = numbers[np.linspace(0, len(numbers) - 1, min(len(numbers), _MAX_STRETCHES)).astype(int)]
    return [(x[slices == number] + left, y[slices == number] + top) for number in numbers]
