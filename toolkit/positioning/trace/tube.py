"""A limb in space, from its curve in the image and the disparity of its bark."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.rig import StereoRig
from toolkit.positioning.trace.curve import Curve, arc_lengths, tangents


@dataclass(frozen=True, eq=False)
class Tube:
    """Each array has a row for each station of `curve`.

    Attributes:
        bark_m: (n,) depth of the bark on the centre line.
        scatter_m: (n, k); the product with its transpose is the covariance of `bark_m`.
        parent: the tube that its start grows out of, where that is known.
    """

    curve: Curve
    axis_m: Array
    radius_m: Array
    bark_m: Array
    scatter_m: Array
    parent: "Tube | None" = None

    @cached_property
    def along_m(self) -> Array:
        """(n,) distances along the axis."""
        return arc_lengths(self.axis_m)

    @property
    def distance_m(self) -> float:
        """The mean depth of the bark, over the centre line's length in the image."""
        return float(self.bark_m[self.curve.seen].mean())

    @cached_property
    def sigma_m(self) -> float:
        """The standard deviation of `distance_m`, with the doubt about where a slanted limb's view ends."""
        curve = self.curve
        doubt = (curve.half_px.mean() + 2) / (2 * curve.seen_px) + 0.1 * (1 - curve.seen.mean())
        matching_m = np.linalg.norm(curve.seen @ self.scatter_m) / curve.seen.sum()
        return float(np.hypot(matching_m, np.ptp(self.bark_m) * min(doubt, 0.3)))

    def station_sigma_m(self, station: int) -> float:
        """The standard deviation of one station's depth."""
        return float(self.scatter_m[station] @ self.scatter_m[station]) ** 0.5

    def reversed(self) -> "Tube":
        curve = self.curve.part(slice(None, None, -1))
        arrays = self.axis_m, self.radius_m, self.bark_m, self.scatter_m
        axis_m, radius_m, bark_m, scatter_m = (array[::-1].copy() for array in arrays)
        return Tube(curve, axis_m, radius_m, bark_m, scatter_m)

    @cached_property
    def taper(self) -> float:
        """The mean radius of the first half over that of the second."""
        half = len(self.radius_m) // 2
        return float(self.radius_m[:half].sum() / self.radius_m[-half:].sum())


def build_tube(rig: StereoRig, curve: Curve, bark_px: Array, scatter_px: Array) -> Tube:
    """The round tube whose near side has the disparity `bark_px`, and whose silhouette is the curve's."""
    bark_m = rig.depth_m(bark_px)
    rays = rig.unproject(curve.xy_px, np.ones(len(curve)))
    across = curve.normal * (rig.fx_px, rig.fy_px)
    # The sine of the angle between the axis's ray and a plane that grazes the limb, times the ray's length.
    graze = curve.half_px / np.sqrt(np.square(across).sum(axis=1) + (across * rays[:, :2]).sum(axis=1) ** 2)
    # A ray meets a slanted tube further than one radius before it meets the axis.
    ahead = (tangents(rays * bark_m[:, None]) * rays).sum(axis=1)
    sideways = np.sqrt(np.maximum(np.square(rays).sum(axis=1) - ahead**2, 0.16))
    axis_z = bark_m / np.maximum(1 - graze / sideways, 0.5)
    per_px = bark_m**2 / (rig.fx_px * rig.baseline_m)
    return Tube(curve, rays * axis_z[:, None], graze * axis_z, bark_m, scatter_px * per_px[:, None])
