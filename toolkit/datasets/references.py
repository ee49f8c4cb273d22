"""Ties a pair's references to its branch outlines, and turns every kind into a depth."""

from collections.abc import Sequence

import cv2
import numpy as np

from toolkit.annotations.outline import BRANCH, Outline
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig
from toolkit.datasets.records import CutReference, Reference
from toolkit.datasets.stored_pair import StoredPair

__all__ = ["CutReference", "Reference", "branch_outlines", "branch_references", "owners"]

_SLACK_PX = 3.0  # a redrawn outline may just miss the point
_MIN_KNOWN_SHARE = 0.5


def branch_outlines(pair: StoredPair) -> list[Outline]:
    """The left view's branch outlines, in order: what references and reports count."""
    return [outline for outline in pair.outlines("left") or [] if outline.label == BRANCH]


def branch_references(pair: StoredPair) -> list[Reference | None]:
    """For each left branch outline, its true depth from the left lens, or None where none is known.

    Of several instruments the one with the least tolerance counts. True disparity serves the rest.
    """
    outlines, stored, rig = branch_outlines(pair), pair.references, pair.rig
    tied: list[list[Reference]] = [[] for _ in outlines]
    for reference, owner in zip(stored, owners(stored, outlines, rig), strict=True):
        if owner is not None:
            tied[owner].append(reference)
    found: list[Reference | None] = []
    for candidates in tied:
        # Two figures from one instrument mean that the outline covers two branches.
        single = candidates and len({r.origin for r in candidates}) == len(candidates)
        found.append(as_depth(min(candidates, key=lambda r: r.tolerance_m), rig) if single else None)
    if rig is not None and None in found and (disparity_px := pair.disparity_px()) is not None:
        found = [
            r or reference_from_disparity(o, disparity_px, rig) for r, o in zip(found, outlines, strict=True)
        ]
    return found


def owners(
    references: Sequence[Reference], outlines: Sequence[Outline], rig: StereoRig | None
) -> list[int | None]:
    """For each reference, the index of its outline; None where no outline or several could be meant."""
    choices = []
    for reference in references:
        gaps_px = np.array([_gap_px(outline, reference.at_px) for outline in outlines])
        near = np.flatnonzero(gaps_px <= _SLACK_PX).tolist()
        if len(near) > 1 and reference.axis_m and rig is not None:
            axis_px = rig.unrectify_points(rig.project(reference.axis_m)) + 0.5
            near = [
                max(near, key=lambda i: sum(_gap_px(outlines[i], p) <= _SLACK_PX for p in axis_px.tolist()))
            ]
        choices.append([index for index in near if gaps_px[index] == 0] or near)
    taken = {(r.origin, near[0]) for r, near in zip(references, choices, strict=True) if len(near) == 1}
    for reference, near in zip(references, choices, strict=True):
        if len(near) > 1:
            near[:] = [index for index in near if (reference.origin, index) not in taken]
    return [near[0] if len(near) == 1 else None for near in choices]


def as_depth(reference: Reference, rig: StereoRig | None) -> Reference:
    """The same reference as a depth from the left lens."""
    zero_m = np.array(reference.zero_m)
    depth_m = reference.distance_m + zero_m[2]
    if reference.kind == "range":
        if rig is None:
            raise ToolkitError("A range needs the pair's calibration to become a depth: add it with --calib.")
        ray = rig.unproject(rig.rectify_points(np.subtract(reference.at_px, 0.5)), 1.0)[0]
        along, square = ray @ zero_m, ray @ ray
        reach = along**2 - square * (zero_m @ zero_m - reference.distance_m**2)
        depth_m = (along + np.sqrt(reach)) / square if reach >= 0 else 0.0
    if depth_m <= 0:
        raise ToolkitError(
            f"A {reference.kind} of {reference.distance_m} m from {reference.zero_m} m does not reach "
            "in front of the camera: check the units and where it was measured from."
        )
    return reference.model_copy(
        update={"distance_m": float(depth_m), "kind": "depth", "zero_m": (0.0, 0.0, 0.0)}
    )


def centre_line_px(outline: Outline, size_wh: tuple[int, int]) -> Array:
    """(n, 2) whole pixels, x and y, along the middle of an outline."""
    mask, origin_xy = outline.window_mask(size_wh)
    if not mask.any():
        return np.empty((0, 2), int)
    line = cv2.ximgproc.thinning(np.pad(mask, 1).view(np.uint8) * np.uint8(255))[1:-1, 1:-1]
    return np.argwhere(line if line.any() else mask)[:, ::-1] + origin_xy


def _gap_px(outline: Outline, point_px: Sequence[float]) -> float:
    rings = [ring.astype(np.float32) for ring in outline.rings if len(ring) >= 3]
    return max(0.0, min((-cv2.pointPolygonTest(r, tuple(point_px), True) for r in rings), default=np.inf))


def reference_from_disparity(outline: Outline, disparity_px: Array, rig: StereoRig) -> Reference | None:
    """The mean depth of the bark along an outline's centre line, where enough of it is known."""
    line_px = centre_line_px(outline.mapped(lambda ring: rig.rectify_points(ring - 0.5) + 0.5), rig.size_wh)
    at_px = outline.inner_point_px(rig.size_wh)
    along_px = disparity_px[line_px[:, 1], line_px[:, 0]]
    known = np.isfinite(rig.depth_m(along_px))
    if at_px is None or not known.any() or known.mean() < _MIN_KNOWN_SHARE:
        return None
    along_px = along_px[known]
    # Needles in front and background at a loose tip are not bark.
    gaps_px = np.abs(along_px - np.median(along_px))
    bark_px = along_px[gaps_px <= max(6 * float(np.median(gaps_px)), 1.0)]
    return Reference(at_px=at_px, distance_m=float(rig.depth_m(bark_px).mean()), origin="disparity")
