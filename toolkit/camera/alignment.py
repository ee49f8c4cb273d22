"""Measures whether a pair's rows line up, and names the cause where they do not."""

from dataclasses import replace

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.features import match_features, shrunken_grey
from toolkit.camera.probe import Matches, probe
from toolkit.camera.rig import StereoRig
from toolkit.camera.rows import RowOffset

MAX_MISALIGNMENT_PX = 3.0
MAX_DRIFT_PX = 12.0  # more than this is another camera's calibration, or none

_ON_PLANE_PX = 0.75
_FEWEST_MATCHES, _AMPLE_MATCHES = 8, 16
_INFINITY_SLACK_PX = 2.5  # how far beyond infinity drift may put the far distance
_BLANK_LEVELS = 10
_RICH_FEATURES = 150

Views = tuple[Array, Array]


class PairError(ToolkitError):
    """Two views that cannot be measured together with this rig."""


def check_alignment(given: Views, rectified: Views, rig: StereoRig) -> tuple[RowOffset, Matches]:
    """The rectified views' misalignment and the matches that show it, or a PairError that names the fault.

    A pair with too little texture to tell passes, with a count of 0.
    """
    quick = probe(*rectified)
    rows, sound = on_one_plane(quick, rig.size_wh)
    if len(sound) >= _AMPLE_MATCHES and not _coincide(sound) and not find_fault(sound, rig):
        return rows, sound
    refuse_blank_or_same(*given)
    matches = best_matches(given, rectified, rig)
    if len(matches):
        if fault := find_fault(matches, rig):
            raise PairError(fault)
        return matches.fit_rows(rig.size_wh), matches
    if matches.tried >= _RICH_FEATURES and quick.repeated < quick.tried / 4:
        raise PairError(
            "The two views have nothing in common: check that they are the left and right image of one "
            "shot, neither of them mirrored, and that a single image holds both side by side."
        )
    return RowOffset(), matches


def best_matches(given: Views, rectified: Views, rig: StereoRig) -> Matches:
    """Sound matches in rectified pixels, from the quickest matcher that finds any."""
    for fine in (False, True):
        _, sound = on_one_plane(probe(*rectified, dense=not fine, fine=fine), rig.size_wh)
        if len(sound):
            return sound
    return _rectified(match_features(*given), rig)


def on_one_plane(matches: Matches, size_wh: tuple[int, int]) -> tuple[RowOffset, Matches]:
    """The row offset's plane and the matches near it; no matches if chance could have put them there."""
    rows = matches.fit_rows(size_wh)
    gap_px = np.abs(matches.row_offset_px - rows.at(matches.left_px))
    near = gap_px < _ON_PLANE_PX
    convincing = near.sum() >= max(_FEWEST_MATCHES, 0.6 * len(matches))
    return rows, matches.where((gap_px < 3 * _ON_PLANE_PX) & convincing)


def misalignment_px(matches: Matches) -> float:
    """The row offset that three quarters of the matches, by weight, stay within."""
    return _upper_quartile(np.abs(matches.row_offset_px), matches.weights)


def find_fault(matches: Matches, rig: StereoRig, limit_px: float = MAX_MISALIGNMENT_PX) -> str | None:
    """What matches in rectified pixels show to be wrong with a pair, if anything."""
    off_px = misalignment_px(matches)
    other = _other_reading(rig)
    if other is None and off_px <= limit_px:
        return _beyond_infinity(matches, rig)
    given = replace(
        matches,
        left_px=rig.unrectify_points(matches.left_px, "left"),
        right_px=rig.unrectify_points(matches.right_px, "right"),
    )
    if other is not None:
        reread = _rectified(given, other)
        if _fits_better(reread, matches, rig.size_wh):
            return _misread(rig, off_px, misalignment_px(reread))
    if rig.is_raw and (off_px > limit_px or _beyond_infinity(matches, rig)):
        turned = replace(given, left_px=given.right_px, right_px=given.left_px)
        if misalignment_px(_rectified(turned, rig)) < min(off_px, MAX_MISALIGNMENT_PX):
            return "Left and right are swapped: give the left image first."
    if off_px <= limit_px:
        return _beyond_infinity(matches, rig)
    cause = (
        "The calibration is probably another camera's: check its serial number."
        if rig.is_raw
        else "The pair is not rectified: give --calib the camera's own calibration, with its lens "
        "distortion (a ZED's SN*.conf), and leave out --rectified."
    )
    drifted = " If the calibration is the right one, the rig has drifted: run `bt calibrate`."
    return (
        f"The views' rows are misaligned by {off_px:.1f} px, and the limit is {limit_px:g} px. {cause}"
        f"{drifted if off_px <= MAX_DRIFT_PX else ''}"
    )


def _other_reading(rig: StereoRig) -> StereoRig | None:
    """The rig that takes the images for rectified if this one takes them for raw, and the reverse."""
    if rig.is_raw:
        return rig.as_rectified()
    return replace(rig, lenses=rig.skipped_lenses) if rig.skipped_lenses else None


def _fits_better(other: Matches, mine: Matches, size_wh: tuple[int, int]) -> bool:
    """Whether the other reading explains the rows clearly better.

    Drift only shifts and tilts the rows, whereas a lens undone once too often, or not at all, also
    bends them. So a bend decides first, and the plain size of the offsets where there is none.
    """
    other_px, mine_px = misalignment_px(other), misalignment_px(mine)
    if other_px > MAX_MISALIGNMENT_PX:
        return False
    other_bend_px, my_bend_px = _bend_px(other, size_wh), _bend_px(mine, size_wh)
    if max(other_bend_px, my_bend_px) > 1.4 * min(other_bend_px, my_bend_px) + 0.03:
        return other_bend_px < my_bend_px or mine_px > MAX_MISALIGNMENT_PX
    return mine_px > 1.5 * other_px + 0.1


def _bend_px(matches: Matches, size_wh: tuple[int, int]) -> float:
    gap_px = matches.row_offset_px - matches.fit_rows(size_wh).at(matches.left_px)
    return _upper_quartile(np.abs(gap_px), matches.weights)


def _misread(rig: StereoRig, off_px: float, other_px: float) -> str:
    if rig.is_raw:
        return (
            f"These images are already rectified: their rows line up to {other_px:.1f} px as they are, and "
            f"to {off_px:.1f} px when rectified twice, which falsifies every distance. Add --rectified "
            "(in Python, use rig.as_rectified())."
        )
    return (
        f"These images are raw, not rectified: their rows line up to {off_px:.1f} px as they are, and to "
        f"{other_px:.1f} px once rectified. Leave out --rectified."
    )


def _beyond_infinity(matches: Matches, rig: StereoRig) -> str | None:
    least_px = -rig.doffs_px
    if rig.least_disparity_px is not None:
        least_px = max(least_px, min(rig.least_disparity_px, 0))
    margin_px = matches.disparity_px - least_px
    beyond, before = (margin_px < -_INFINITY_SLACK_PX).sum(), (margin_px > _INFINITY_SLACK_PX).sum()
    if beyond < _FEWEST_MATCHES / 2 or beyond <= before:
        return None
    if beyond > 4 * before:
        return "Left and right are swapped: the scene shifts the wrong way. Give the left image first."
    return (
        "Most of the scene would lie beyond infinity, so the calibration does not fit these images: "
        "check that it is this camera's, and its doffs or principal points."
    )


def _coincide(matches: Matches) -> bool:
    return bool((np.abs(matches.right_px - matches.left_px) < 0.5).mean() > 0.9)


def refuse_blank_or_same(left: Array, right: Array) -> None:
    small = [shrunken_grey(view, 4).astype(np.int16) for view in (left, right)]
    blank = [
        name for name, grey in zip(("left", "right"), small, strict=True) if np.ptp(grey) < _BLANK_LEVELS
    ]
    if blank:
        which = "Both views are" if len(blank) == 2 else f"The {blank[0]} view is"
        raise PairError(f"{which} blank: check the lens cover, the light and the exposure.")
    if np.abs(small[0] - small[1]).max() < _BLANK_LEVELS:
        raise PairError("Left and right are the same image: give both views of the shot.")


def _rectified(given: Matches, rig: StereoRig) -> Matches:
    left_px, right_px = rig.rectify_points(given.left_px, "left"), rig.rectify_points(given.right_px, "right")
    return replace(given, left_px=left_px, right_px=right_px)


def _upper_quartile(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(total, 0.75 * total[-1])]])
