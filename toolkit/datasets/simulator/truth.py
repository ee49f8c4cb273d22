"""Exact labels of a rendered view: outlines, occlusion, and each branch's distance, axis and cut."""

from dataclasses import dataclass

import cv2
import numpy as np

from toolkit.annotations.outline import BRANCH, Outline
from toolkit.base import defaults
from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.datasets.records import SIMULATOR, CutReference, Reference
from toolkit.datasets.simulator.raster import Pinhole, tube_depths
from toolkit.datasets.simulator.render import Rendering
from toolkit.datasets.simulator.scene import NOT_WOOD, Limb, Scene

_STEP_M = 0.002
_AXIS_EVERY = 4  # of those steps, in a reference
# A junction is in view if the branch shows within this of its root, and mostly from there to past the cut.
_JUNCTION_GAP_M = 0.006
_JUNCTION_SHARE = 0.75
# Needles hide wood only where they cover this share of a square of this angle: 15 px at 1080p.
_BURIED_SHARE, _BURIED_RAD = 0.8, 0.011


@dataclass(frozen=True, eq=False)
class Sighting:
    """A limb as one view shows it, sampled evenly along its axis from the root.

    visible: whether the ray towards each axis point meets this limb first, sparse needles aside.
    weights_px: the length of visible centre line that each sample stands for.
    """

    index: int
    outline: Outline
    axis_m: Array
    directions: Array
    radius_m: Array
    pixels: Array
    visible: Array
    weights_px: Array


def visible_owners(rendering: Rendering, focal_px: float) -> Array:
    """(H, W) the limb that a careful labeller would mark: under sparse needles, but not a solid tuft."""
    side_px = int(_BURIED_RAD * focal_px) | 1
    cover = cv2.blur(rendering.needles.view(np.uint8) * np.uint8(255), (side_px, side_px))
    return np.where(cover > 255 * _BURIED_SHARE, np.int32(NOT_WOOD), rendering.owners)


@kernel
def _bounds(owners: Array, count: int) -> Array:
    """For each limb, the left, top, right and bottom of its pixels, both ends included."""
    bounds = np.full((count, 4), -1)
    bounds[:, :2] = owners.size
    for y in range(owners.shape[0]):
        for x in range(owners.shape[1]):
            owner = owners[y, x]
            if owner >= 0:
                bounds[owner, 0], bounds[owner, 1] = min(bounds[owner, 0], x), min(bounds[owner, 1], y)
                bounds[owner, 2], bounds[owner, 3] = max(bounds[owner, 2], x), y
    return bounds


@kernel
def _depth_inside(points: Array, axis: Array, radii: Array) -> Array:
    """How far each point lies under a tube's surface; negative outside."""
    inside = np.full(len(points), -np.inf)
    for piece in range(len(axis) - 1):
        step = axis[piece + 1] - axis[piece]
        length, taper = np.sqrt((step * step).sum()), radii[piece + 1] - radii[piece]
        slope = taper / np.sqrt(max(length**2 - taper**2, 1e-12))
        for i in range(len(points)):
            along = square = 0.0
            for k in range(3):
                along += (points[i, k] - axis[piece, k]) * step[k] / length
                square += (points[i, k] - axis[piece, k]) ** 2
            aside = np.sqrt(max(square - along**2, 0.0))
            foot = min(max(along + aside * slope, 0.0), length)
            inside[i] = max(inside[i], radii[piece] + taper * foot / length - np.hypot(along - foot, aside))
    return inside


def root_arc_m(limb: Limb) -> float:
    """How far along its axis a limb leaves its parent's surface; 0 without a parent."""
    if limb.parent is None:
        return 0.0
    arcs_m = np.linspace(0, min(limb.length_m, 5 * limb.parent.radius_m.max()), 80)
    inside_m = _depth_inside(limb.at(arcs_m)[0], limb.parent.axis_m, limb.parent.radius_m)
    out = int(np.argmax(inside_m < 0))
    if out == 0:
        return float(arcs_m[-1])
    return float(np.interp(0, inside_m[[out, out - 1]], arcs_m[[out, out - 1]]))


def sight_limbs(
    scene: Scene, owners: Array, camera: Pinhole, reach_m: float, least_px: float
) -> list[Sighting]:
    """The limbs that get a label: mostly within reach, with `least_px` of centre line in view."""
    found = []
    for index, (left, top, right, bottom) in enumerate(_bounds(owners, len(scene.limbs)).tolist()):
        limb = scene.limbs[index]
        if right < 0 or limb.axis_m[:, 2].min() > reach_m:
            continue
        axis_m, directions, radius_m = limb.at(np.arange(root_arc_m(limb), limb.length_m + 1e-9, _STEP_M))
        plane = (axis_m[:, :2] - (camera.x_m, 0)) / np.maximum(axis_m[:, 2:], 1e-3)
        pixels = plane * (camera.fx_px, camera.fy_px) + (camera.cx_px, camera.cy_px)
        cells = np.rint(pixels).astype(int)
        visible: Array = np.asarray(((cells >= 0) & (cells < (camera.width, camera.height))).all(axis=1))
        visible[visible] = owners[cells[visible, 1], cells[visible, 0]] == index
        mask = owners[top : bottom + 1, left : right + 1] == index
        if limb.label == BRANCH:
            weights_px = (
                np.hypot(*np.gradient(pixels, axis=0).T) * visible if len(pixels) > 1 else np.zeros(1)
            )
            if weights_px.sum() < least_px or np.median(axis_m[visible, 2]) > reach_m:
                continue
        else:  # a trunk at the border shows without its axis
            weights_px = np.zeros(len(pixels))
            beside = np.hypot(*(pixels - ((left + right) / 2, (top + bottom) / 2)).T).argmin()
            if mask.sum() < least_px**2 / 2 or axis_m[beside, 2] > reach_m:
                continue
        outline = Outline.from_mask(mask, (left, top), label=limb.label)
        found.append(Sighting(index, outline, axis_m, directions, radius_m, pixels, visible, weights_px))
    return found


def _cut(scene: Scene, seen: Sighting, owners: Array, focal_px: float) -> CutReference | None:
    """The cut at the usual stand-off, if both the branch's base and its parent there can be seen."""
    parent, at = scene.limbs[seen.index].parent, round(defaults.STAND_OFF_MM / 1000 / _STEP_M)
    if parent is None or len(seen.visible) < 2 * at:
        return None
    shows = seen.visible[: 2 * at]
    if not (
        shows[at] and shows[: round(_JUNCTION_GAP_M / _STEP_M) + 1].any() and shows.mean() >= _JUNCTION_SHARE
    ):
        return None
    half = int(2 * seen.radius_m[0] * focal_px / seen.axis_m[0, 2]) + 3
    x, y = np.rint(seen.pixels[0]).astype(int)
    around = owners[max(y - half, 0) : max(y + half + 1, 0), max(x - half, 0) : max(x + half + 1, 0)]
    if np.count_nonzero(around == scene.limbs.index(parent)) < 0.1 * (2 * half + 1) ** 2:
        return None
    return CutReference(
        point_m=seen.axis_m[at].round(6).tolist(),
        direction=seen.directions[at].round(6).tolist(),
        diameter_mm=round(2000 * seen.radius_m[at], 3),
    )


def reference(scene: Scene, seen: Sighting, owners: Array, camera: Pinhole) -> Reference:
    """The truth about a branch of the left view."""
    limb, shown = scene.limbs[seen.index], np.flatnonzero(seen.visible)
    bark_m = tube_depths(seen.axis_m[shown], limb.axis_m, limb.radius_m)
    span = np.append(np.arange(shown[0], shown[-1], _AXIS_EVERY), shown[-1])
    at_px = seen.outline.inner_point_px((camera.width, camera.height))
    assert at_px is not None
    return Reference(
        at_px=at_px,
        distance_m=round(float(np.average(bark_m, weights=seen.weights_px[shown])), 6),
        origin=SIMULATOR,
        diameter_mm=round(2000 * float(np.median(seen.radius_m[shown])), 3),
        axis_m=seen.axis_m[span].round(6).tolist(),
        radius_m=seen.radius_m[span].round(6).tolist(),
        root_m=None if limb.parent is None else seen.axis_m[0].round(6).tolist(),
        cut=_cut(scene, seen, owners, camera.fx_px),
    )


@kernel
def occlusion(left_nearness: Array, right_nearness: Array, left: Pinhole, right: Pinhole) -> Array:
    """(H, W) uint8: 255 where the right view does not show what the left pixel does."""
    hidden = np.full(left_nearness.shape, 255, np.uint8)
    px_per_nearness = left.fx_px * right.x_m
    for y in range(left.height):
        row = round(y + right.cy_px - left.cy_px)
        if 0 <= row < right.height:
            for x in range(left.width):
                column = round(x + right.cx_px - left.cx_px - left_nearness[y, x] * px_per_nearness)
                in_frame = 0 <= column < right.width
                if in_frame and (right_nearness[row, column] - left_nearness[y, x]) * px_per_nearness < 1:
                    hidden[y, x] = 0
    return hidden
