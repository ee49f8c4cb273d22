"""A length of wood in space, carried by the camera's motion, found again by its look and measured anew."""

from dataclasses import dataclass

import numpy as np

from toolkit.base.arrays import Array, middle
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import StereoRig
from toolkit.positioning.branch import Status
from toolkit.positioning.trace.curve import Curve
from toolkit.positioning.trace.limb import trace_limb
from toolkit.positioning.trace.tube import Tube
from toolkit.positioning.tracking.look import Look
from toolkit.positioning.tracking.motion import Motion

REACH_PX, REACH_M = 6.0, 0.004  # how far from its expected place it is sought: the sum of both
SURE_MISMATCH, MAX_MISMATCH = 0.5, 0.7  # between them, as on speckled bark, stereo must bear it out
MOMENTUM = 0.6  # the share of its own last move that swaying wood is expected to repeat
SURPRISE_PX, SURPRISE_M = 1.5, 0.02  # how far its depth may be from that expected: the sum of both
FEWEST_STATIONS = 12
NEAREST_M = 0.1


@dataclass(frozen=True, eq=False)
class View:
    """One frame, with its mean grey level, its time, and the time since the last."""

    pair: StereoPair
    brightness: float
    time_s: float
    step_s: float


class Strand:
    """Attributes:
    curve, axis_m: where it is in this frame. Each station stays with its piece of wood.
    found: whether its look was found there.
    sway_m: (n, 3), the last move that was its own and not the camera's.
    """

    def __init__(self, curve: Curve, axis_m: Array, view: View) -> None:
        self.curve, self.axis_m, self.found = curve, axis_m, True
        self.sway_m, self._mismatch = np.zeros_like(axis_m), 0.0
        self.memorise(view)

    def memorise(self, view: View) -> None:
        self._look, self._known = Look.of(view.pair.left, view.brightness, self.curve), self.curve.seen

    def follow(self, view: View, motion: Motion) -> None:
        """Moves on to the next frame. The look tells only how far it has moved sideways."""
        rig, still_m = view.pair.rig, motion.moved(self.axis_m)
        self.place(rig, still_m + MOMENTUM * self.sway_m)
        depth_m = self.axis_m[:, 2]
        reach_px = (REACH_PX + REACH_M * rig.fx_px / middle(depth_m)) * (2 - (motion.measured and self.found))
        slip_px, self._mismatch = self._look.slip_px(view.pair.left, view.brightness, self.curve, reach_px)
        self.found = self._mismatch <= MAX_MISMATCH
        if self.found:
            self.place(rig, rig.unproject(self.curve.xy_px + slip_px[:, None] * self.curve.normal, depth_m))
        self.sway_m = (self.axis_m - still_m) * self.found

    def place(self, rig: StereoRig, axis_m: Array) -> None:
        axis_m[:, 2] = np.maximum(axis_m[:, 2], NEAREST_M)
        xy_px = rig.project(axis_m)
        inside = ((xy_px >= 0) & (xy_px < np.subtract(rig.size_wh, 1))).all(axis=1)
        self.curve = Curve(xy_px, self.curve.half_px * self.axis_m[:, 2] / axis_m[:, 2], self._known & inside)
        self.axis_m = axis_m

    def hold_to(self, parent: "Strand", rig: StereoRig) -> None:
        """Slides along itself as far as its parent has swayed, since plain bark cannot show that."""
        centre = len(parent.curve) // 2
        across, along = parent.curve.normal[centre], self.curve.normal[0, ::-1] * (1, -1)
        slide_m = (parent.sway_m[centre] - self.sway_m[0])[:2] @ across * (across @ along)
        move_m = np.append(along * slide_m / max((across @ along) ** 2, 0.1), 0)
        self.sway_m += move_m
        self.place(rig, self.axis_m + move_m)

    @property
    def shown(self) -> slice | None:
        """The stations from the first to the last that is in the image, if they are enough to measure."""
        seen = self.curve.seen.nonzero()[0]
        return slice(int(seen[0]), int(seen[-1]) + 1) if len(seen) >= FEWEST_STATIONS else None

    def trace(self, pair: StereoPair, nearest_m: float) -> Tube | Status:
        """The tube of the `shown` part, matched only near its expected depth. It takes that tube's depth."""
        rig, part = pair.rig, self.shown
        if part is None or not self.found:
            return Status.LOST
        curve, depth_m = self.curve.part(part), self.axis_m[part, 2]
        expected_px = rig.disparity_px(depth_m * (1 - curve.half_px / rig.fx_px))
        typical_px, most_px = middle(expected_px), rig.disparity_range_px(nearest_m)[1]
        if not typical_px < most_px:
            return Status.OUT_OF_RANGE
        slack_px = SURPRISE_PX + SURPRISE_M * (typical_px + rig.doffs_px) / middle(depth_m)
        range_px = expected_px.min() - slack_px, min(expected_px.max() + slack_px, most_px)
        tube = trace_limb(pair, curve, range_px)
        if not isinstance(tube, Tube):
            return tube if self._mismatch <= SURE_MISMATCH else Status.LOST
        if middle(np.abs(rig.disparity_px(tube.bark_m) - expected_px)) > slack_px:
            return Status.AMBIGUOUS
        stations = np.arange(len(self.curve))
        self.axis_m = self.axis_m * np.interp(stations, stations[part], tube.axis_m[:, 2] / depth_m)[:, None]
        return tube
