"""The picture of what was found: outline, axis, distance, diameter and cut."""

from collections.abc import Sequence

import cv2
import numpy as np

from toolkit.annotations.outline import Outline, outline_colour
from toolkit.base.arrays import Array
from toolkit.base.images import put_label
from toolkit.camera.rig import StereoRig
from toolkit.positioning.branch import Branch, Cut

CUT_COLOUR = (255, 40, 40)
_FONT_ASPECT = 0.68  # a letter's mean width over the label's height


def caption(branch: Branch) -> str:
    """Such as "1.493 m, 10.4 mm", or the reason for a refusal."""
    if branch.distance_m is None:
        return branch.status.replace("_", " ")
    diameter = "" if branch.diameter_mm is None else f", {branch.diameter_mm:.1f} mm"
    return f"{branch.distance_m:.3f} m{diameter}"


def branch_colour(branch: Branch, index: int) -> tuple[int, int, int]:
    """A tracked branch keeps its colour; others take that of their place in the list."""
    return outline_colour(index if branch.id is None else branch.id, Outline(()))


def draw_overlay(left: Array, branches: Sequence[Branch], rig: StereoRig, zoom: float = 1.0) -> Array:
    """A copy of the left view as given, with branches (in the camera's frame) by id, or numbered from 1.

    zoom: enlarges the lettering and lines, for a picture that will be shrunk.
    """
    picture = left.copy()
    size_wh = left.shape[1], left.shape[0]
    rig = rig.for_size(size_wh)
    text_px, line_px = max(12, int(zoom * size_wh[0] / 80)), max(1, int(zoom * size_wh[0] / 960))
    outlines = [Outline(branch.outline_px) for branch in branches]
    for index, branch in enumerate(branches):
        rings = [np.rint((ring - 0.5) * 16).astype(np.int32) for ring in branch.outline_px if len(ring)]
        cv2.polylines(picture, rings, True, branch_colour(branch, index), line_px, cv2.LINE_AA, 4)
        for axis_m in () if branch.axis_m is None else (branch.axis_m, *branch.forks_m):
            _draw_line(picture, axis_m, rig, (255, 255, 255), 1)
        if branch.cut:
            _draw_line(picture, _blade_m(branch.cut), rig, CUT_COLOUR, 2 * line_px)
    cuts_px = [rig.unrectify_points(rig.project(b.cut.point_m))[0] for b in branches if b.cut]
    taken = [(x - text_px, x + text_px, y - text_px) for x, y in cuts_px]
    for index, (branch, outline) in enumerate(zip(branches, outlines, strict=True)):
        if at_px := outline.inner_point_px(size_wh):
            number = index + 1 if branch.id is None else branch.id
            text, colour = f"{number}: {caption(branch)}", branch_colour(branch, index)
            corner = _free_corner(at_px, len(text) * text_px * _FONT_ASPECT, text_px, size_wh, taken)
            cv2.line(picture, np.rint(at_px).astype(int), np.rint(corner).astype(int), colour, 1, cv2.LINE_AA)
            put_label(picture, text, corner, text_px, colour)
    return picture


def _blade_m(cut: Cut) -> Array:
    """Two points on a line across the wood at the cut, as the camera sees it."""
    across = np.cross(cut.direction, cut.point_m)
    across *= (cut.diameter_mm / 2000 + 0.015) / max(float(np.linalg.norm(across)), 1e-9)
    return np.array([cut.point_m - across, cut.point_m + across])


def _draw_line(picture: Array, points_m: Array, rig: StereoRig, colour: Sequence[int], width_px: int) -> None:
    sixteenths = np.rint(rig.unrectify_points(rig.project(points_m)) * 16).astype(np.int32)
    cv2.polylines(picture, [sixteenths], False, colour, width_px, cv2.LINE_AA, 4)


def _free_corner(
    at_px: tuple[float, float],
    width_px: float,
    text_px: int,
    size_wh: tuple[int, int],
    taken: list[tuple[float, float, float]],
) -> tuple[float, float]:
    """A place near `at_px` for a label that covers none of those `taken`, to which it is added."""
    row_px = 1.8 * text_px
    x = max(0.0, min(at_px[0] + text_px, size_wh[0] - width_px))
    rows = [at_px[1] + step * row_px for step in (0.6, -1.6, 1.6, -2.6, 2.6, -3.6, 3.6, -4.6)]
    free = (
        y
        for y in rows
        if 0 <= y <= size_wh[1] - row_px
        and not any(abs(y - top) < row_px and left - width_px < x < right for left, right, top in taken)
    )
    y = next(free, rows[0])
    taken.append((x, x + width_px, y))
    return x, y
