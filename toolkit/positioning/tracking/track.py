"""One branch through time: carried by the camera's motion, found again by its look, and measured anew."""

from dataclasses import dataclass, replace

import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array, middle
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import StereoRig
from toolkit.positioning.branch import Branch, Status
from toolkit.positioning.scene import outline_as_given, rectified_outline
from toolkit.positioning.trace.centre_line import centre_lines
from toolkit.positioning.trace.curve import Curve
from toolkit.positioning.trace.edges import snap_to_edges
from toolkit.positioning.trace.limb import trace_limb
from toolkit.positioning.trace.tracer import tube_branch
from toolkit.positioning.trace.tube import Tube
from toolkit.positioning.tracking.cut_filter import SAME_CUT_M, CutFilter, nearest_station
from toolkit.positioning.tracking.look import Look
from toolkit.positioning.tracking.motion import Motion

REACH_PX, REACH_M = 6.0, 0.004  # how far from its expected place a limb is sought: the sum of both
MOMENTUM = 0.6  # the share of its own last move that a swaying limb is expected to repeat
MAX_SURPRISE_PX, MAX_SURPRISE_M = 1.5, 0.02  # in depth, from one frame to the next: the sum of both
FEWEST_STATIONS = 12
NEAREST_M = 0.1
DIAMETER_GAIN = 0.3


@dataclass(frozen=True, eq=False)
class View:
    """One frame, with its mean grey level and the time since the last."""

    pair: StereoPair
    brightness: float
    step_s: float


@dataclass(frozen=True, eq=False)
class Sighting:
    """A branch that was found and measured without regard to earlier frames, with its main limb."""

    branch: Branch
    curve: Curve
    axis_m: Array

    @classmethod
    def of(cls, branch: Branch, rig: StereoRig) -> "Sighting | None":
        if branch.tube:
            return cls(branch, branch.tube.curve, branch.tube.axis_m)
        if branch.distance_m is None:
            return None
        curves = centre_lines(rectified_outline(Outline(branch.outline_px), rig), rig.size_wh)
        return cls(branch, curves[0], rig.unproject(curves[0].xy_px, branch.distance_m)) if curves else None


class Track:
    """Attributes:
    curve, axis_m: the main limb in this frame. Each station stays with its piece of wood.
    found: whether the limb's look was found in this frame.
    support: the searches that found it, less those that missed it.
    doubted: the last search put it at another depth.
    seen_s: when it was last measured.
    """

    def __init__(self, number: int, sighting: Sighting, view: View, time_s: float) -> None:
        self.id, self.support, self.seen_s = number, 1, time_s
        self.cut: CutFilter | None = None
        self._diameter_mm = sighting.branch.diameter_mm
        self.adopt(sighting, view)

    def adopt(self, sighting: Sighting, view: View) -> None:
        """Takes the sighting's limb in place of its own."""
        if self.cut:
            self.cut.station, gap_m = nearest_station(sighting.axis_m, self._cut_point_m(self.cut))
            if gap_m > SAME_CUT_M / 4 or self.doubted or self.cut.station > len(sighting.curve) / 2:
                self.cut = None
        self.curve, self.axis_m, self._whole = sighting.curve, sighting.axis_m, sighting.curve.seen
        self._sighted: Branch | None = sighting.branch
        self._sway_m = np.zeros_like(self.axis_m)
        self.found, self.doubted = True, False
        if self._diameter_mm and sighting.branch.diameter_mm:
            self._diameter_mm += DIAMETER_GAIN * (sighting.branch.diameter_mm - self._diameter_mm)
        self.memorise(view)
        self.weigh_cut(sighting)

    def memorise(self, view: View) -> None:
        self._look = Look.of(view.pair.left, view.brightness, self.curve)
        self._whole = self.curve.seen

    def weigh_cut(self, sighting: Sighting | None) -> None:
        """Takes in what a search says of the cut. One that searches keep missing or contradicting goes."""
        cut = sighting and sighting.branch.cut
        station, gap_m = nearest_station(self.axis_m, cut.point_m) if cut else (0.0, np.inf)
        if self.cut:
            if (
                cut
                and gap_m < SAME_CUT_M
                and np.hypot.reduce(cut.point_m - self._cut_point_m(self.cut)) < SAME_CUT_M
            ):
                self.cut.sighted(cut, station)
                return
            self.cut.support -= 1
        if not (self.cut and self.cut.support > 0):
            self.cut = CutFilter(cut, station) if cut and gap_m < SAME_CUT_M / 4 else None

    def reaches_cut(self, sighting: Sighting) -> bool:
        """Whether adopting the sighting would lose no cut."""
        if self.cut is None or sighting.branch.cut is not None:
            return True
        return nearest_station(sighting.axis_m, self._cut_point_m(self.cut))[1] < SAME_CUT_M / 4

    def _cut_point_m(self, cut: CutFilter) -> Array:
        first = min(int(cut.station), len(self.axis_m) - 2)
        return self.axis_m[first] + (cut.station - first) * (self.axis_m[first + 1] - self.axis_m[first])

    def follow(self, view: View, motion: Motion) -> None:
        """Moves the limb on to the next frame."""
        rig, still_m = view.pair.rig, motion.moved(self.axis_m)
        if self.cut:
            self.cut.predict(motion, view.step_s)
        self._sighted = None
        self._place(rig, still_m + MOMENTUM * self._sway_m)
        depth_m = self.axis_m[:, 2]
        reach_px = (REACH_PX + REACH_M * rig.fx_px / middle(depth_m)) * (
            1 if motion.measured and self.found else 2
        )
        slip_px = self._look.slip_px(view.pair.left, view.brightness, self.curve, reach_px)
        self.found = slip_px is not None
        if slip_px is not None:
            self._place(rig, rig.unproject(self.curve.xy_px + slip_px, depth_m))
        self._sway_m = (self.axis_m - still_m) * (self.found and motion.measured)

    def _place(self, rig: StereoRig, axis_m: Array) -> None:
        axis_m[:, 2] = np.maximum(axis_m[:, 2], NEAREST_M)
        xy_px = rig.project(axis_m)
        inside = ((xy_px >= 0) & (xy_px < np.subtract(rig.size_wh, 1))).all(axis=1)
        self.curve = Curve(xy_px, self.curve.half_px * self.axis_m[:, 2] / axis_m[:, 2], self._whole & inside)
        self.axis_m = axis_m

    def measure(self, view: View, range_px: tuple[float, float] | None) -> Branch:
        """The branch in this frame. Without `range_px`, only this frame's sighting can give it."""
        branch, first = self._sighted, 0
        if branch is None:
            branch, first = (
                self._traced(view.pair, range_px) if self.found and range_px else (Branch(Status.LOST), 0)
            )
        if branch.tube is None:
            if self.cut:
                self.cut.interrupted()
            return replace(branch, id=self.id)
        cut = self.cut and self.cut.measured(branch.tube, first, view.step_s)
        return replace(branch, id=self.id, cut=cut, diameter_mm=self._diameter_mm)

    def _traced(self, pair: StereoPair, range_px: tuple[float, float]) -> tuple[Branch, int]:
        """The part that is in the image, matched near its expected depth, and its first station."""
        rig, shown = pair.rig, np.flatnonzero(self.curve.seen)
        if len(shown) < FEWEST_STATIONS:
            return Branch(Status.LOST), 0
        part = slice(shown[0], shown[-1] + 1)
        curve, depth_m = self.curve.part(part), self.axis_m[part, 2]
        rings = outline_as_given(Outline(curve.rings), rig).rings
        if self.doubted:
            return Branch(Status.AMBIGUOUS, outline_px=rings), 0
        bark_m = depth_m * (1 - curve.half_px / rig.fx_px)
        expected_px = rig.disparity_px(bark_m)
        slack_px = MAX_SURPRISE_PX + MAX_SURPRISE_M * (middle(expected_px) + rig.doffs_px) / middle(bark_m)
        narrow_px = expected_px.min() - slack_px, min(expected_px.max() + slack_px, range_px[1])
        if middle(expected_px) > range_px[1]:
            return Branch(Status.OUT_OF_RANGE, outline_px=rings), 0
        # Edges are sought mostly inward, from where an outline would lie.
        snapped = snap_to_edges(pair.left, replace(curve, half_px=curve.half_px + 1))
        tube = trace_limb(pair, snapped, narrow_px)
        if not isinstance(tube, Tube):
            return Branch(tube, outline_px=rings), 0
        if middle(np.abs(rig.disparity_px(tube.bark_m) - expected_px)) > slack_px:
            return Branch(Status.AMBIGUOUS, outline_px=rings), 0
        stretch = np.interp(
            np.arange(len(self.curve)), np.arange(part.start, part.stop), tube.axis_m[:, 2] / depth_m
        )
        self.axis_m = self.axis_m * stretch[:, None]
        return replace(tube_branch(tube), outline_px=rings), int(part.start)
