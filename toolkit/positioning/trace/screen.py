"""Stereo's verdict on a segmentor's outlines. One image cannot tell what is far, flat, or two branches."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from toolkit.annotations.outline import BRANCH, Outline, ring_area_px
from toolkit.base.arrays import Array, middle
from toolkit.camera.pair import StereoPair
from toolkit.positioning.trace.centre_line import CentreLines, centre_lines
from toolkit.positioning.trace.curve import Curve, arc_lengths, normals, resample
from toolkit.positioning.trace.limb import CLEAR_RIVAL, whole_pixels
from toolkit.positioning.trace.paths import cheapest_path
from toolkit.positioning.trace.search import STEP_COST, cost_table, search

STRIDE, WINDOW = 2, 4  # a screening reads every second station
JUMP_COST = 2.0
LOOP_STEP_PX, FAR_SHARE = 12.0, 0.88
MIN_JUMP_PX = 3  # of disparity, between two stretches that are different branches
MIN_STRETCH_PX, STRETCH_COST = 60.0, 0.55
LEVEL_SINE = 0.12  # a stretch as close as this to the rows has no disparity of its own edges
BESIDE_PX, FLAT_PX, FLAT_COST = 6.0, 0.8, 0.42
SCATTER_PX = 0.4  # of single stations, where the surface's lines run along the rows


def screen_outlines(
    pair: StereoPair,
    outlines: Sequence[Outline],
    nearest_m: float,
    reach_m: float,
    lines: CentreLines = centre_lines,
) -> list[Outline]:
    """Outlines of the rectified left view, less those that are surely out of reach or no tube.

    One that runs from a branch on to another at a different depth is split. What cannot be matched stays,
    since it may be near.
    """
    range_px = whole_pixels(pair.rig.disparity_range_px(nearest_m))
    far_px = pair.rig.disparity_px(reach_m) - 1

    def best_path(curve: Curve, window: int) -> tuple[Array, Array, float]:
        """Each station's disparity and cost, and the row offset."""
        dy_px = float(pair.rows.at(curve.xy_px[0]))
        costs = cost_table(pair, curve, dy_px, range_px, window)
        path, _ = cheapest_path(costs, STEP_COST, JUMP_COST)
        return range_px[1] - path, costs[np.arange(len(path)), path], dy_px

    kept = []
    for outline in outlines:
        if outline.label != BRANCH:
            kept.append(outline)
            continue
        if loop := _inner_loop(outline):  # most wood in a forest is far, and this spares its centre line
            disparity_px, paid, _ = best_path(loop, WINDOW // 2)
            if (
                np.count_nonzero(disparity_px <= far_px) > FAR_SHARE * len(loop)
                and middle(paid) < STRETCH_COST
            ):
                continue
        pieces, whole = [], True
        for limb in lines(outline, pair.rig.size_wh):
            curve = limb.part(slice(None, None, STRIDE))
            disparity_px, paid, dy_px = best_path(curve, WINDOW)
            parts = _stretches(curve, disparity_px, paid)
            wood = [
                curve.part(part)
                for part in parts
                if middle(disparity_px[part]) > far_px
                and not _is_cover(curve, disparity_px, part, parts)
                and not _is_flat(pair, curve.part(part), disparity_px[part], dy_px)
            ]
            pieces += wood if parts else [curve]
            whole &= len(wood) == len(parts) <= 1
        kept += [outline] if whole else [replace(outline, rings=p.rings, holes=()) for p in pieces]
    return kept


def _inner_loop(outline: Outline) -> Curve | None:
    """Sparse stations that run along an outline of one ring, half the limb's width inside it."""
    if len(outline.rings) != 1 or len(outline.rings[0]) < 3:
        return None
    ring = np.vstack([outline.rings[0], outline.rings[0][:1]])
    perimeter_px = float(arc_lengths(ring)[-1])
    if perimeter_px < MIN_STRETCH_PX:
        return None
    inset_px = ring_area_px(ring) / perimeter_px
    xy_px = resample(ring, int(min(max(perimeter_px / LOOP_STEP_PX, 24), 96))) - 0.5
    xy_px += inset_px * normals(xy_px)
    return Curve(xy_px, np.full(len(xy_px), abs(inset_px)), np.ones(len(xy_px), bool))


def _stretches(curve: Curve, disparity_px: Array, paid: Array) -> list[slice]:
    """The runs of stations that match well at one depth. A run goes on past a patch that does not."""
    breaks = [0, *(np.flatnonzero(np.abs(np.diff(disparity_px)) > 1) + 1).tolist(), len(curve)]
    least_px = min(MIN_STRETCH_PX, 0.7 * curve.seen_px)
    parts: list[slice] = []
    for start, stop in pairwise(breaks):
        seen = np.count_nonzero(curve.seen[start:stop])
        if seen < 4 or seen * curve.step_px < least_px or paid[start:stop].sum() > STRETCH_COST * seen:
            continue
        for back, part in enumerate(parts[:-3:-1], 1):  # nearer wood that crosses it does not end a run
            gap_px = (start - part.stop) * curve.step_px
            if abs(disparity_px[start] - disparity_px[part.stop - 1]) < MIN_JUMP_PX + 0.01 * gap_px:
                start = part.start
                del parts[-back:]
                break
        parts.append(slice(start, stop))
    return parts


def _is_cover(curve: Curve, disparity_px: Array, part: slice, parts: Sequence[slice]) -> bool:
    """Whether a level stretch lies before a longer one: its depth is that of needles that cross it."""
    before = any(
        other.stop - other.start > part.stop - part.start
        and middle(disparity_px[part]) > middle(disparity_px[other])
        for other in parts
    )
    return before and middle(np.abs(curve.normal[part, 0])) < LEVEL_SINE


def _is_flat(pair: StereoPair, curve: Curve, disparity_px: Array, dy_px: float) -> bool:
    """Whether a surface runs on to both sides of the curve at its own depth, as beside a painted line."""
    range_px = int(disparity_px.min()) - 5, int(disparity_px.max()) + 5
    offset_px = (curve.half_px + BESIDE_PX)[:, None] * curve.normal
    level = False
    for xy_px in curve.xy_px + offset_px, curve.xy_px - offset_px:
        beside = Curve(xy_px, np.full(len(curve), 4.0), curve.seen)
        match = next(search(pair, beside, dy_px, range_px))
        if match.cost > FLAT_COST:
            return False
        if match.rival_cost > CLEAR_RIVAL * match.cost:  # a plain side matches anywhere, and has no say
            step_px = (match.disparity_px - disparity_px)[curve.seen]
            if abs(middle(step_px)) > FLAT_PX or middle(np.abs(step_px)) > FLAT_PX + SCATTER_PX:
                return False
            level = True
    return level
