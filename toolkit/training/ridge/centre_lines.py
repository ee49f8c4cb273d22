"""Centre lines from label masks, so that plain outlines are all that training needs."""

import cv2
import numpy as np

from toolkit.base.arrays import Array

SPACING_PX = 1.0
MAX_BRIDGE_PX = 70.0
_MAX_STRAY_SHARE = 0.12


def centre_line(mask: Array, oversampling: int = 1) -> Array:
    """(n, 5) samples of x, y, unit direction and radius, a pixel or so apart, for an (H, W) bool mask.

    A tube gives one smooth line that runs on through short gaps. Any other shape gives its skeleton.
    Lengths are in pixels of `oversampling` mask pixels.
    """
    points = np.argwhere(mask)[:, ::-1] + 0.5
    if len(points) < 6:
        return np.empty((0, 5))
    line, stray_share = _principal_curve(points / oversampling, 1 / oversampling)
    if stray_share < _MAX_STRAY_SHARE:
        return line
    return _skeleton(mask) / (oversampling, oversampling, 1, 1, oversampling)


def _smoothed(values: Array, weights: Array, sigma: float) -> Array:
    """Weighted local linear regression of (n, k) evenly spaced samples, straight across gaps."""
    at = np.arange(len(values), dtype=float)
    apart = at[None] - at[:, None]
    kernel = (np.exp(-0.5 * (apart / sigma) ** 2) + 1e-4 / (1 + apart**4)) * weights
    s0, s1, s2 = ((kernel * apart**power).sum(axis=1, keepdims=True) for power in range(3))
    s2 = s2 + 1e-3 * s0
    fitted = (kernel * (s2 - s1 * apart) / (s0 * s2 - s1**2)) @ values
    kept = weights > 0.3
    kept[[0, -1]] = True
    return np.column_stack([np.interp(at, at[kept], column[kept]) for column in fitted.T])


def _principal_curve(points: Array, pitch_px: float) -> tuple[Array, float]:
    """The curve through the middle of the points, and the share of them that lie outside its tube."""
    area = len(points) * pitch_px**2
    points = points[np.random.default_rng(0).permutation(len(points))[:8000]]
    centred = points - points.mean(axis=0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, 1]
    for _ in range(3):
        along = along - along.min()
        length = along.max() + 1.0
        width = area / length
        count = int(np.clip(length / max(4.0, width / 3), 2, 120))
        step = length / count
        slot = ((along + 0.5) / step).astype(int)
        counts = np.bincount(slot, minlength=count)
        sums = np.stack([np.bincount(slot, axis, count) for axis in points.T], axis=1)
        # Where a branch is partly covered, the visible rest is off centre, so it counts for less.
        trust = np.minimum(counts / np.median(counts[counts > 0]), 1.0) ** 3
        sigma = max(1.2, 0.8 * width / step)
        knots = _smoothed(sums / np.maximum(counts, 1)[:, None], trust, sigma)
        tangents = np.gradient(knots, axis=0)
        tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-9
        arc = np.r_[0, np.cumsum(np.linalg.norm(np.diff(knots, axis=0), axis=1))]
        slot = np.argmin((knots**2).sum(axis=1) - 2 * points @ knots.T, axis=1)
        offsets = points - knots[slot]
        along = arc[slot] + (offsets * tangents[slot]).sum(axis=1)
    across = offsets[:, 1] * tangents[slot, 0] - offsets[:, 0] * tangents[slot, 1]
    counts = np.bincount(slot, minlength=count)
    usual = np.median(counts[counts > 0])
    # Points spread evenly over a band of half width r have a mean distance of r / 2 from its middle.
    radii = 2 * np.bincount(slot, np.abs(across), count) / np.maximum(counts, 1)
    radii = np.maximum(_smoothed(radii[:, None], np.minimum(counts / usual, 1.0) ** 3, 2 * sigma)[:, 0], 0.5)
    filled = counts * (area / len(points)) / (2 * radii * max(arc[-1] / (count - 1), 1e-6))
    stray = (np.abs(across) > 1.3 * radii[slot] + 1) | ((filled[slot] < 0.4) & (counts[slot] > usual / 2))

    at = np.arange(along.min(), along.max() + 1e-6, SPACING_PX)
    line = np.stack([np.interp(at, arc, column) for column in (*knots.T, *tangents.T, radii)], axis=1)
    line[:, :2] += (at - np.clip(at, 0, arc[-1]))[:, None] * line[:, 2:4]
    seen = np.sort(along)
    after = np.clip(np.searchsorted(seen, at), 1, len(seen) - 1)
    return line[seen[after] - seen[after - 1] < MAX_BRIDGE_PX], float(stray.mean())


def _skeleton(mask: Array) -> Array:
    solid = np.pad(mask, 1).astype(np.uint8) * 255
    points = np.argwhere(cv2.ximgproc.thinning(solid))[:, ::-1]
    radii = np.maximum(cv2.distanceTransform(solid, cv2.DIST_L2, 5)[points[:, 1], points[:, 0]] - 0.5, 0.5)
    directions = np.empty((len(points), 2))
    for index, (point, radius) in enumerate(zip(points, radii, strict=True)):
        rows = slice(*np.searchsorted(points[:, 1], point[1] + np.array([-1, 1]) * (5 + radius)))
        near = points[rows][np.abs(points[rows, 0] - point[0]) < 5 + radius]
        near = near - near.mean(axis=0)
        directions[index] = np.linalg.eigh(near.T @ near)[1][:, 1]
    return np.column_stack([points - 0.5, directions, radii])
