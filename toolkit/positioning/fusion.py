"""Fusion as published: sample a depth map inside an outline, reject by MAD, and average."""

import math
from dataclasses import dataclass

import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array
from toolkit.camera.rig import StereoRig
from toolkit.positioning.settings import FusionSettings

MAX_BOUNDARY_POINTS = 6000  # beyond this, the spacing widens


@dataclass(frozen=True, eq=False)
class Samples:
    """Pixels (n, 2) as integer x and y, their depths (n,) with NaN for unknown, and which were kept."""

    xy_px: Array
    depth_m: Array
    kept: Array

    @property
    def distance_m(self) -> float | None:
        """The mean of the kept depths (equation 27)."""
        return float(self.depth_m[self.kept].mean()) if self.kept.any() else None


def fuse(disparity_px: Array, outline: Outline, rig: StereoRig, settings: FusionSettings) -> Samples:
    """The depth samples of one outline, given in the pixels of the (H, W) disparity map."""
    size_wh = disparity_px.shape[1], disparity_px.shape[0]
    window, origin = outline.window_mask(size_wh)
    if settings.sampling == "polygon":
        xy = np.argwhere(window)[:, ::-1] + origin
    else:
        centres = np.floor(triple_centroids(boundary_points(outline, settings.spacing_px, size_wh)))
        # At a bend or between two pieces, a triple's centroid can fall beside the branch.
        centres = centres[_inside(centres - origin, window)].astype(int)
        xy = (centres[:, None] + neighbourhood(settings.neighbours)).reshape(-1, 2)
        xy = xy[((xy >= 0) & (xy < size_wh)).all(axis=1)]
    depth_m = rig.depth_m(disparity_px[xy[:, 1], xy[:, 0]].astype(np.float64))
    return Samples(xy, depth_m, within_mad(depth_m, settings.mad_k))


def boundary_points(outline: Outline, spacing_px: float, size_wh: tuple[int, int]) -> Array:
    """(n, 2) points at even steps along the rings, where those are in the image."""
    rings = [_resampled(ring, spacing_px) if spacing_px else ring for ring in outline.rings if len(ring) >= 3]
    points = np.concatenate([np.empty((0, 2)), *rings])
    points = points[((points >= 0) & (points <= size_wh)).all(axis=1)]
    return points[:: max(1, math.ceil(len(points) / MAX_BOUNDARY_POINTS))]


def _resampled(ring: Array, spacing_px: float) -> Array:
    closed = np.vstack([ring, ring[:1]])
    along = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(closed, axis=0).T))])
    count = min(max(3, round(along[-1] / spacing_px)), 100 * MAX_BOUNDARY_POINTS)
    stops = np.linspace(0, along[-1], count, endpoint=False)
    return np.column_stack([np.interp(stops, along, coordinate) for coordinate in closed.T])


def triple_centroids(points: Array) -> Array:
    """(n // 3, 2) centroids: each unused point in turn is grouped with the two nearest unused ones."""
    free = points[:, 0] + 1j * points[:, 1]
    centroids = []
    while len(free) >= 3:
        triple = np.argpartition(np.abs(free - free[0]), 2)[:3]
        centroids.append(free[triple].mean())
        free = np.delete(free, triple)
    return np.column_stack([np.real(centroids), np.imag(centroids)])


def neighbourhood(neighbours: int) -> Array:
    """(neighbours + 1, 2) pixel offsets: zero, then the nearest first."""
    reach = math.isqrt(neighbours) + 1
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    return offsets[np.argsort(np.square(offsets).sum(axis=1), kind="stable")[: neighbours + 1]]


def within_mad(values: Array, k: float) -> Array:
    """Which values are known and lie within k median absolute deviations of the median (equation 26)."""
    known = np.isfinite(values)
    if math.isinf(k) or not known.any():
        return known
    deviation = np.abs(values - np.median(values[known]))
    return deviation <= k * np.median(deviation[known])


def _inside(xy_px: Array, mask: Array) -> Array:
    inside: Array = np.asarray(((xy_px >= 0) & (xy_px < mask.shape[::-1])).all(axis=1))
    x, y = xy_px[inside].astype(int).T
    inside[inside] = mask[y, x]
    return inside
