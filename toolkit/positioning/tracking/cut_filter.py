"""One cut through time.

A cut is a place on the wood, so it is kept as a station of its limb and moves with it: that needs no filter,
and cannot lag. Only what is noisy is filtered: which station it is, its depth, direction and diameter.
"""

import math
from dataclasses import replace

import numpy as np

from toolkit.base.arrays import Array
from toolkit.positioning.branch import Cut
from toolkit.positioning.trace.junction import DIRECTION_REACH_M, MAX_CUT_SIGMA_M, axis_at
from toolkit.positioning.trace.tube import Tube
from toolkit.positioning.tracking.motion import Motion

SWAY_M_S2 = 0.4  # the acceleration in depth that the camera's motion does not explain
MAX_LAG_SIGMAS = 2.0  # the filtered depth is never further than this from the measured one
DIRECTION_GAIN = 0.3
LEAST_GAP_M, SAME_CUT_M = 0.001, 0.02
SETTLED_M, SLIDE_M = (
    0.0012,
    0.0003,
)  # the station's sigma at which it is left alone, and its growth in a frame


def nearest_station(axis_m: Array, point_m: Array) -> tuple[float, float]:
    """The place on an (n, 3) axis that is nearest a point in the image, as an index, and how far it is."""
    places = axis_m[:, :2] / axis_m[:, 2:] * point_m[2] - point_m[:2]
    first = min(int(np.square(places).sum(axis=1).argmin()), len(places) - 2)
    step = places[first + 1] - places[first]
    share = float(np.clip(-places[first] @ step / max(step @ step, 1e-18), -min(first, 1), 1))
    return first + share, math.hypot(*places[first] + share * step)


class CutFilter:
    """Attributes:
    station: the cut's place on its track, as an index.
    support: the sightings of its junction, less the searches that missed it.
    """

    def __init__(self, cut: Cut, station: float) -> None:
        self.cut, self.station, self.support = cut, station, 1
        self._variance_m2, self._frames, self._speed_m_s = cut.sigma_m**2, 0, 0.0

    @property
    def unsettled(self) -> bool:
        return self._variance_m2 > SETTLED_M**2

    def predict(self, motion: Motion, step_s: float) -> None:
        self._variance_m2 += SLIDE_M**2
        point_m = motion.moved(self.cut.point_m)
        point_m *= 1 + self._speed_m_s * step_s / max(point_m[2], 0.1)
        self.cut = replace(self.cut, point_m=point_m, direction=motion.rotation @ self.cut.direction)

    def agrees(self, cut: Cut, gap_m: float) -> bool:
        """Whether a cut that was found anew, `gap_m` from this one, is the same."""
        return gap_m < min(SAME_CUT_M, LEAST_GAP_M + 2.5 * math.sqrt(self._variance_m2 + cut.sigma_m**2))

    def refine(self, cut: Cut, station: float) -> None:
        """Takes in a junction that was found anew, at this station of the track."""
        gain = self._variance_m2 / (self._variance_m2 + cut.sigma_m**2)
        self._variance_m2 = gain * cut.sigma_m**2
        self.station += gain * (station - self.station)
        self.cut = replace(
            self.cut,
            diameter_mm=self.cut.diameter_mm + gain * (cut.diameter_mm - self.cut.diameter_mm),
            sigma_m=self.cut.sigma_m + gain * (cut.sigma_m - self.cut.sigma_m),
        )

    def measured(self, tube: Tube, first: int, step_s: float) -> Cut | None:
        """The cut on this frame's tube, which starts at the track's station `first`. None if out of sight."""
        station = self.station - first
        shown = 0 <= station <= len(tube.axis_m) - 1 and tube.curve.seen[round(station)]
        sigma_m = tube.station_sigma_m(round(station)) if shown else math.inf
        if sigma_m > MAX_CUT_SIGMA_M:
            self.interrupted()
            return None
        at_m = float(np.interp(station, np.arange(len(tube.along_m)), tube.along_m))
        point_m, direction = axis_at(tube.axis_m, tube.along_m, at_m, DIRECTION_REACH_M)
        self._frames += 1
        depth_m = self._depth_m(float(point_m[2]), sigma_m, step_s)
        direction += (1 - max(1 / self._frames, DIRECTION_GAIN)) * (self.cut.direction - direction)
        self.cut = replace(
            self.cut, point_m=point_m * depth_m / point_m[2], direction=direction / math.hypot(*direction)
        )
        return replace(self.cut, sigma_m=max(self.cut.sigma_m, sigma_m))

    def interrupted(self) -> None:
        """The next measurement starts afresh."""
        self._frames, self._speed_m_s = 0, 0.0

    def _depth_m(self, measured_m: float, sigma_m: float, step_s: float) -> float:
        """An alpha-beta filter with Kalata's gains, on what the camera's motion leaves unexplained."""
        index = SWAY_M_S2 * step_s**2 / sigma_m
        kept = (4 + index - math.sqrt(8 * index + index**2)) / 4
        alpha, beta = max(1 - kept**2, 1 / self._frames), 2 * (1 - kept) ** 2
        surprise_m = measured_m - float(self.cut.point_m[2])
        if self._frames > 1:
            self._speed_m_s += beta * surprise_m / step_s
        lag_m = MAX_LAG_SIGMAS * sigma_m
        return measured_m - min(max((1 - alpha) * surprise_m, -lag_m), lag_m)
