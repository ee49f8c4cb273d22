"""When the whole search is due."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from toolkit.base.arrays import middle
from toolkit.camera.rig import StereoRig
from toolkit.positioning.tracking.motion import Motion

SOONEST_S, LATEST_S = 0.19, 0.59  # between searches: the wait grows while they bring nothing new
PATIENCE = 1.5
MAX_TRAVEL = 0.15  # of the image's width: how far a corner of the view may move between searches
MIN_KEPT = 0.6  # of the branches that the last search left listed


@dataclass(eq=False)
class Schedule:
    """The last search: its time, the wait that it earned, the branches it left, and the motion since.

    A fresh one is due at once.
    """

    time_s: float = -np.inf
    wait_s: float = SOONEST_S
    listed: int = 0
    travel: Motion = field(default_factory=Motion)

    def after_search(self, time_s: float, listed: int, brought_new: bool) -> "Schedule":
        wait_s = PATIENCE * (SOONEST_S if brought_new else self.wait_s)
        return Schedule(time_s, min(wait_s, LATEST_S), listed)

    def follow(self, motion: Motion) -> None:
        self.travel = Motion(motion.rotation @ self.travel.rotation, motion.moved(self.travel.shift_m))

    def is_due(self, time_s: float, depths_m: Sequence[float], rig: StereoRig) -> bool:
        """`depths_m` has one for each listed branch that is still in sight."""
        waited_s = time_s - self.time_s
        if waited_s < SOONEST_S:
            return False
        if waited_s >= self.wait_s or not depths_m or len(depths_m) < MIN_KEPT * self.listed:
            return True
        corners_px = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * rig.size_wh
        corners_m = rig.unproject(corners_px, middle(np.array(depths_m)))
        moved_px = rig.project(self.travel.moved(corners_m)) - corners_px
        return bool(np.abs(moved_px).max() > MAX_TRAVEL * rig.size_wh[0])
