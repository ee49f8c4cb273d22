"""Whole-pixel disparity along a limb: matching costs from its own pixels, and the best path through them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.camera.pair import StereoPair
from toolkit.positioning.trace.curve import Curve
from toolkit.positioning.trace.paths import between_columns, cheapest_path

_LANES = np.linspace(-1, 1, 5)  # across the limb
WINDOW = 7  # stations to each side
COLOUR_CLIP, COLOUR_COST = 45.0, 0.6  # levels summed over red, green and blue, and what that many cost
NOISE_VARIANCE = 8.0  # keeps the correlation of two plain patches from being random
STEP_COST = 0.35
UNSEEN_COST = 0.7  # outside the right view: more than a true match pays, and less than a false one


@dataclass(frozen=True, eq=False)
class Match:
    """(n,) disparities, their mean cost, and that of the best path that keeps clear of them."""

    disparity_px: Array
    cost: float
    rival_cost: float


@kernel
def _sums(
    left: Array, right: Array, xy: Array, seen: Array, dy: float, gain: Array, high: int, count: int
) -> tuple[Array, Array]:
    """Sums over each station's lanes, for `count` disparities from `high` down.

    Of the left view (n, 3): 1, l and l * l. With the right view (n, 5, count): r, r * r, l * r, the
    clipped colour difference, and the lanes that fall inside the frame.
    """
    height, width = right.shape[:2]
    own = np.zeros((len(xy), 3), np.float32)
    both = np.zeros((len(xy), 5, count), np.float32)
    one, limit, quarter, level = np.float32(1), np.float32(COLOUR_CLIP), np.float32(0.25), np.float32(100)
    for i in range(len(xy)):
        for k in range(xy.shape[1]):
            # The right view is read at whole pixels, so the left one takes the fraction of a row.
            x, row = int(xy[i, k, 0] + 0.5), int(xy[i, k, 1] + dy + 0.5)
            if not (seen[i] and 0 <= x < width and 0 <= row < height and 0 <= row - dy < height - 1):
                continue
            y = int(row - dy)
            below = row - dy - y
            red = np.float32(gain[0] * ((1 - below) * left[y, x, 0] + below * left[y + 1, x, 0]))
            green = np.float32(gain[1] * ((1 - below) * left[y, x, 1] + below * left[y + 1, x, 1]))
            blue = np.float32(gain[2] * ((1 - below) * left[y, x, 2] + below * left[y + 1, x, 2]))
            grey = (red + green + green + blue) * quarter - level
            own[i, 0] += one
            own[i, 1] += grey
            own[i, 2] += grey * grey
            first, last = min(max(high - x, 0), count), max(min(width + high - x, count), 0)
            strip = right[row].reshape(-1)[3 * (x - high + first) :]
            plain, square, cross = both[i, 0, first:], both[i, 1, first:], both[i, 2, first:]
            differ, inside = both[i, 3, first:], both[i, 4, first:]
            for j in range(last - first):
                at = np.uint64(3 * j)
                r, g = np.float32(strip[at]), np.float32(strip[at + np.uint64(1)])
                b = np.float32(strip[at + np.uint64(2)])
                other = (r + g + g + b) * quarter - level
                gap = abs(r - red) + abs(g - green) + abs(b - blue)
                plain[j] += other
                square[j] += other * other
                cross[j] += other * grey
                differ[j] += gap if gap < limit else limit
                inside[j] += one
    return own, both


@kernel
def _costs(own: Array, both: Array, window: int) -> Array:
    """(n, count): one less the ZNCC over a window of stations, plus the station's colour difference."""
    stations, count = len(own), both.shape[2]
    costs = np.zeros((stations, count), np.float32)
    mine, theirs = np.zeros(3, np.float32), np.zeros((3, count), np.float32)
    plain, square, cross = theirs[0], theirs[1], theirs[2]
    noise, unseen, half = np.float32(NOISE_VARIANCE), np.float32(UNSEEN_COST), np.float32(0.5)
    for i in range(-window, stations):
        for k, sign in ((i + window, np.float32(1)), (i - window - 1, np.float32(-1))):
            if 0 <= k < stations:
                for part in range(3):
                    mine[part] += sign * own[k, part]
                    total, added = theirs[part], both[k, part]
                    for j in range(count):
                        total[j] += sign * added[j]
        if i < 0 or own[i, 0] == 0:
            continue
        share = np.float32(1) / mine[0]
        mean = mine[1] * share
        spread = abs(mine[2] * share - mean * mean) + noise
        scale, whole = np.float32(COLOUR_COST / (COLOUR_CLIP * own[i, 0])), np.float32(0.99) * own[i, 0]
        differ, inside, row = both[i, 3], both[i, 4], costs[i]
        for j in range(count):
            other = plain[j] * share
            other_spread = abs(square[j] * share - other * other) + noise
            likeness = (cross[j] * share - mean * other + noise) / np.sqrt(spread * other_spread)
            cost = half - half * likeness + differ[j] * scale
            row[j] = cost if inside[j] > whole else unseen
    return costs


def lane_reach_px(curve: Curve) -> Array:
    """(n,) offsets of the outer lanes: off the silhouette, and where the bulge has not yet fallen far."""
    return np.minimum(np.maximum(curve.half_px - 1.5, 1.0), 14 + 0.25 * curve.half_px)


def cost_table(pair: StereoPair, curve: Curve, dy_px: float, range_px: tuple[int, int], window: int) -> Array:
    """(n, k) costs for each station, from the top of `range_px` down.

    `dy_px` is y_right - y_left.
    """
    low, high = range_px
    reach = lane_reach_px(curve)
    xy = curve.xy_px[:, None] + _LANES[:, None] * (reach[:, None] * curve.normal)[:, None]
    sums = _sums(pair.left, pair.right, xy, curve.seen, dy_px, pair.gain, high, high - low + 1)
    return _costs(*sums, window)


def search(pair: StereoPair, curve: Curve, dy_px: float, range_px: tuple[int, int]) -> Iterator[Match]:
    """The smooth paths within `range_px`, best first, each keeping clear of those before."""
    low, high = range_px
    costs = cost_table(pair, curve, dy_px, range_px, WINDOW)
    seen = int(np.count_nonzero(curve.seen))
    clear_px = 2 + int(curve.half_px[0] / 20)  # thick wood spans more disparities itself
    path, total = cheapest_path(costs, STEP_COST, np.inf)
    while True:
        disparity_px, cost = high - between_columns(costs, path), total / seen
        beside = np.minimum(np.maximum(path[:, None] + np.arange(-clear_px, clear_px + 1), 0), high - low)
        costs[np.arange(len(curve))[:, None], beside] = 10 * curve.seen[:, None]
        path, total = cheapest_path(costs, STEP_COST, np.inf)
        yield Match(disparity_px, cost, total / seen)
