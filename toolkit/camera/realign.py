"""Measures a rig's vertical drift from pairs alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.alignment import (
    MAX_DRIFT_PX,
    PairError,
    best_matches,
    find_fault,
    misalignment_px,
    refuse_blank_or_same,
)
from toolkit.camera.pair import rectify_pair
from toolkit.camera.probe import Matches
from toolkit.camera.rig import Drift, StereoRig
from toolkit.camera.rows import fit_rows

_PROBE_REACH_PX = 2.0


def measure_rows(left: Array, right: Array, rig: StereoRig) -> Matches:
    """Matches of two views as given, in the pixels that `rig` rectifies them to."""
    refuse_blank_or_same(left, right)
    matches = _matches(left, right, rig)
    if not len(matches):
        raise PairError("The views share too little texture to compare their rows.")
    if fault := find_fault(matches, rig, MAX_DRIFT_PX):
        raise PairError(fault)
    if misalignment_px(matches) > _PROBE_REACH_PX:
        # The precise matcher sees only a few rows: give it a roughly corrected pair.
        rough = rig.with_drift(fit_drift([matches], rig))
        closer = _matches(left, right, rough)
        if len(closer):
            return redrifted(closer, rough.drift, rig.drift)
    return matches


def fit_drift(pairs: Sequence[Matches], rig: StereoRig) -> Drift:
    """The rig's drift with the plane that lines up these matches of its rectified pairs.

    Every pair counts alike, however rich its texture.
    """
    rows_px = np.concatenate([matches.left_px[:, 1] for matches in pairs])
    right_px = rig.drift.moved(np.concatenate([matches.right_px for matches in pairs]))
    weights = np.concatenate([matches.weights / matches.weights.sum() for matches in pairs])
    plane = fit_rows(
        np.column_stack([right_px[:, 0], rows_px]), right_px[:, 1] - rows_px, rig.size_wh, weights
    )
    return replace(rig.drift, row_px=plane.offset_px, row_per_x=plane.per_x, row_per_y=plane.per_y)


def redrifted(matches: Matches, old: Drift, new: Drift) -> Matches:
    """Matches of a pair corrected for one drift, as they would be if corrected for another."""
    return replace(matches, right_px=new.undone(old.moved(matches.right_px)))


def _matches(left: Array, right: Array, rig: StereoRig) -> Matches:
    pair = rectify_pair(left, right, rig)
    return best_matches((left, right), (pair.left, pair.right), pair.rig)
