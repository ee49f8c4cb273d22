"""One branch through time: followed from frame to frame, and measured anew in each."""

import math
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
from toolkit.positioning.tracking.motion import Motion
from toolkit.positioning.tracking.strand import Strand, View

MAX_SURPRISE_PX, MAX_SURPRISE_M = 1.5, 0.02  # in depth, from one frame to the next: the sum of both
FEWEST_STATIONS = 12
PARENT_SPAN_M = 0.08
DIAMETER_GAIN = 0.3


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
    limb: the main limb.
    support: the searches that found it, less those that missed it.
    doubted: the last search put it at another depth.
    seen_s: when it was last measured.
    """

    def __init__(self, number: int, sighting: Sighting, view: View, time_s: float) -> None:
        self.id, self.support, self.seen_s = number, 1, time_s
        self.cut: CutFilter | None = None
        self._parent: Strand | None = None
        self._diameter_mm = sighting.branch.diameter_mm
        self.adopt(sighting, view)

    def adopt(self, sighting: Sighting, view: View) -> None:
        """Takes the sighting's limb in place of its own."""
        if self.cut:
            self.cut.station, gap_m = nearest_station(sighting.axis_m, self._cut_point_m(self.cut))
            if gap_m > SAME_CUT_M / 4 or self.doubted or self.cut.station > len(sighting.curve) / 2:
                self.cut = None
        self.limb, self.doubted = Strand(sighting.curve, sighting.axis_m, view), False
        self._sighted: Branch | None = sighting.branch
        if self._diameter_mm and sighting.branch.diameter_mm:
            self._diameter_mm += DIAMETER_GAIN * (sighting.branch.diameter_mm - self._diameter_mm)
        self._weigh_cut(sighting, view)

    def keep(self, fragment: Sighting | None, view: View) -> None:
        """Keeps its own limb through a search that found little or none of it."""
        self.support -= 1
        self.limb.memorise(view)
        self._weigh_cut(fragment, view)

    def _weigh_cut(self, sighting: Sighting | None, view: View) -> None:
        """Takes in what a search says of the cut. One that searches keep missing or contradicting goes."""
        cut, tube = (sighting.branch.cut, sighting.branch.tube) if sighting else (None, None)
        station, gap_m = nearest_station(self.limb.axis_m, cut.point_m) if cut else (0.0, np.inf)
        if cut and self.cut and math.dist(cut.point_m, self._cut_point_m(self.cut)) < SAME_CUT_M:
            self.cut.sighted(cut, station)
        elif self.cut and self.cut.support > 1:
            self.cut.support -= 1
            return
        else:
            self.cut = CutFilter(cut, station) if cut and gap_m < SAME_CUT_M / 4 else None
        self._parent = _near_junction(tube.parent, tube, view) if self.cut and tube and tube.parent else None

    def reaches_cut(self, sighting: Sighting) -> bool:
        """Whether adopting the sighting would lose no cut."""
        if self.cut is None or sighting.branch.cut is not None:
            return True
        return nearest_station(sighting.axis_m, self._cut_point_m(self.cut))[1] < SAME_CUT_M / 4

    def _cut_point_m(self, cut: CutFilter) -> Array:
        axis_m = self.limb.axis_m
        first = min(int(cut.station), len(axis_m) - 2)
        return axis_m[first] + (cut.station - first) * (axis_m[first + 1] - axis_m[first])

    def follow(self, view: View, motion: Motion) -> None:
        """Moves on to the next frame."""
        self._sighted = None
        self.limb.follow(view, motion)
        if self.cut and self._parent:
            self.cut.predict(motion, view.step_s)
            self._parent.follow(view, motion)
            if self._parent.found and self.limb.found:
                self.limb.hold_to(self._parent, view.pair.rig)

    def measure(self, view: View, range_px: tuple[float, float] | None) -> Branch:
        """The branch in this frame. Without `range_px`, only this frame's sighting can give it."""
        branch, first = self._sighted, 0
        if branch is None:
            branch, first = (
                self._traced(view.pair, range_px)
                if self.limb.found and range_px
                else (Branch(Status.LOST), 0)
            )
        if branch.tube is None:
            if self.cut:
                self.cut.interrupted()
            return replace(branch, id=self.id)
        cut = self.cut and self.cut.measured(branch.tube, first, view.step_s)
        if not (self._parent and self._parent.found):  # the junction is no longer in view
            cut = None
        return replace(branch, id=self.id, cut=cut, diameter_mm=self._diameter_mm)

    def _traced(self, pair: StereoPair, range_px: tuple[float, float]) -> tuple[Branch, int]:
        """The part that is in the image, matched near its expected depth, and its first station."""
        rig, shown = pair.rig, np.flatnonzero(self.limb.curve.seen)
        if len(shown) < FEWEST_STATIONS:
            return Branch(Status.LOST), 0
        part = slice(shown[0], shown[-1] + 1)
        curve, depth_m = self.limb.curve.part(part), self.limb.axis_m[part, 2]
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
            np.arange(len(self.limb.curve)), np.arange(part.start, part.stop), tube.axis_m[:, 2] / depth_m
        )
        self.limb.axis_m = self.limb.axis_m * stretch[:, None]
        return replace(tube_branch(tube), outline_px=rings), int(part.start)


def _near_junction(parent: Tube, tube: Tube, view: View) -> Strand:
    """The stretch of `parent` to both sides of the start of `tube`."""
    at_m = parent.along_m[np.square(parent.axis_m - tube.axis_m[0]).sum(axis=1).argmin()]
    first, last = parent.along_m.searchsorted((at_m - PARENT_SPAN_M, at_m + PARENT_SPAN_M))
    part = slice(max(min(first, last - FEWEST_STATIONS), 0), max(last, FEWEST_STATIONS))
    return Strand(parent.curve.part(part), parent.axis_m[part].copy(), view)
