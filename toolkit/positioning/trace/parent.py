"""Looks past the end of a branch for a trunk that nobody outlined."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.pair import StereoPair
from toolkit.positioning.trace.curve import Curve, middle
from toolkit.positioning.trace.edges import snap_to_edges
from toolkit.positioning.trace.limb import trace_limb
from toolkit.positioning.trace.search import STEP_COST, cost_table
from toolkit.positioning.trace.paths import cheapest_path
from toolkit.positioning.trace.tube import Tube

BEFORE_M, THICKEST_M = 0.05, 0.35
STATIONS = 128
WINDOW = 2
MATCH_COST = 0.55  # a station that pays less matches


def _run(costs: Array, end: int, reach: int) -> tuple[int, int] | None:
    """The stretch of stations that match best, if it starts within `reach` of `end` and has two ends."""
    gained = np.concatenate([[0], np.cumsum(MATCH_COST - costs)])
    first = int(gained[: end + reach].argmin())
    last = first + int(gained[first:].argmax())
    return (first, last) if first > 0 and first + 3 < last < len(costs) else None


def find_parent(pair: StereoPair, tube: Tube, gain: Array) -> Tube | None:
    """A short tube across the start of `tube`, where both views show a band of wood at its depth."""
    rig, curve, depth_m = pair.rig, tube.curve, float(tube.bark_m[0])
    px_per_m = rig.fx_px / depth_m
    aside = curve.normal[2]
    onward = np.array([-aside[1], aside[0]])
    along_px = np.linspace(-BEFORE_M, THICKEST_M, STATIONS) * px_per_m
    end = int(np.searchsorted(along_px, 0))
    near_px, far_px = (rig.disparity_px(max(z, 0.1)) for z in (depth_m - THICKEST_M / 2, depth_m + 0.05))
    range_px = int(far_px) - 1, int(near_px) + 2
    dy_px = float(pair.rows.at(curve.xy_px[0]))
    clear_px = curve.half_px[0] + 7

    bands = []
    offsets_px = np.array([1, -1, 1, -1]) * (clear_px + np.array([0, 0, 0.025, 0.025]) * px_per_m)
    for offset_px in offsets_px:
        line = curve.xy_px[0] + offset_px * aside + along_px[:, None] * onward
        probe = Curve(line, np.full(STATIONS, 5.0), np.ones(STATIONS, bool))
        costs = cost_table(pair.left, pair.right, probe, dy_px, gain, range_px, WINDOW)
        c = costs[np.arange(STATIONS), cheapest_path(costs, STEP_COST)[0]]
        run = _run(c, end, end)
        if run is None:
            return None
        bands.append(along_px[list(run)])
    edges = np.array(bands)
    centre = np.polyfit(offsets_px, edges.mean(axis=1), 1)
    half_px = middle(edges[:, 1] - edges[:, 0]) / 2 / np.hypot(1, centre[0])
    across_px = np.linspace(-1, 1, 40) * 1.5 * offsets_px.max()
    xy = curve.xy_px[0] + across_px[:, None] * aside + np.polyval(centre, across_px)[:, None] * onward
    rough = Curve(xy, np.full(len(xy), half_px), np.ones(len(xy), bool))
    parent = trace_limb(
        pair, snap_to_edges(pair.left, rough, zoom=2.5), gain, (range_px[0] - 3, range_px[1] + 3)
    )
    return parent if isinstance(parent, Tube) else None
