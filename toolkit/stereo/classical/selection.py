"""Choosing disparities from a cost volume. Penalties are in the cost's `unit`."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.stereo.classical.stage import Band, Penalties, Positive, Selection, Weight

STEPS_YX = ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1))
_RUN_UP_PX = 32  # paths start this far outside a band, by when they have all but forgotten their start


class WinnerTakesAll(Selection):
    def __call__(self, volume: Array, band: Band) -> tuple[Array, Array]:
        return volume.argmin(2), volume


class DynamicProgramming(Selection):
    """Each row's exact minimum of cost, plus `p1` for a step of 1 px and `p2` for a larger one."""

    p1: Weight = 0.4
    p2: Weight = 2.0
    volumes = 2
    takes_lowest = False

    def __call__(self, volume: Array, band: Band) -> tuple[Array, Array]:
        paths, ones = np.zeros_like(volume), np.ones(volume.shape[:2], np.float32)
        small = min(self.p1, self.p2)
        _add_paths(volume, 0, 1, small * ones, self.p2 * ones, paths)
        return _trace_back(paths, small, self.p2), volume


class Contrast(Penalties):
    """Jumps are cheaper across the left view's edges: P2 is halved by a change of `half_grey`."""

    half_grey: Positive = 12.0

    def __call__(self, band: Band, step_yx: tuple[int, int]) -> tuple[Array, Array]:
        grey = band.views[0].astype(np.float32)
        return np.ones_like(grey), 1 / (1 + np.abs(grey - np.roll(grey, step_yx, (0, 1))) / self.half_grey)


class SemiGlobal(Selection):
    """The lowest sum of path costs from 4 or 8 directions. `penalties` scales P1 and P2 at each pixel."""

    p1: Weight = 0.4
    p2: Weight = 2.0
    paths: Literal[4, 8] = 8
    penalties: Annotated[Penalties | None, BeforeValidator(lambda x: x and Penalties.named(x))] = None
    volumes = 2

    @property
    def reach_px(self) -> int:
        return _RUN_UP_PX

    def __call__(self, volume: Array, band: Band) -> tuple[Array, Array]:
        total, ones = np.zeros_like(volume), np.ones(volume.shape[:2], np.float32)
        for step in STEPS_YX[: self.paths]:
            small, large = self.penalties(band, step) if self.penalties else (ones, ones)
            _add_paths(volume, *step, ones * small * self.p1, ones * large * self.p2, total)
        return total.argmin(2), total


@kernel
def _add_paths(volume: Array, dy: int, dx: int, small: Array, large: Array, total: Array) -> None:
    """Adds L(p, d) = C(p, d) + min(L(q, d), L(q, d ± 1) + P1, min L(q) + P2) - min L(q), q = p - step."""
    height, width, count = volume.shape
    paths = np.full((2, width + 2, count + 2), np.inf, np.float32)
    paths[:, :, 1:-1] = 0
    # Floats of 0 or more rank as their bits do, and a search for the least integer is vectorised.
    bits, least = paths.view(np.int32), np.zeros((2, width + 2), np.float32)
    least_bits = least.view(np.int32)
    for row in range(height):
        y, now, then = height - 1 - row if dy < 0 else row, row % 2, (row + dy) % 2
        for column in range(width):
            x = width - 1 - column if dx < 0 else column
            floor, p1, p2 = least[then, x + 1 - dx], small[y, x], large[y, x]
            before, path, cost, out = paths[then, x + 1 - dx], paths[now, x + 1], volume[y, x], total[y, x]
            for d in range(count):
                best = min(before[d + 1], min(before[d], before[d + 2]) + p1)
                path[d + 1] = cost[d] + min(max(best - floor, np.float32(0)), p2)
                out[d] += path[d + 1]
            lowest = bits[now, x + 1, 0]
            for d in range(count):
                lowest = min(lowest, bits[now, x + 1, d + 1])
            least_bits[now, x + 1] = lowest


@kernel
def _trace_back(paths: Array, p1: float, p2: float) -> Array:
    height, width, count = paths.shape
    labels = np.empty((height, width), np.int64)
    for y in range(height):
        labels[y, -1] = paths[y, -1].argmin()
        for x in range(width - 2, -1, -1):
            after, best = labels[y, x + 1], np.inf
            for d in range(count):
                energy = paths[y, x, d] + (0 if d == after else p1 if abs(d - after) == 1 else p2)
                if energy < best:
                    labels[y, x], best = d, energy
    return labels
