"""thin's cost and semi-global selection, fused: a pixel's range is one vector, and no volume is kept."""

from functools import cache

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.stereo.classical import lanes
from toolkit.stereo.classical.lanes import Vector, count_bits, distance, lesser, load, lowest, store

# Chosen on simulated training and validation pairs. Costs and penalties are in census bits.
_TAPS_YX = np.array([(y, x) for y in (-3, -1, 0, 1, 3) for x in (-3, -1, 0, 1, 3) if y or x])
_REACH_PX = 3
_COLOUR_CAP = 24
_P1 = 24
_P2_BY_CONTRAST = (28 + 62 / (1 + (np.arange(256) / 8) ** 2)).astype(np.uint8)
_USUAL_GROUPS = (1, 2, 3, 4, 6, 8)

View = tuple[Array, Array]  # (H, W) uint8 grey, and (H, W, 3) RGB


def select(left: View, right: View, disparities: range) -> tuple[Array, Array]:
    """(H, W) float32 disparities with sub-pixel parts, and how much the paths doubt each, as uint8."""
    _compile_usual_lengths()
    shape = (0,) * next(n for n in (*_USUAL_GROUPS, 12, 16, 32, 64) if n * lanes.GROUP >= len(disparities))
    count, first = lanes.GROUP * len(shape), disparities[0]
    # Mirrored, so that rising disparities lie in rising memory, and padded, so that every load is inside.
    before, after = max(-first, 0), count + max(first, 0)
    grey, rgb = (cv2.copyMakeBorder(cv2.flip(v, 1), 0, 0, before, after, cv2.BORDER_REPLICATE) for v in right)
    planes = _planes(*left, _TAPS_YX), _planes(grey, rgb, _TAPS_YX * (1, -1))
    padded = cv2.copyMakeBorder(left[1], 1, 0, 1, 1, cv2.BORDER_REPLICATE)
    jumps = _jump_penalty(padded[1:, 1:], padded[1:, :-1]), _jump_penalty(padded[1:, 1:], padded[:-1, 1:])
    barred = np.where(np.arange(count) < len(disparities), 0, 255).astype(np.uint8)
    indices, doubt = _sweep(*planes, before + first, *jumps, barred, shape)
    indices += first
    return indices, doubt


@cache
def _compile_usual_lengths() -> None:
    """Each length of vector is a kernel of its own, and a new range should not hold up a later frame."""
    planes, jumps = np.empty((0, 6, 0), np.uint8), np.empty((0, 0), np.uint8)
    for groups in _USUAL_GROUPS:
        _sweep(planes, planes, 0, jumps, jumps, np.zeros(groups * lanes.GROUP, np.uint8), (0,) * groups)


def _planes(grey: Array, rgb: Array, taps_yx: Array) -> Array:
    """(H, 6, W) uint8: three bytes of census, then red, green and blue."""
    return _pack(cv2.copyMakeBorder(grey, *[_REACH_PX] * 4, cv2.BORDER_REPLICATE), rgb, taps_yx + _REACH_PX)


def _jump_penalty(rgb: Array, neighbour: Array) -> Array:
    return cv2.LUT(cv2.cvtColor(cv2.absdiff(rgb, neighbour), cv2.COLOR_RGB2GRAY), _P2_BY_CONTRAST)


@kernel
def _pack(padded: Array, rgb: Array, taps_yx: Array) -> Array:
    height, width = rgb.shape[:2]
    planes = np.zeros((height, 6, width), np.uint8)
    for y in range(height):
        centre, colours = padded[y + _REACH_PX, _REACH_PX:], rgb[y].ravel()
        for tap in range(len(taps_yx)):
            other, bits = padded[y + taps_yx[tap, 0], taps_yx[tap, 1] :], planes[y, tap // 8]
            for x in range(width):
                bits[x] = 2 * bits[x] + (other[x] < centre[x])
        red, green, blue = planes[y, 3], planes[y, 4], planes[y, 5]
        for x in range(width):
            red[x], green[x], blue[x] = colours[3 * x], colours[3 * x + 1], colours[3 * x + 2]
    return planes


@kernel
def _extend(before: Vector, cost: Vector, p2: int) -> Vector:
    """One step of a path, whose lowest value is kept at 0."""
    path = cost + lesser(lesser(before, lanes.lesser_neighbour(before) + _P1), p2)
    return path - lowest(path)


@kernel
def _aligned(size: int) -> Array:
    """Zeros that start on a cache line."""
    room = np.zeros(size + lanes.GROUP, np.uint8)
    return room[-np.int64(room.ctypes.data) % lanes.GROUP :]


@kernel
def _sweep(
    left: Array,
    right: Array,
    shift: int,
    p2_across: Array,
    p2_down: Array,
    barred: Array,
    shape: tuple[int, ...],
) -> tuple[Array, Array]:
    """Sums the paths from the left, from above and from the right, a row at a time."""
    height, _, width = left.shape
    count, plane = len(barred), right.shape[2]
    indices, doubt = np.empty((height, width), np.float32), np.empty((height, width), np.uint8)
    above, costs, sums = _aligned(width * count), _aligned(width * count), _aligned(width * count)
    bar, totals, around = load(barred, 0, shape), _aligned(count), np.empty((2, width), np.uint8)
    for y in range(height):
        own, across = left[y], bar - 255
        for x in range(width):
            at = 6 * y * plane + width - 1 - x + shift
            cost, colour = bar, bar
            for k in range(3):
                cost = cost + count_bits(load(right, at + k * plane, shape) ^ own[k, x])
                colour = colour + distance(load(right, at + (3 + k) * plane, shape), own[3 + k, x])
            cost = cost + lesser(colour >> 1, _COLOUR_CAP)
            across = _extend(across, cost, p2_across[y, x])
            down = _extend(load(above, x * count, shape), cost, p2_down[y, x])
            store(above, x * count, down)
            store(costs, x * count, cost)
            store(sums, x * count, (across >> 1) + (down >> 1))
        across = bar - 255
        for x in range(width - 1, -1, -1):
            across = _extend(across, load(costs, x * count, shape), p2_across[y, x + 1])
            total = load(sums, x * count, shape) + (across >> 1)
            doubt[y, x] = least = lowest(total)
            indices[y, x] = best = lanes.first_equal(total, least)
            store(totals, 0, total)
            around[0, x], around[1, x] = (
                totals[abs(best - 1)] - least,
                totals[min(best + 1, count - 1)] - least,
            )
        for x in range(width):
            below, beyond = np.float32(around[0, x]), np.float32(around[1, x])
            indices[y, x] += (below - beyond) / (np.float32(2) * max(below, beyond, np.float32(1)))
    return indices, doubt
