"""Where a branch leaves its parent, and the cut at a stand-off from there."""

import math
from dataclasses import dataclass

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.positioning.branch import Cut
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.positioning.trace.tube import Tube

DIRECTION_REACH_M = 0.05  # a direction is the chord over this much of the axis to each side
MIN_PARENT_WIDTH = 0.8  # of the branch's own
TRUNK_RADIUS_M, MIN_FORK_TAPER = (
    0.02,
    1.06,
)  # tips often brush thin wood: a root there must be the thicker end
MAX_MISS = 0.6  # a branch points at its parent's axis, to within this share of the parent's radius
MIN_SINE = 0.35  # of the angle between branch and parent; below it, the junction is a long seam
MAX_HIDDEN_M = 0.008  # between the parent's surface and the first wood in view
MAX_BURIED_M = 0.025  # of wood in view that seems to lie inside the parent
MAX_CUT_SIGMA_M = 0.015


@dataclass(frozen=True)
class Junction:
    """Where a tube's axis crosses its parent's surface, measured along the axis from the tube's start.

    `along_m` is negative where that lies before the part in view.
    """

    along_m: float
    sigma_m: float
    parent_radius_m: float


@kernel
def axis_at(axis_m: Array, along_m: Array, at_m: float, reach_m: float) -> tuple[Array, Array]:
    """The axis's point and direction at a distance along it, also a little before its start."""
    points, inside_m = np.empty((3, 3)), max(at_m, 0.0)
    for row, where_m in enumerate((max(inside_m - reach_m, 0.0), inside_m, inside_m + reach_m)):
        i = 0
        while i < len(along_m) - 2 and along_m[i + 1] < where_m:
            i += 1
        share = min((where_m - along_m[i]) / (along_m[i + 1] - along_m[i]), 1.0)
        for k in range(3):
            points[row, k] = axis_m[i, k] + share * (axis_m[i + 1, k] - axis_m[i, k])
    direction = points[2] - points[0]
    direction /= math.sqrt(direction[0] ** 2 + direction[1] ** 2 + direction[2] ** 2)
    return points[1] + min(at_m, 0.0) * direction, direction


def find_junction(tube: Tube, parent: Tube) -> Junction | None:
    """The junction at the tube's start, if its axis runs on into that of `parent`."""
    start, direction = axis_at(tube.axis_m, tube.along_m, 0.0, DIRECTION_REACH_M)
    nearest = int(np.square(parent.axis_m - start).sum(axis=1).argmin())
    radius_m = float(parent.radius_m[nearest])
    if radius_m < MIN_PARENT_WIDTH * tube.radius_m[len(tube.radius_m) // 8]:
        return None
    if radius_m < TRUNK_RADIUS_M and tube.taper < MIN_FORK_TAPER:
        return None
    centre, upward = axis_at(parent.axis_m, parent.along_m, parent.along_m[nearest], max(2 * radius_m, 0.03))
    offset = start - centre
    outward = direction - (direction @ upward) * upward
    sine = math.hypot(*outward)
    # A branch grows out of the side of its parent, not out of its end.
    if abs(offset @ upward) > radius_m + 0.005 or not sine > MIN_SINE:
        return None
    # In the parent's cross-section, the axis is a line that passes `miss_m` from the middle.
    outward /= sine
    sideways = upward[[1, 2, 0]] * outward[[2, 0, 1]] - upward[[2, 0, 1]] * outward[[1, 2, 0]]
    depth_sigma_m = math.hypot(tube.station_sigma_m(0), parent.station_sigma_m(nearest))
    miss_m = max(abs(offset @ sideways) - 2 * depth_sigma_m * abs(sideways[2]) - 0.002, 0.0)
    if miss_m > MAX_MISS * radius_m:
        return None
    along_m = float(math.sqrt(radius_m**2 - miss_m**2) - offset @ outward) / sine
    if not -(2 * radius_m + 0.02) < along_m < MAX_BURIED_M:
        return None
    return Junction(along_m, math.hypot(depth_sigma_m * outward[2], 0.001) / sine, radius_m)


def place_cut(tube: Tube, junction: Junction, settings: TraceSettings) -> Cut | None:
    """None where the junction or the cut is out of sight or in doubt, or the wood too thick for the tool."""
    at_m = junction.along_m + settings.stand_off_mm / 1000
    station = int(tube.along_m.searchsorted(at_m))
    if junction.along_m < -MAX_HIDDEN_M or station >= len(tube.along_m) or not tube.curve.seen[station]:
        return None
    diameter_mm = 2000 * float(tube.radius_m[station])
    sigma_m = math.hypot(junction.sigma_m, tube.station_sigma_m(station))
    if diameter_mm > settings.max_diameter_mm or sigma_m > MAX_CUT_SIGMA_M:
        return None
    return Cut(*axis_at(tube.axis_m, tube.along_m, at_m, DIRECTION_REACH_M), diameter_mm, sigma_m)
