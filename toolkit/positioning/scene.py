"""One prepared pair, measured by any method, with each disparity map computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from toolkit.annotations.outline import BRANCH, Outline, ring_area_px
from toolkit.base.arrays import Array
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import StereoRig
from toolkit.positioning.branch import Branch, Status
from toolkit.positioning.dense import DenseMap
from toolkit.positioning.settings import FusionSettings
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.segmentation.segmentor import Segmentor
from toolkit.stereo.matcher import Matcher

if TYPE_CHECKING:
    from toolkit.positioning.trace.centre_line import CentreLines

_STRAIGHT_PX = 24  # a lens bends no edge of this length visibly
_MAX_STEPS = 200
_MIN_AREA_PX = 0.5


@dataclass(frozen=True)
class Method:
    """A matcher and how to fuse its map; with no matcher, the tracer."""

    matcher: Matcher | None = None
    fusion: FusionSettings = field(default_factory=FusionSettings)


class Scene:
    def __init__(self, pair: StereoPair, settings: TraceSettings) -> None:
        self.pair = pair
        self.settings = settings
        self._range_px = pair.rig.disparity_range_px(settings.nearest_m)
        self._maps: dict[int, tuple[Matcher, DenseMap]] = {}

    @cached_property
    def _lines(self) -> "CentreLines":
        """The screening and the tracer want the same centre lines."""
        from toolkit.positioning.trace.centre_line import centre_lines

        return cache(centre_lines)

    def dense_map(self, matcher: Matcher) -> DenseMap:
        if id(matcher) not in self._maps:
            disparity_px = getattr(matcher, "unfilled", matcher)(self.pair, self._range_px)
            self._keep(matcher, disparity_px)
        return self._maps[id(matcher)][1]

    def _keep(self, matcher: Matcher, disparity_px: Array) -> None:
        most_px = getattr(matcher, "max_disparity_px", None)
        self._maps[id(matcher)] = matcher, DenseMap(self.pair, disparity_px, self._range_px, most_px)

    def find(self, segmentor: Segmentor, left: Array, matcher: Matcher | None) -> list[Outline]:
        """The segmentor's outlines of the left view as given. A joint network leaves its map too."""
        both = getattr(segmentor, "with_disparity", None)
        if not (matcher and both and (shared := both(matcher, self.pair, self._range_px))):
            return segmentor(left)
        self._keep(matcher, shared[1])
        return [outline_as_given(outline, self.pair.rig) for outline in shared[0]]

    def locate(self, outlines: Sequence[Outline], method: Method) -> list[Branch]:
        """One branch for each branch outline, in order. Outlines are in the left view as given."""
        rig = self.pair.rig
        moved = [rectified_outline(outline, rig) for outline in outlines]
        faults = [_fault(given, outline, rig) for given, outline in zip(outlines, moved, strict=True)]
        measured = iter(
            self._measure([o for o, fault in zip(moved, faults, strict=True) if not fault], method)
        )
        return [
            replace(Branch(fault) if fault else next(measured), outline_px=outline.rings)
            for outline, fault in zip(outlines, faults, strict=True)
            if outline.label == BRANCH
        ]

    def screen(self, found: Sequence[Outline], reach_m: float) -> list[Outline]:
        """A segmentor's outlines, less the far and the flat, and split where they join two branches."""
        from toolkit.positioning.trace.screen import screen_outlines

        rig = self.pair.rig
        given = {rectified_outline(outline, rig): outline for outline in found}
        return [
            given.get(kept) or outline_as_given(kept, rig)
            for kept in screen_outlines(self.pair, list(given), self.settings.nearest_m, reach_m, self._lines)
        ]

    def _measure(self, outlines: list[Outline], method: Method) -> list[Branch]:
        branches = [outline for outline in outlines if outline.label == BRANCH]
        if not branches:
            return []
        if method.matcher is None:
            from toolkit.positioning.trace.tracer import trace_branches

            return trace_branches(self.pair, outlines, self.settings, self._lines)
        dense_map = self.dense_map(method.matcher)
        return [dense_map.measure(outline, method.fusion) for outline in branches]


def within_reach(branch: Branch, reach_m: float) -> bool:
    """False only for a branch known to lie beyond `reach_m`: one that was refused may be near."""
    return branch.distance_m is None or branch.distance_m <= reach_m


def rectified_outline(outline: Outline, rig: StereoRig) -> Outline:
    """An outline of the left view as given, moved to where the prepared pair shows it."""
    if not rig.is_raw:
        return outline

    def move(ring: Array) -> Array:
        edges = np.roll(ring, -1, axis=0) - ring
        steps = np.clip(np.ceil(np.hypot(*edges.T) / _STRAIGHT_PX), 1, _MAX_STEPS).astype(int)
        edge = np.repeat(np.arange(len(ring)), steps)
        along = (np.arange(len(edge)) - (np.cumsum(steps) - steps)[edge]) / steps[edge]
        # The lens model says nothing of points outside the image.
        points = np.clip(ring[edge] + along[:, None] * edges[edge], 0, rig.size_wh)
        return rig.rectify_points(points - 0.5) + 0.5

    return outline.mapped(move)


def outline_as_given(outline: Outline, rig: StereoRig) -> Outline:
    """The reverse of `rectified_outline`, for an outline with short edges."""
    return outline.mapped(lambda ring: rig.unrectify_points(ring - 0.5) + 0.5) if rig.is_raw else outline


def _fault(given: Outline, rectified: Outline, rig: StereoRig) -> Status | None:
    """Why no method could measure this outline, if so."""
    if all(len(ring) < 3 or _flat(ring) for ring in given.rings):
        return Status.EMPTY_OUTLINE
    width, height = rig.size_wh
    left, top, right, bottom = rectified.bounds_px
    if left >= 0 and top >= 0 and right <= width and bottom <= height and not rig.is_raw:
        return None
    return None if rectified.window_mask(rig.size_wh)[0].any() else Status.OFF_IMAGE


def _flat(ring: Array) -> bool:
    """Whether all points lie on one line. The area alone would not do: a figure of eight has none."""
    if abs(ring_area_px(ring)) >= _MIN_AREA_PX:
        return False
    return bool(np.linalg.svd(ring - ring.mean(axis=0), compute_uv=False)[-1] < _MIN_AREA_PX)
