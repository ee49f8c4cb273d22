"""Vertical misalignment between the two views, as a plane over the image."""

from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from toolkit.base.arrays import Array, middle

_FLOOR_PX = 0.03
_TUKEY = 4.0
# A tilt of this many pixels across the image costs as much as one typical residual, so a few
# clustered matches cannot tip the plane.
_TILT_PRIOR_PX = 1.5


@dataclass(frozen=True)
class RowOffset:
    """y_right - y_left = offset_px + per_x * x + per_y * y, at the left pixel (x, y).

    sigma_px is the plane's own uncertainty, averaged over the image, and count the number of
    matches behind it. With no matches the plane is zero and sigma_px is a rig's usual drift.
    """

    offset_px: float = 0.0
    per_x: float = 0.0
    per_y: float = 0.0
    sigma_px: float = 1.0
    count: int = 0

    def at(self, xy_px: ArrayLike) -> Array:
        """The offset (...) at left pixels (..., 2)."""
        xy = np.asarray(xy_px, np.float64)
        return np.asarray(self.offset_px + self.per_x * xy[..., 0] + self.per_y * xy[..., 1])


def fit_rows(
    xy_px: Array,
    offsets_px: Array,
    size_wh: tuple[int, int],
    weights: Array | None = None,
) -> RowOffset:
    """Fit the plane robustly to offsets (n,) at left pixels (n, 2).

    weights: each offset's relative precision (one over its variance).
    """
    if len(offsets_px) < 4:
        return RowOffset()
    size = np.array(size_wh, np.float64)
    design = np.column_stack([np.ones(len(xy_px)), xy_px / size - 0.5])
    precision = np.ones(len(xy_px)) if weights is None else weights / middle(weights)
    plane = np.array([middle(offsets_px), 0.0, 0.0])
    scale = inf
    for _ in range(6):
        residual = np.abs(offsets_px - design @ plane) * np.sqrt(precision)
        scale = max(1.4826 * middle(residual), _FLOOR_PX)
        trust = np.maximum(1 - (residual / (_TUKEY * scale)) ** 2, 0) ** 2
        weighted = design.T * (trust * precision)
        prior = (scale / _TILT_PRIOR_PX) ** 2
        covariance = np.linalg.inv(weighted @ design + np.diag([0.0, prior, prior]))
        plane = covariance @ (weighted @ offsets_px)
    sigma = scale * np.sqrt(covariance[0, 0] + (covariance[1, 1] + covariance[2, 2]) / 12)
    return RowOffset(
        float(plane[0] - (plane[1] + plane[2]) / 2),
        float(plane[1] / size[0]),
        float(plane[2] / size[1]),
        float(sigma),
        int((trust > 0).sum()),
    )
