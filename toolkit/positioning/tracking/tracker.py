"""Frames in, branches with lasting ids out. The whole search runs only when the view calls for it."""

from dataclasses import replace
from itertools import count

import numpy as np

from toolkit.base.arrays import Array, middle
from toolkit.camera.pair import StereoPair, check_pair, rectify_pair
from toolkit.positioning.branch import Branch, Status
from toolkit.positioning.locator import Locator
from toolkit.positioning.scene import within_reach
from toolkit.positioning.trace.samples import GreyedPair
from toolkit.positioning.tracking.association import associate, parts_of
from toolkit.positioning.tracking.motion import Motion, Odometer
from toolkit.positioning.tracking.strand import View
from toolkit.positioning.tracking.track import Sighting, Track

SOONEST_S, LATEST_S = 0.19, 0.59  # between searches: the wait grows while they bring nothing new
PATIENCE = 1.5
MAX_TRAVEL = 0.15  # of the image's width: how far a corner of the view may move between searches
MIN_KEPT = 0.6  # of the branches that the last search left measured
MEMORY_S = 3.0  # for which a lost branch can get its id back
MAX_SUPPORT = 4
WHOLE = 0.7  # of a track's length


class Tracker:
    """Follows the branches that `locator` finds through the frames of one camera.

    Attributes:
        searched: whether the segmentor ran on the last frame.
    """

    def __init__(self, locator: Locator) -> None:
        self.searched = False
        self._locator, self._odometer, self._ids = locator, Odometer(), count(1)
        self._tracks: list[Track] = []
        self._reported: list[int] = []
        self._checked: StereoPair | None = None  # the last search's pair, for its rows and gain
        self._time_s = self._search_s = -np.inf
        self._travel, self._measured, self._wait_s = Motion(), 0, SOONEST_S

    def __call__(self, left: Array, right: Array, time_s: float) -> list[Branch]:
        """The branches in two views as the camera gave them, by id.

        One that has gone is listed once, as lost. After a PairError, call `lose_all` and go on.
        """
        pair = rectify_pair(left, right, self._locator.rig)
        if self._checked is not None and self._checked.rig.size_wh == pair.rig.size_wh:
            pair = GreyedPair(pair.left, pair.right, pair.rig, self._checked.rows, self._checked.gain)
        else:
            pair, self._tracks, self._search_s = GreyedPair(pair.left, pair.right, pair.rig), [], -np.inf
        if not 0 <= time_s - self._time_s < MEMORY_S:
            self._search_s = -np.inf
        motion = self._odometer.step(pair)
        view = View(pair, self._odometer.brightness, min(max(time_s - self._time_s, 1e-3), MEMORY_S))
        self._time_s = time_s
        self._travel = Motion(motion.rotation @ self._travel.rotation, motion.moved(self._travel.shift_m))
        self._tracks = [track for track in self._tracks if abs(time_s - track.seen_s) < MEMORY_S]
        for track in self._tracks:
            track.follow(view, motion)
        self.searched = self._needs_search(pair)
        if self.searched:
            view = replace(view, pair=check_pair(pair, left, right))
            self._search(view, left)
        branches = self._measure(view)
        if branches and not self.searched and not any(branch.ok for branch in branches):
            check_pair(pair, left, right)  # names the fault, if it is the frame's
        return self._report(branches)

    def lose_all(self) -> list[Branch]:
        """What to report for a frame that cannot be used. The branches keep their ids if they come back."""
        self._search_s = -np.inf
        return self._report([])

    def _needs_search(self, pair: StereoPair) -> bool:
        waited_s, rig = self._time_s - self._search_s, pair.rig
        if waited_s >= self._wait_s or self._locator.method.matcher is not None:
            return True
        found = [track for track in self._tracks if track.limb.found and track.id in self._reported]
        if not found:
            return bool(self._reported) or waited_s >= SOONEST_S
        if waited_s < SOONEST_S:
            return False
        depth_m = middle(np.array([track.limb.axis_m[0, 2] for track in found]))
        corners_px = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * rig.size_wh
        moved_px = rig.project(self._travel.moved(rig.unproject(corners_px, depth_m))) - corners_px
        return bool(
            len(found) < MIN_KEPT * self._measured or np.abs(moved_px).max() > MAX_TRAVEL * rig.size_wh[0]
        )

    def _search(self, view: View, left: Array) -> None:
        """Finds and measures from nothing, and lets that correct the tracks."""
        branches = self._locator.in_camera_frame(view.pair, left)
        sightings = [sighting for branch in branches if (sighting := Sighting.of(branch, view.pair.rig))]
        pairs = associate(sightings, self._tracks)
        for track in self._tracks:
            sighting, shared = pairs.get(track, (None, None))
            if sighting and shared:
                _confirm(track, sighting, shared.level, view)
            elif track.limb.found:
                track.keep(None, view)
        matched = [track.limb for track in pairs if track.limb.found]
        taken = {sighting for sighting, _ in pairs.values()}
        spare = [sighting for sighting in sightings if sighting not in taken]
        parts = parts_of([*spare, *(track.limb for track in self._tracks if track not in pairs)], matched)
        self._tracks = [track for track in self._tracks if track.limb not in parts]
        new = [sighting for sighting in spare if sighting not in parts]
        self._tracks += [Track(next(self._ids), sighting, view, self._time_s) for sighting in new]
        self._wait_s = PATIENCE * SOONEST_S if new else min(PATIENCE * self._wait_s, LATEST_S)
        self._checked, self._search_s, self._travel = view.pair, self._time_s, Motion()

    def _measure(self, view: View) -> list[Branch]:
        settings = self._locator.settings if self._locator.method.matcher is None else None
        branches = []
        for track in self._tracks:
            if track.support < 0:  # the segmentor keeps missing it, so it may be no branch
                continue
            branch = track.measure(view, settings)
            if branch.ok:
                track.seen_s = self._time_s
            if branch.status is not Status.LOST and within_reach(branch, self._locator.reach_m):
                branches.append(branch)
        if self.searched:
            self._measured = len(branches)
        return branches

    def _report(self, branches: list[Branch]) -> list[Branch]:
        before, self._reported = self._reported, [branch.id or 0 for branch in branches]
        lost = [Branch(Status.LOST, id=number) for number in before if number not in self._reported]
        return sorted(self._locator.to_tool_frame(branches) + lost, key=lambda branch: branch.id or 0)


def _confirm(track: Track, sighting: Sighting, level: bool, view: View) -> None:
    """A whole sighting replaces the track's limb. A fragment does so once the track has no support."""
    trusted = track.limb.found and track.measured and track.support > 0
    whole = sighting.curve.seen_px > WHOLE * track.limb.curve.seen_px and track.reaches_cut(sighting)
    if trusted and not level:
        track.doubted = True
    elif trusted and not whole and sighting.branch.tube:
        track.keep(sighting, view)
    else:
        track.support = min(max(track.support, 0) + 1, MAX_SUPPORT)
        track.doubted |= not level
        track.adopt(sighting, view)
