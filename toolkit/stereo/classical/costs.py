"""Matching costs. Views are extended by repeating their borders."""

from collections.abc import Callable, Iterator
from typing import Annotated, ClassVar

import cv2
import numpy as np
from pydantic import Field

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.stereo.classical.lanes import count_bits
from toolkit.stereo.classical.stage import Band, Cost, Window

_WRONG_GREY = 16.0  # a typical difference between unrelated pixels near one another
_FLAT = 1e-3  # a window with less energy correlates with nothing


def shifted(image: Array, disparity_px: int) -> Array:
    """The right view's (H, W) values under the left view's pixels."""
    width = image.shape[1]
    by = max(1 - width, min(disparity_px, width - 1))
    kept = image[:, max(-by, 0) : width - max(by, 0)]
    return cv2.copyMakeBorder(kept, 0, 0, max(by, 0), max(-by, 0), cv2.BORDER_REPLICATE)


def window_mean(values: Array, window_px: int) -> Array:
    return cv2.blur(values, (window_px, window_px), borderType=cv2.BORDER_REPLICATE)


class AD(Cost):
    """|L - R|"""

    power: ClassVar[int] = 1

    @property
    def unit(self) -> float:
        return float(_WRONG_GREY**self.power)

    def prepare(self, band: Band) -> Callable[[int], Array]:
        left, right = (view.astype(np.float32) for view in band.views)
        return lambda d: cv2.absdiff(left, shifted(right, d)) ** self.power


class SD(AD):
    """(L - R)²"""

    power = 2


class SAD(AD):
    """The sum of |L - R| over a window."""

    window_px: Window = 5

    @property
    def unit(self) -> float:
        return super().unit * self.window_px**2

    def prepare(self, band: Band) -> Callable[[int], Array]:
        pixels = super().prepare(band)
        return lambda d: window_mean(pixels(d), self.window_px) * self.window_px**2


class SSD(SAD):
    """The sum of (L - R)² over a window."""

    power = 2


class NCC(Cost):
    """1 - ΣLR / √(ΣL² ΣR²) over a window."""

    window_px: Window = 7
    centred: ClassVar[bool] = False
    bytes_per_px = 128

    @property
    def unit(self) -> float:
        return 1.0 if self.centred else 0.01

    def prepare(self, band: Band) -> Callable[[int], Array]:
        left, right = (view.astype(np.float64) for view in band.views)
        (left_mean, left_scale), (right_mean, right_scale) = map(self._moments, (left, right))

        def cost(d: int) -> Array:
            product = window_mean(left * shifted(right, d), self.window_px)
            product -= left_mean * shifted(right_mean, d)
            return (1 - product * left_scale * shifted(right_scale, d)).astype(np.float32)

        return cost

    def _moments(self, view: Array) -> tuple[Array, Array]:
        mean = window_mean(view, self.window_px) * self.centred
        energy = window_mean(view * view, self.window_px) - mean * mean
        return mean, (energy > _FLAT) / np.sqrt(np.maximum(energy, _FLAT))


class ZNCC(NCC):
    """NCC with each window's mean taken out."""

    centred = True


class Rank(Cost):
    """The difference in how many pixels of the window are darker than its centre."""

    window_px: Window = 7

    @property
    def unit(self) -> float:
        return self.window_px**2 / 4

    def prepare(self, band: Band) -> Callable[[int], Array]:
        left, right = (sum(_darker(view, self.window_px), np.zeros(view.shape, "f4")) for view in band.views)
        return lambda d: cv2.absdiff(left, shifted(right, d))


class Census(Cost):
    """How many pixels of the window are darker than its centre in one view only."""

    window_px: Annotated[Window, Field(le=15)] = 7
    bytes_per_px = 128

    @property
    def unit(self) -> float:
        return (self.window_px**2 - 1) / 2

    def prepare(self, band: Band) -> Callable[[int], Array]:
        left, right = map(self._words, band.views)
        return lambda d: _hamming(left, right, d)

    def _words(self, view: Array) -> Array:
        words = np.zeros((-(-(self.window_px**2) // 64), *view.shape), np.uint64)
        octets = words.view(np.uint8).reshape(*words.shape, 8)
        for bit, darker in enumerate(_darker(view, self.window_px)):
            octets[bit // 64, ..., bit // 8 % 8] |= darker.view(np.uint8) << bit % 8
        return words


def _darker(view: Array, window_px: int) -> Iterator[Array]:
    height, width = view.shape
    padded = np.pad(view, window_px // 2, "edge")
    return (padded[y : y + height, x : x + width] < view for y, x in np.ndindex(window_px, window_px))


@kernel
def _hamming(left: Array, right: Array, d: int) -> Array:
    words, height, width = left.shape
    cost = np.zeros((height, width), np.float32)
    for word, y in np.ndindex(words, height):
        for x in range(width):
            cost[y, x] += count_bits(left[word, y, x] ^ right[word, y, min(max(x - d, 0), width - 1)])
    return cost
