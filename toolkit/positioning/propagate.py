"""Carries left outlines into the right view, each point by the disparity of the wood beside it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from toolkit.annotations.outline import BRANCH, Outline
from toolkit.annotations.shapes import clipped_ring
from toolkit.base import console, defaults
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.threads import started
from toolkit.camera.pair import StereoPair, prepare_pair
from toolkit.datasets.references import centre_line_px
from toolkit.datasets.store import Dataset, StoredPair
from toolkit.datasets.tally import Tally, is_replaceable, same_outlines
from toolkit.positioning.branch import Branch
from toolkit.positioning.scene import Method, Scene, rectified_outline
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.stereo.matcher import build_matcher

_MAX_GUIDES = 400
_MIN_KNOWN_SHARE = 0.3
_DENSE_WINDOW_PX = 60


def propagate_dataset(dataset: Dataset, pairs: Sequence[StoredPair]) -> Tally:
    """Drafts the right view of each pair whose left is labelled. A person's outlines are never replaced."""
    tally = Tally()
    for pair, work in console.track(started(_carried, pairs), "Propagating", len(pairs)):
        try:
            carried = work.result()
        except ToolkitError as error:
            tally.refuse(pair.name, error)
            continue
        if isinstance(carried, str):
            tally.counts[carried] += 1
            continue
        tally.notes += [
            f"{pair.name} outline {number}: not found in the right view; draw it there if it shows"
            for number, outline in enumerate(carried, 1)
            if outline is None
        ]
        drafts = [outline for outline in carried if outline is not None]
        with dataset.locked():
            stored = pair.outlines("right", drafts=True)
            if drafts and is_replaceable(stored) and not same_outlines(stored, drafts):
                dataset.set_outlines(pair, "right", drafts)
                tally.counts["right views drafted"] += 1
            else:
                tally.counts["unchanged"] += 1
    return tally


def _carried(pair: StoredPair) -> list[Outline | None] | str:
    """What `propagate` gives, or why the pair is left alone."""
    outlines = pair.outlines("left", drafts=True)
    if not (pair.is_stereo and pair.rig and outlines):
        return "without left outlines or calibration"
    if not is_replaceable(pair.outlines("right", drafts=True)):
        return "labelled already"
    return propagate(prepare_pair(*pair.images(), pair.rig), outlines)


def propagate(pair: StereoPair, outlines: Sequence[Outline]) -> list[Outline | None]:
    """Each left outline in the right view as given, model-labelled; None where it cannot be placed."""
    branches = iter(Scene(pair, TraceSettings()).locate(outlines, Method()))
    carrier = _Carrier(pair)
    return [carrier.carry(o, next(branches) if o.label == BRANCH else None) for o in outlines]


class _Carrier:
    """A guide is (n, 3): x, y and disparity along the middle of the wood, in rectified polygon pixels."""

    def __init__(self, pair: StereoPair) -> None:
        self._pair, self._rig = pair, pair.rig

    def carry(self, outline: Outline, branch: Branch | None) -> Outline | None:
        rectified = rectified_outline(outline, self._rig)
        guide = self._traced_guide(branch) if branch and branch.ok else self._dense_guide(rectified)
        if guide is None:
            return None
        moved = rectified.mapped(lambda ring: self._shifted(ring, guide))
        rings, holes = (tuple(r for r in part if len(r) >= 3) for part in (moved.rings, moved.holes))
        carried = replace(moved, rings=rings, holes=holes, score=None, model_labelled=True)
        return carried if carried.window_mask(self._rig.size_wh)[0].any() else None

    def _shifted(self, ring: Array, guide: Array) -> Array:
        disparity_px = np.concatenate(
            [_beside(points, guide) for points in np.array_split(ring, len(ring) // 1000 + 1)]
        )
        shift_px = np.stack([-disparity_px, self._pair.rows.at(ring - 0.5)], axis=1)
        inside = clipped_ring(ring + shift_px, self._rig.size_wh)
        return clipped_ring(self._rig.unrectify_points(inside - 0.5, "right") + 0.5, self._rig.size_wh)

    def _traced_guide(self, branch: Branch) -> Array:
        """A tube's silhouette moves with its axis, not with its bark."""
        axis_m = np.concatenate([branch.axis_m, *branch.forks_m])
        return np.column_stack([self._rig.project(axis_m) + 0.5, self._rig.disparity_px(axis_m[:, 2])])

    def _dense_guide(self, outline: Outline) -> Array | None:
        line_px = centre_line_px(outline, self._rig.size_wh)
        if not len(line_px):
            return None
        line_px = line_px[:: len(line_px) // _MAX_GUIDES + 1]
        disparity_px = self._dense_px[line_px[:, 1], line_px[:, 0]]
        known = np.isfinite(disparity_px)
        if known.mean() < _MIN_KNOWN_SHARE:
            return None
        line_px, disparity_px = line_px[known], disparity_px[known]
        near = np.linalg.norm(line_px[:, None] - line_px, axis=2) < _DENSE_WINDOW_PX
        return np.column_stack([line_px + 0.5, np.nanmedian(np.where(near, disparity_px, np.nan), axis=1)])

    @cached_property
    def _dense_px(self) -> Array:
        return build_matcher()(self._pair, self._rig.disparity_range_px(defaults.NEAREST_M))


def _beside(points_px: Array, guide: Array) -> Array:
    """The disparity at (n, 2) points: that of the nearest guide points, weighted by closeness."""
    weights = 1 / (np.square(points_px[:, None] - guide[:, :2]).sum(axis=2) + 1) ** 3
    return weights @ guide[:, 2] / weights.sum(axis=1)
