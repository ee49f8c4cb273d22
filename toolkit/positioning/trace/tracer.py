"""From outlines to branches: traces each limb, finds each branch's root, and places the cuts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from toolkit.annotations.outline import TRUNK, Outline
from toolkit.base.arrays import middle
from toolkit.base.defaults import REACH_M
from toolkit.camera.pair import StereoPair
from toolkit.positioning.branch import Branch, Status
from toolkit.positioning.trace.centre_line import CentreLines, centre_lines
from toolkit.positioning.trace.edges import snap_to_edges
from toolkit.positioning.trace.junction import Junction, find_junction, place_cut
from toolkit.positioning.trace.limb import trace_limb
from toolkit.positioning.trace.parent import find_parent
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.positioning.trace.tube import Tube

MAX_SIGMA_M = 0.0075  # within reach; further out, only the limit in pixels holds
LOST_LIMB_SIGMA_M = 0.08  # how far from the rest a limb that could not be measured may lie
MAX_WIDTH_M = 1.0
MIN_TAPER = 0.93  # a root is not clearly thinner than its tip
SNAP_PX = 32  # more than two centre lines can stray from their outlines
AXIS_STRIDE = 3  # stations for each point of a reported axis


@dataclass(frozen=True)
class _Wood:
    """The measured limbs of one outline, the main one first, and their mean depth."""

    tubes: list[Tube]
    distance_m: float
    sigma_m: float


def trace_branches(
    pair: StereoPair, outlines: Sequence[Outline], settings: TraceSettings, lines: CentreLines = centre_lines
) -> list[Branch]:
    """A Branch for each outline that is no trunk, in order. Outlines are in the rectified left view."""
    tracer = _Tracer(pair, outlines, settings, lines)
    return [tracer.branch(index) for index, outline in enumerate(outlines) if outline.label != TRUNK]


def tube_branch(tube: Tube) -> Branch:
    """The branch that one tube makes, without a cut, under the same limits."""
    wood = _Wood([tube], tube.distance_m, tube.sigma_m)
    return Branch(fault) if (fault := _fault(wood)) else _described(wood)


def _fault(wood: _Wood) -> Status | None:
    if wood.sigma_m > MAX_SIGMA_M and wood.distance_m - 2 * wood.sigma_m < REACH_M:
        return Status.IMPRECISE
    return Status.TOO_WIDE if 2 * middle(wood.tubes[0].radius_m) > MAX_WIDTH_M else None


def _described(wood: _Wood) -> Branch:
    main = wood.tubes[0]
    kept = np.linspace(0, len(main.axis_m) - 1, len(main.axis_m) // AXIS_STRIDE).astype(int)
    return Branch(
        Status.OK,
        distance_m=wood.distance_m,
        sigma_m=wood.sigma_m,
        diameter_mm=2000 * middle(main.radius_m[main.curve.seen]),
        axis_m=main.axis_m[kept],
        radius_m=main.radius_m[kept],
        forks_m=tuple(tube.axis_m[::AXIS_STRIDE] for tube in wood.tubes[1:]),
        tube=main,
    )


class _Tracer:
    """Measures each outline of a pair once, and a trunk only if a branch ends on it."""

    def __init__(
        self, pair: StereoPair, outlines: Sequence[Outline], settings: TraceSettings, lines: CentreLines
    ) -> None:
        self._pair, self._outlines, self._settings, self._lines = pair, outlines, settings, lines
        self._range_px = pair.rig.disparity_range_px(settings.nearest_m)
        self._bounds_px = np.array([outline.bounds_px for outline in outlines])
        self._measured: dict[int, _Wood | Status] = {}

    def branch(self, index: int) -> Branch:
        wood = self._wood(index)
        if wood is Status.AMBIGUOUS:  # one of the two matches may belong to a neighbour
            wood = self._measure(self._outlines[index], self._rivals(index))
        if isinstance(wood, Status):
            return Branch(wood)
        if fault := _fault(wood):
            return Branch(fault)
        main, junction = self._rooted(index, wood.tubes[0])
        branch = _described(replace(wood, tubes=[main, *wood.tubes[1:]]))
        return replace(branch, cut=place_cut(main, junction, self._settings)) if junction else branch

    def _wood(self, index: int) -> _Wood | Status:
        if index not in self._measured:
            self._measured[index] = self._measure(self._outlines[index])
        return self._measured[index]

    def _measure(self, outline: Outline, known: Sequence[Tube] = ()) -> _Wood | Status:
        curves, tubes = self._lines(outline, self._pair.rig.size_wh), []
        for curve in curves:
            limb = trace_limb(self._pair, snap_to_edges(self._pair.left, curve), self._range_px, known)
            if isinstance(limb, Tube):
                tubes.append(limb)
            elif not tubes:
                return limb
        if not tubes:
            return Status.TOO_SMALL
        lengths_px = np.array([tube.curve.seen_px for tube in tubes])
        lost = (
            1 - lengths_px.sum() / sum(curve.seen_px for curve in curves) if len(tubes) < len(curves) else 0
        )
        distance_m, sigma_m = lengths_px @ [(t.distance_m, t.sigma_m) for t in tubes] / lengths_px.sum()
        return _Wood(tubes, float(distance_m), float(np.hypot(sigma_m, lost * LOST_LIMB_SIGMA_M)))

    def _rivals(self, index: int) -> list[Tube]:
        """The branches' tubes that the right view may show where it could show this outline."""
        reach_px = np.array([self._range_px[1] - self._range_px[0], 0]) + SNAP_PX
        low, high = self._bounds_px[:, :2], self._bounds_px[:, 2:]
        near = ((low < high[index] + reach_px) & (high > low[index] - reach_px)).all(axis=1)
        woods = (self._wood(i) for i in np.flatnonzero(near).tolist() if self._outlines[i].label != TRUNK)
        return [tube for wood in woods if isinstance(wood, _Wood) for tube in wood.tubes]

    def _neighbours(self, index: int, tube: Tube) -> Iterator[Tube]:
        """The other outlines' tubes that may lie at the start of `tube`."""
        start_px, reach_px = tube.curve.xy_px[0], 0.05 * self._pair.rig.fx_px / tube.bark_m[0]
        near = (self._bounds_px[:, :2] < start_px + reach_px) & (self._bounds_px[:, 2:] > start_px - reach_px)
        for other in np.flatnonzero(near.all(axis=1)).tolist():
            if other != index and isinstance(wood := self._wood(other), _Wood):
                yield from wood.tubes

    def _rooted(self, index: int, tube: Tube) -> tuple[Tube, Junction | None]:
        """The tube root first: from its junction, or else from its thicker end."""
        thick = tube if tube.taper >= 1 else tube.reversed()
        roots = [thick, thick.reversed()] if thick.taper < 1 / MIN_TAPER else [thick]
        for root in roots:
            met = [(j, other) for other in self._neighbours(index, root) if (j := find_junction(root, other))]
            if met:
                junction, bearer = max(met, key=lambda meeting: meeting[0].parent_radius_m)
                return replace(root, parent=bearer), junction
        for root in roots if tube.distance_m < REACH_M else ():
            parent = find_parent(self._pair, root)
            if parent and (joint := find_junction(root, parent)):
                return replace(root, parent=parent), joint
        return thick, None
