"""Rings for the shapes that labelling tools offer, and cutting rings to the image."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from toolkit.base.arrays import Array

_ROUNDNESS_PX = 0.05


def rectangle_ring(x0: float, y0: float, x1: float, y1: float) -> Array:
    (left, right), (top, bottom) = sorted((x0, x1)), sorted((y0, y1))
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def ellipse_ring(centre_xy: Any, radii_px: Any, turn_rad: float = 0.0) -> Array:
    """(n, 2) points whose chords stay within 0.05 px of the ellipse, turned clockwise on the screen."""
    count = 4 * math.ceil(min(max(math.pi * math.sqrt(max(radii_px) / (2 * _ROUNDNESS_PX)), 16), 1024) / 4)
    angle = np.linspace(0, 2 * math.pi, count, endpoint=False)
    rim = (radii_px[0] * np.cos(angle) + 1j * radii_px[1] * np.sin(angle)) * np.exp(1j * turn_rad)
    return np.column_stack((rim.real, rim.imag)) + centre_xy


def flat_ring(values: Any) -> Array:
    """x, y, x, y, ... as (n, 2)."""
    if len(values) % 2:
        raise ValueError("a polygon has an odd number of coordinates")
    ring = np.empty((len(values) // 2, 2))
    try:
        struct.pack_into(f"{len(values)}d", ring, 0, *values)  # type: ignore[arg-type]  # twice NumPy's speed
    except struct.error:
        return np.array(values, np.float64).reshape(-1, 2)  # numbers as text
    return ring


def clipped_ring(ring: Array, size_wh: tuple[int, int]) -> Array:
    """The part of a ring inside the image. Edges are cut at the border, so the rest keeps its shape."""
    for axis, limit, sign in ((0, 0, 1), (1, 0, 1), (0, size_wh[0], -1), (1, size_wh[1], -1)):
        inset = sign * (ring[:, axis] - limit)
        if (inset >= 0).all():
            continue
        following = np.roll(inset, -1)
        crosses = inset * following < 0
        share = np.divide(inset, inset - following, out=np.zeros(len(ring)), where=crosses)
        crossings = ring + share[:, None] * (np.roll(ring, -1, axis=0) - ring)
        crossings[:, axis] = limit
        ring = np.stack((ring, crossings), axis=1)[np.column_stack((inset >= 0, crosses))]
    return ring


def mask_from_runs(runs: Array, line_px: int, lines: int) -> tuple[Array, int]:
    """From run lengths, zeros first: the (n, line_px) lines that are used, and the first one's index."""
    if (runs < 0).any() or runs.sum() > line_px * lines:
        raise ValueError("a mask's run lengths do not fit its size")
    runs = runs[: len(runs) // 2 * 2].copy()
    if not len(runs):
        return np.zeros((0, line_px), np.uint8), 0
    first, runs[0] = divmod(int(runs[0]), line_px)
    runs = np.append(runs, -runs.sum() % line_px)
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs).reshape(-1, line_px), first


def measure_rings(rings: Sequence[Array]) -> tuple[Array, Array, Array, Array]:
    """For n rings at once: their points end to end, (n, 2) least and greatest x and y, and (n,) areas."""
    points = np.concatenate(rings)
    x, y = columns = points.T.copy()
    ends = np.cumsum(lengths := list(map(len, rings)))
    starts = ends - lengths
    twice = np.append(x[:-1] * y[1:] - y[:-1] * x[1:], 0)
    twice[ends - 1] = x[ends - 1] * y[starts] - y[ends - 1] * x[starts]
    lows, highs = np.minimum.reduceat(columns, starts, axis=1), np.maximum.reduceat(columns, starts, axis=1)
    return points, lows.T, highs.T, np.abs(np.add.reduceat(twice, starts)) / 2
