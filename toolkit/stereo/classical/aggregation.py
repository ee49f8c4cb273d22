"""Cost aggregation. Sums are divided by their weight, which keeps the winner and the scale of penalties."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.stereo.classical.costs import window_mean
from toolkit.stereo.classical.stage import Aggregation, Band, Positive, Window
from toolkit.stereo.wls import ximgproc

_EDGE = cv2.BORDER_REPLICATE


class FixedWindow(Aggregation):
    window_px: Window = 9

    def prepare(self, band: Band) -> Callable[[Array], Array]:
        return lambda cost: window_mean(cost, self.window_px)


class MultipleWindows(Aggregation):
    """The nine windows with the pixel at their centre, an edge's middle or a corner: all, or the best."""

    window_px: Window = 7
    combine: Literal["sum", "min"] = "sum"

    @property
    def reach_px(self) -> int:
        return self.window_px

    def prepare(self, band: Band) -> Callable[[Array], Array]:
        centres = np.zeros((self.window_px, self.window_px), np.uint8)
        centres[:: self.window_px // 2, :: self.window_px // 2] = 1
        if self.combine == "min":
            return lambda cost: cv2.erode(window_mean(cost, self.window_px), centres, borderType=_EDGE)
        line = centres[0] / 3
        return lambda cost: cv2.sepFilter2D(
            window_mean(cost, self.window_px), -1, line, line, None, (-1, -1), 0, _EDGE
        )


class Diffusion(Aggregation):
    """Again and again, each cost takes the share `rate` from each of its four neighbours."""

    iterations: Annotated[int, Field(ge=1, le=200)] = 12
    rate: Annotated[float, Field(gt=0, le=0.25)] = 0.2

    @property
    def reach_px(self) -> int:
        return self.iterations

    def prepare(self, band: Band) -> Callable[[Array], Array]:
        weights = self.rate * np.array([[0, 1, 0], [1, 1 / self.rate - 4, 1], [0, 1, 0]])

        def diffuse(cost: Array) -> Array:
            for _ in range(self.iterations):
                cost = cv2.filter2D(cost, -1, weights, borderType=_EDGE)
            return cost

        return diffuse


class Gaussian(Aggregation):
    sigma_px: Annotated[Positive, Field(le=20)] = 2.5

    @property
    def reach_px(self) -> int:
        return math.ceil(3 * self.sigma_px)

    def prepare(self, band: Band) -> Callable[[Array], Array]:
        size = (2 * self.reach_px + 1,) * 2
        return lambda cost: cv2.GaussianBlur(cost, size, self.sigma_px, borderType=_EDGE)


def joint_bilateral(
    rgb: Array, window_px: int, sigma_grey: float, sigma_px: float
) -> Callable[[Array], Array]:
    """Means over a disc, with weights that are Gaussian in distance and in the image's grey difference."""
    guide, smooth = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32), ximgproc().jointBilateralFilter
    return lambda values: smooth(guide, values, window_px, sigma_grey, sigma_px, borderType=_EDGE)


class Bilateral(Aggregation):
    window_px: Window = 9
    sigma_grey: Positive = 15.0
    sigma_px: Positive = 4.0

    def prepare(self, band: Band) -> Callable[[Array], Array]:
        return joint_bilateral(band.guide, self.window_px, self.sigma_grey, self.sigma_px)


class Guided(Aggregation):
    """In each window the cost is fitted as a linear function of the left view's colour."""

    window_px: Window = 11
    epsilon: Annotated[Positive, Field(ge=1)] = 25.0  # in grey levels squared
    bytes_per_px = 160

    @property
    def reach_px(self) -> int:
        return self.window_px

    def prepare(self, band: Band) -> Callable[[Array], Array]:
        guided = ximgproc().createGuidedFilter(band.guide, self.window_px // 2, self.epsilon)
        return lambda cost: guided.filter(cost)


class CrossBased(Aggregation):
    """The mean over the horizontal arms of every pixel on the vertical arm. Arms end where colour changes."""

    arm_px: Annotated[int, Field(ge=1, le=100)] = 14
    tolerance_grey: Annotated[int, Field(ge=0, le=255)] = 20

    @property
    def reach_px(self) -> int:
        return self.arm_px

    def prepare(self, band: Band) -> Callable[[Array], Array]:
        arms = _arms(band.guide.astype(np.int16), self.arm_px, self.tolerance_grey)
        area = _cross_sums(np.ones(arms.shape[:2], np.float32), arms)
        return lambda cost: _cross_sums(cost, arms) / area


@kernel
def _arms(rgb: Array, longest: int, tolerance: int) -> Array:
    """(H, W, 4) lengths: to the left, to the right, up and down."""
    height, width = rgb.shape[:2]
    arms = np.zeros((height, width, 4), np.uint8)
    for y, x in np.ndindex(height, width):
        for arm, (dy, dx) in enumerate(((0, -1), (0, 1), (-1, 0), (1, 0))):
            for length in range(1, longest + 1):
                v, u, change = y + length * dy, x + length * dx, 0
                if not (0 <= v < height and 0 <= u < width):
                    break
                for channel in range(3):
                    change = max(change, abs(rgb[v, u, channel] - rgb[y, x, channel]))
                if change > tolerance:
                    break
                arms[y, x, arm] = length
    return arms


@kernel
def _cross_sums(cost: Array, arms: Array) -> Array:
    height, width = cost.shape
    along, down, sums = np.zeros(width + 1), np.zeros((height + 1, width)), np.empty_like(cost)
    for y in range(height):
        for x in range(width):
            along[x + 1] = along[x] + cost[y, x]
        for x in range(width):
            down[y + 1, x] = down[y, x] + along[x + arms[y, x, 1] + 1] - along[x - arms[y, x, 0]]
    for y, x in np.ndindex(height, width):
        sums[y, x] = down[y + arms[y, x, 3] + 1, x] - down[y - arms[y, x, 2], x]
    return sums
