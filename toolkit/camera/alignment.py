"""Checks that a pair's rows line up."""

from toolkit.base.arrays import Array
from toolkit.camera.probe import probe
from toolkit.camera.rig import StereoRig
from toolkit.camera.rows import RowOffset, fit_rows


def check_alignment(given: tuple[Array, Array], rectified: tuple[Array, Array], rig: StereoRig) -> RowOffset:
    matches = probe(*rectified)
    return fit_rows(matches.left_px, matches.row_offset_px, rig.size_wh, matches.weights)[0]
