"""Where a branch leaves its parent, and the cut at a stand-off from there."""

from dataclasses import dataclass

import numpy as np

from toolkit.base.arrays import Array
from toolkit.positioning.branch import Cut
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.positioning.trace.tube import Tube

P = dict(hidden=0.008, miss=0.6, fit=0.05, taper=0.93, thick=0.8, radial=0.0)


@dataclass(frozen=True)
class Junction:
    """Where a tube's axis crosses its parent's surface, measured along the axis from the tube's start.

    `along_m` is negative where that lies before the part in view.
    """

    along_m: float
    sigma_m: float
    parent_radius_m: float


def _line(tube: Tube, at_m: float, reach_m: float) -> tuple[Array, Array]:
    """The axis's point and direction at a distance along it, also a little beyond its start."""
    low, high = max(at_m - reach_m, 0.0), max(at_m, 0.0) + reach_m
    first, here, last = (
        np.array([np.interp((low, max(at_m, 0.0), high), tube.along_m, tube.axis_m[:, k]) for k in range(3)])
    ).T
    direction = (last - first) / np.linalg.norm(last - first)
    return here + min(at_m, 0.0) * direction, direction


def find_junction(tube: Tube, parent: Tube) -> Junction | None:
    """The junction at the tube's start, if its axis runs on into that of `parent`."""
    start, direction = _line(tube, 0.0, P["fit"])
    gaps = np.square(parent.axis_m - start).sum(axis=1)
    nearest = int(gaps.argmin())
    radius_m, own_m = float(parent.radius_m[nearest]), float(tube.radius_m[: len(tube.radius_m) // 4].mean())
    if gaps[nearest] > (2 * radius_m + 0.05) ** 2 or radius_m < P["thick"] * own_m:
        return None
    centre, upward = _line(parent, float(parent.along_m[nearest]), max(2 * radius_m, 0.03))
    offset = start - centre
    # A branch grows out of the side of its parent, not out of its end.
    if abs(offset @ upward) > radius_m + 0.005:
        return None
    # In the parent's cross-section, the axis is a line that passes `miss` from the middle.
    outward = direction - (direction @ upward) * upward
    sine = float(np.linalg.norm(outward))
    if sine < 0.3:
        return None
    outward /= sine
    sideways = np.cross(upward, outward)
    miss_m, depth_sigma_m = (
        abs(float(offset @ sideways)),
        float(np.hypot(tube.station_sigma_m(0), parent.station_sigma_m(nearest))),
    )
    miss_m = max(miss_m - 2 * depth_sigma_m * abs(sideways[2]) - 0.002, 0.0)
    if miss_m > P["miss"] * radius_m:
        return None
    along_m = (np.sqrt(radius_m**2 - miss_m**2) - offset @ outward) / sine
    if not -(2 * radius_m + 0.02) < along_m < radius_m / sine + 0.01:
        return None
    return Junction(float(along_m), float(np.hypot(depth_sigma_m * outward[2], 0.001) / sine), radius_m)


def place_cut(tube: Tube, junction: Junction, settings: TraceSettings) -> Cut | None:
    """None where the junction or the cut is out of sight, or the wood there is too thick for the tool."""
    at_m = junction.along_m + settings.stand_off_mm / 1000
    station = int(np.searchsorted(tube.along_m, at_m))
    if junction.along_m < -P["hidden"] or station >= len(tube.along_m) or not tube.curve.seen[station]:
        return None
    diameter_mm = 2000 * float(tube.radius_m[station])
    if diameter_mm > settings.max_diameter_mm:
        return None
    point, direction = _line(tube, at_m, P["fit"])
    return Cut(
        point, direction, diameter_mm, float(np.hypot(junction.sigma_m, tube.station_sigma_m(station)))
    )
