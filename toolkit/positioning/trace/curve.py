"""A limb in the image: evenly spaced stations on its centre line, with their half-widths."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel

STATION_PX = 2.0
MIN_STATIONS, MAX_STATIONS = 24, 240


@dataclass(frozen=True, eq=False)
class Curve:
    """Attributes:
    xy_px: (n, 2), with the first pixel's centre at (0, 0).
    half_px: (n,) half-widths.
    seen: (n,) bool, false in the gaps between the pieces of a partly hidden branch.
    """

    xy_px: Array
    half_px: Array
    seen: Array

    def __len__(self) -> int:
        return len(self.xy_px)

    def part(self, which: slice) -> "Curve":
        return Curve(self.xy_px[which].copy(), self.half_px[which].copy(), self.seen[which].copy())

    @cached_property
    def length_px(self) -> float:
        return float(arc_lengths(self.xy_px)[-1])

    @property
    def step_px(self) -> float:
        return self.length_px / (len(self) - 1)

    @property
    def seen_px(self) -> float:
        """The length that is in view."""
        return self.length_px * np.count_nonzero(self.seen) / len(self)

    @cached_property
    def normal(self) -> Array:
        """(n, 2) unit vectors across the limb."""
        return normals(self.xy_px)

    @property
    def rings(self) -> tuple[Array, ...]:
        """A polygon around each stretch that is in view."""
        centre, across = self.xy_px + 0.5, self.half_px[:, None] * self.normal
        one, other = centre + across, centre - across
        ends = np.flatnonzero(np.diff(self.seen, prepend=False, append=False)).reshape(-1, 2)
        return tuple(np.vstack([one[a:b], other[a:b][::-1]]) for a, b in ends if b - a > 1)


def stations(xy_px: Array, half_px: Array, seen: Array) -> Curve:
    """A curve through the given points; a long one takes longer steps, which bounds its cost."""
    count = int(min(max(arc_lengths(xy_px)[-1] / STATION_PX, MIN_STATIONS), MAX_STATIONS))
    rows = resample(np.column_stack([xy_px, half_px, seen]), count)
    return Curve(rows[:, :2].copy(), rows[:, 2].copy(), rows[:, 3] > 0.99)


@kernel
def arc_lengths(points: Array) -> Array:
    """(n,) distances along (n, k) points."""
    lengths = np.zeros(len(points))
    for i in range(1, len(points)):
        square = 0.0
        for k in range(points.shape[1]):
            square += (points[i, k] - points[i - 1, k]) ** 2
        lengths[i] = lengths[i - 1] + np.sqrt(square)
    return lengths


@kernel
def tangents(points: Array) -> Array:
    """(n, k) unit directions along (n, k) points."""
    directions = np.empty(points.shape)
    for i in range(len(points)):
        square = 1e-18
        for k in range(points.shape[1]):
            directions[i, k] = points[min(i + 1, len(points) - 1), k] - points[max(i - 1, 0), k]
            square += directions[i, k] ** 2
        for k in range(points.shape[1]):
            directions[i, k] /= np.sqrt(square)
    return directions


def normals(xy_px: Array) -> Array:
    """(n, 2) unit vectors a quarter turn clockwise, on the screen, from the way that the points run."""
    return tangents(xy_px)[:, ::-1] * (-1.0, 1.0)


@kernel
def resample(rows: Array, count: int) -> Array:
    """`count` rows, evenly spaced along the line that the first two columns draw."""
    lengths = arc_lengths(rows[:, :2].copy())
    even = np.empty((count, rows.shape[1]))
    j = 0
    for i in range(count):
        at = lengths[-1] * i / (count - 1)
        while j < len(rows) - 2 and lengths[j + 1] < at:
            j += 1
        share = (at - lengths[j]) / max(lengths[j + 1] - lengths[j], 1e-9)
        for k in range(rows.shape[1]):
            even[i, k] = rows[j, k] + share * (rows[j + 1, k] - rows[j, k])
    return even


@kernel
def smooth(values: Array, weights: Array, span: float) -> Array:
    """(n, k) values with their second differences penalised, over about `span` rows.

    A Whittaker smoother: it keeps straight lines up to the ends, and bridges rows of no weight.
    """
    count, stiffness = len(values), span**4
    bands = np.zeros((count + 2, 3))  # the diagonal and the two bands to its right
    result = np.zeros((count + 2, values.shape[1]))
    for i in range(count):
        bands[i, 0] += weights[i] + 1e-6
        for k in range(values.shape[1]):
            result[i, k] = (weights[i] + 1e-6) * values[i, k]
        if i < count - 2:
            for row, band, factor in ((0, 0, 1), (0, 1, -2), (0, 2, 1), (1, 0, 4), (1, 1, -2), (2, 0, 1)):
                bands[i + row, band] += factor * stiffness
    for i in range(count):
        for j in (1, 2):
            ratio = bands[i, j] / bands[i, 0]
            for band in range(3 - j):
                bands[i + j, band] -= ratio * bands[i, j + band]
            for k in range(values.shape[1]):
                result[i + j, k] -= ratio * result[i, k]
    for i in range(count - 1, -1, -1):
        for k in range(values.shape[1]):
            later = bands[i, 1] * result[i + 1, k] + bands[i, 2] * result[i + 2, k]
            result[i, k] = (result[i, k] - later) / bands[i, 0]
    return result[:count]


@kernel
def smooth_robustly(values: Array, weights: Array, span: float, tolerance: float) -> Array:
    """(n,) values smoothed so that those further off than `tolerance` hardly count."""
    column, trust = values.copy().reshape(-1, 1), weights.copy()
    fit = smooth(column, weights, 2.0 * span)
    for _ in range(2):
        for i in range(len(values)):
            trust[i] = weights[i] / (1 + ((values[i] - fit[i, 0]) / tolerance) ** 2)
        fit = smooth(column, trust, span)
    return fit.reshape(-1)
