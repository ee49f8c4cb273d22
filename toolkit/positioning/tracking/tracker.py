"""Frames in, branches with lasting ids out. The whole search runs only when the view calls for it."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.alignment import PairError
from toolkit.camera.pair import StereoPair, check_pair, rectify_pair
from toolkit.camera.rig import StereoRig
from toolkit.positioning.branch import Branch, Status
from toolkit.positioning.locator import Locator
from toolkit.positioning.scene import within_reach
from toolkit.positioning.trace.samples import GreyedPair
from toolkit.positioning.tracking.association import associate, parts_of
from toolkit.positioning.tracking.identity import MEMORY_S, Identities
from toolkit.positioning.tracking.motion import Odometer
from toolkit.positioning.tracking.pieces import joined
from toolkit.positioning.tracking.schedule import Schedule
from toolkit.positioning.tracking.strand import View
from toolkit.positioning.tracking.track import Sighting, Track


class Tracker:
    """Follows the branches that `locator` finds through the frames of one camera.

    Attributes:
        searched: whether the segmentor ran on the last frame.
    """

    def __init__(self, locator: Locator) -> None:
        self.searched = False
        self._locator, self._odometer, self._identities = locator, Odometer(), Identities()
        self._tracks: list[Track] = []
        self._listed: set[int | None] = set()
        self._checked: StereoPair | None = None  # the last search's pair, for its rows and gain
        self._schedule, self._time_s = Schedule(), -np.inf

    def __call__(self, left: Array, right: Array, time_s: float) -> list[Branch]:
        """The branches in two views as the camera gave them, by id.

        One that has gone is listed once, as lost. After a PairError, call `lose_all` and go on.
        """
        view = self._follow(rectify_pair(left, right, self._locator.rig), time_s)
        self.searched = self._needs_search(view.pair.rig)
        if self.searched:
            return self._report(self._search(replace(view, pair=check_pair(view.pair, left, right)), left))
        branches = self._by_id(self._measure(view))
        if branches and not any(branch.ok for branch in branches):
            check_pair(view.pair, left, right)  # names the fault, if it is the frame's
        return self._report(branches)

    def lose_all(self) -> list[Branch]:
        """What to report for a frame that cannot be used. The branches keep their ids if they come back."""
        self._schedule = Schedule()
        return self._report([])

    def _follow(self, pair: StereoPair, time_s: float) -> View:
        """Moves the tracks on to this frame."""
        if self._checked is not None and self._checked.rig.size_wh == pair.rig.size_wh:
            pair = GreyedPair(pair.left, pair.right, pair.rig, self._checked.rows, self._checked.gain)
        else:
            pair, self._tracks, self._schedule = GreyedPair(pair.left, pair.right, pair.rig), [], Schedule()
        step_s, self._time_s = time_s - self._time_s, time_s
        if not 0 <= step_s < MEMORY_S:
            self._schedule = Schedule()
        motion = self._odometer.step(pair)
        view = View(pair, self._odometer.brightness, time_s, min(max(step_s, 1e-3), MEMORY_S))
        self._schedule.follow(motion)
        self._identities.follow(motion, view.step_s)
        self._tracks = [track for track in self._tracks if abs(time_s - track.seen_s) < MEMORY_S]
        for track in self._tracks:
            track.follow(view, motion)
        return view

    def _needs_search(self, rig: StereoRig) -> bool:
        depths_m = {t.id: t.limb.axis_m[0, 2] for t in self._tracks if t.limb.found and t.id in self._listed}
        if self._locator.method.matcher is not None or (self._listed and not depths_m):
            return True
        return self._schedule.is_due(self._time_s, list(depths_m.values()), rig)

    def _search(self, view: View, left: Array) -> list[Branch]:
        """Finds and measures from nothing, and lets that correct the tracks."""
        found = self._locator.in_camera_frame(view.pair, left)
        new = self._confirm([s for branch in found if (s := Sighting.of(branch, view.pair.rig))], view)
        self._tracks += [Track(sighting, view) for sighting in new]
        measured = self._measure(view)
        self._tracks = self._identities.assign(self._tracks)
        branches = self._by_id(measured)
        self._checked = view.pair
        self._schedule = self._schedule.after_search(view.time_s, len(branches), bool(new))
        return branches

    def _confirm(self, sightings: list[Sighting], view: View) -> list[Sighting]:
        """Gives each track its sighting, drops the tracks that double another, and returns the new wood."""
        pairs = associate(sightings, self._tracks)
        for track in self._tracks:
            if track in pairs:
                track.confirm(pairs[track][0], pairs[track][1].level, view)
            elif track.limb.found:
                track.keep(None, view)
        matched = [track.limb for track in pairs if track.limb.found]
        taken = {sighting for sighting, _ in pairs.values()}
        spare = [sighting for sighting in sightings if sighting not in taken]
        parts = parts_of([*spare, *(track.limb for track in self._tracks if track not in pairs)], matched)
        self._identities.remember(track for track in self._tracks if track.limb in parts)
        self._tracks = [track for track in self._tracks if track.limb not in parts]
        return [sighting for sighting in spare if sighting not in parts]

    def _measure(self, view: View) -> dict[Track, Branch]:
        settings = self._locator.settings if self._locator.method.matcher is None else None
        return {track: track.measure(view, settings) for track in self._tracks}

    def _by_id(self, measured: dict[Track, Branch]) -> list[Branch]:
        """One branch for each id that is in sight and in reach."""
        pieces = defaultdict(list)
        for track in self._tracks:
            if measured[track].status is not Status.LOST:
                pieces[track.id].append(measured[track])
        branches = (replace(joined(own), id=number) for number, own in pieces.items())
        return [branch for branch in branches if within_reach(branch, self._locator.reach_m)]

    def _report(self, branches: list[Branch]) -> list[Branch]:
        before, self._listed = self._listed, {branch.id for branch in branches}
        lost = [Branch(Status.LOST, id=number) for number in before - self._listed]
        return sorted(self._locator.to_tool_frame(branches) + lost, key=lambda branch: branch.id or 0)


def warm_up(locator: Locator, left: Array, right: Array) -> None:
    """Loads the compiled code, which takes seconds: that of a first search, of following, and of a second."""
    spare = Tracker(locator)
    with suppress(PairError):
        for time_s in (0.0, 0.03, 1.0):
            spare(left, right, time_s)
