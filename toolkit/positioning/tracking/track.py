"""One branch, or a piece of one, through time: followed from frame to frame, and measured anew in each."""

import math
from dataclasses import dataclass, replace

import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array
from toolkit.camera.rig import StereoRig
from toolkit.positioning.branch import Branch, Status
from toolkit.positioning.scene import outline_as_given, rectified_outline
from toolkit.positioning.trace.centre_line import centre_lines
from toolkit.positioning.trace.curve import Curve
from toolkit.positioning.trace.junction import find_junction, place_cut
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.positioning.trace.tracer import tube_branch
from toolkit.positioning.trace.tube import Tube
from toolkit.positioning.tracking.cut_filter import SAME_CUT_M, CutFilter, nearest_station
from toolkit.positioning.tracking.motion import Motion
from toolkit.positioning.tracking.pieces import Piece
from toolkit.positioning.tracking.strand import FEWEST_STATIONS, Strand, View

RETRY_EVERY = 3  # frames, for a branch that stereo keeps refusing
MAX_SUPPORT, MAX_CUT_SUPPORT = 4, 3
WHOLE = 0.7  # of a track's length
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


@dataclass(frozen=True, eq=False)
class _Refusal:
    """Why a track had no distance in the last frame, and for how many frames it has had none."""

    status: Status
    frames: int

    @property
    def stands(self) -> bool:
        """Whether to repeat it in this frame without asking stereo."""
        resting = self.frames > RETRY_EVERY and self.frames % RETRY_EVERY > 0
        return self is _DOUBTED or (resting and self.status is not Status.LOST)


_DOUBTED = _Refusal(Status.AMBIGUOUS, 0)  # a search put it at another depth, and only another can clear it


class Track:
    """Attributes:
    id: its branch's, which other tracks may share; None until it is given one.
    limb: the main limb.
    piece: that limb as the tracer measured it in this frame, or else in its last sighting.
    seen_s: when it was last measured.
    """

    def __init__(self, sighting: Sighting, view: View) -> None:
        self.id: int | None = None
        self.seen_s = view.time_s
        self.cut: CutFilter | None = None
        self._parent: Strand | None = None
        self._support = 1  # the searches that found it, less those that missed it
        self._refusal: _Refusal | None = None
        self._diameter_mm = sighting.branch.diameter_mm
        self._adopt(sighting, view)

    def confirm(self, sighting: Sighting, level: bool, view: View) -> None:
        """Takes in what a search found in its place, which is `level` if at its depth.

        A whole sighting replaces the limb. A fragment does so once the track has no support.
        """
        trusted = self.limb.found and self._refusal is None and self._support > 0
        whole = sighting.curve.seen_px > WHOLE * self.limb.curve.seen_px and self._reaches_cut(sighting)
        if trusted and not level:
            self._refusal = _DOUBTED
        elif trusted and not whole and sighting.branch.tube:
            self.keep(sighting, view)
        else:
            self._support = min(max(self._support, 0) + 1, MAX_SUPPORT)
            if not level or self._refusal is _DOUBTED:
                self.cut = None
            self._adopt(sighting, view)

    def _adopt(self, sighting: Sighting, view: View) -> None:
        """Takes the sighting's limb in place of its own."""
        if self.cut:
            self.cut.station, gap_m = nearest_station(sighting.axis_m, self._cut_point_m(self.cut))
            if gap_m > SAME_CUT_M / 4 or self.cut.station > len(sighting.curve) / 2:
                self.cut = None
        self.limb, self._refusal = Strand(sighting.curve, sighting.axis_m, view), None
        self._sighted: Branch | None = sighting.branch
        # Wood that slips behind other wood is measured worst just before it goes, so remember the sighting.
        self.piece = self._remembered = self._piece_of(sighting.branch)
        if self._diameter_mm and sighting.branch.diameter_mm:
            self._diameter_mm += DIAMETER_GAIN * (sighting.branch.diameter_mm - self._diameter_mm)
        self._weigh_cut(sighting, view)

    def keep(self, fragment: Sighting | None, view: View) -> None:
        """Keeps its own limb through a search that found little or none of it."""
        self._support -= 1
        self.limb.memorise(view)
        self._weigh_cut(fragment, view)

    def _weigh_cut(self, sighting: Sighting | None, view: View) -> None:
        """Takes in what a search says of the cut. One that searches keep missing or contradicting goes."""
        cut, tube = (sighting.branch.cut, sighting.branch.tube) if sighting else (None, None)
        station, gap_m = nearest_station(self.limb.axis_m, cut.point_m) if cut else (0.0, np.inf)
        if cut and self.cut and self.cut.agrees(cut, math.dist(cut.point_m, self._cut_point_m(self.cut))):
            self.cut.support = min(self.cut.support + 1, MAX_CUT_SUPPORT)
            self.cut.refine(cut, station)
        elif self.cut and self.cut.support > 1:
            self.cut.support -= 1
            return
        else:
            self.cut = CutFilter(cut, station) if cut and gap_m < SAME_CUT_M / 4 else None
        self._parent = _near_junction(tube.parent, tube, view) if self.cut and tube and tube.parent else None

    def _reaches_cut(self, sighting: Sighting) -> bool:
        """Whether adopting the sighting would lose no cut."""
        if self.cut is None or sighting.branch.cut is not None:
            return True
        return nearest_station(sighting.axis_m, self._cut_point_m(self.cut))[1] < SAME_CUT_M / 4

    def _piece_of(self, branch: Branch) -> Piece | None:
        tube = branch.tube
        return Piece(tube, tube.axis_m, rooted=bool(self.cut or tube.parent)) if tube else None

    def _cut_point_m(self, cut: CutFilter) -> Array:
        axis_m = self.limb.axis_m
        first = min(int(cut.station), len(axis_m) - 2)
        return axis_m[first] + (cut.station - first) * (axis_m[first + 1] - axis_m[first])

    def follow(self, view: View, motion: Motion) -> None:
        """Moves on to the next frame."""
        self._sighted = None
        self.limb.follow(view, motion)
        self.piece = self._remembered = self._remembered and self._remembered.later(motion, view.step_s)
        if self.cut and self._parent:
            self.cut.predict(motion, view.step_s)
            self._parent.follow(view, motion)
            if self._parent.found and self.limb.found:
                self.limb.hold_to(self._parent, view.pair.rig)

    def measure(self, view: View, settings: TraceSettings | None) -> Branch:
        """The branch in this frame. Without `settings`, only this frame's sighting can give it."""
        if self._support < 0:  # the segmentor keeps missing it, so it may be no branch
            return Branch(Status.LOST)
        branch, shown = self._sighted, self.limb.shown
        if branch is None:
            in_sight = self.limb.found and shown is not None
            branch = self._traced(view, settings) if settings and in_sight else Branch(Status.LOST)
        if branch.ok:
            self.seen_s, self._refusal = view.time_s, None
        elif self._refusal is not _DOUBTED:
            self._refusal = _Refusal(branch.status, self._refusal.frames + 1 if self._refusal else 1)
        self.piece = self._piece_of(branch) or self.piece
        cut = None
        if self.cut and branch.tube and self._parent and self._parent.found:
            cut = self.cut.measured(
                branch.tube, shown.start if shown and not self._sighted else 0, view.step_s
            )
        elif self.cut:
            self.cut.interrupted()
        return replace(branch, cut=cut, diameter_mm=self._diameter_mm if branch.ok else None)

    def _traced(self, view: View, settings: TraceSettings) -> Branch:
        rings = outline_as_given(Outline(self.limb.curve.rings), view.pair.rig).rings
        if self._refusal and self._refusal.stands:
            return Branch(self._refusal.status, outline_px=rings)
        tube = self.limb.trace(view.pair, settings.nearest_m)
        if not isinstance(tube, Tube):
            return Branch(tube, outline_px=rings)
        if self.cut and self._parent and self.cut.unsettled:
            parent = self._parent.trace(view.pair, settings.nearest_m / 2)
            junction = find_junction(tube, parent) if isinstance(parent, Tube) else None
            cut = junction and place_cut(tube, junction, settings)
            if cut and self.cut.agrees(cut, math.dist(cut.point_m, self._cut_point_m(self.cut))):
                self.cut.refine(cut, nearest_station(self.limb.axis_m, cut.point_m)[0])
        return replace(tube_branch(tube), outline_px=rings)


def _near_junction(parent: Tube, tube: Tube, view: View) -> Strand:
    """The stretch of `parent` to both sides of the start of `tube`."""
    at_m = parent.along_m[np.square(parent.axis_m - tube.axis_m[0]).sum(axis=1).argmin()]
    first, last = parent.along_m.searchsorted((at_m - PARENT_SPAN_M, at_m + PARENT_SPAN_M))
    part = slice(max(min(first, last - FEWEST_STATIONS), 0), max(last, FEWEST_STATIONS))
    return Strand(parent.curve.part(part), parent.axis_m[part].copy(), view)
