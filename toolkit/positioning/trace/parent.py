"""Looks past the end of a branch for a trunk that nobody outlined."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.pair import StereoPair
from toolkit.positioning.trace.curve import Curve
from toolkit.positioning.trace.edges import snap_to_edges
from toolkit.positioning.trace.limb import trace_limb
from toolkit.positioning.trace.paths import cheapest_path
from toolkit.positioning.trace.search import STEP_COST, cost_table
from toolkit.positioning.trace.tube import Tube

BEFORE_M, THICKEST_M = 0.05, 0.35  # how far the probes start before the end, and run past it
_ALONG_M = np.linspace(-BEFORE_M, THICKEST_M, 112)
_END = int(_ALONG_M.searchsorted(0))
_SPAN = np.linspace(-1.5, 1.5, 32)  # the parent's stations, in units of the outer probes' offset
WINDOW = 2
MATCH_COST = 0.55  # a station that pays less matches
MAX_RAGGED_M = 0.018  # how far the band's edges may stray from two parallel lines


def _band_m(costs: Array) -> Array | None:
    """Where the stretch of stations that match starts and stops, if it starts at the branch's end."""
    paid = costs[np.arange(len(costs)), cheapest_path(costs, STEP_COST, np.inf)[0]]
    gained = np.concatenate([[0], np.cumsum(MATCH_COST - paid)])
    first = int(gained[: 2 * _END].argmin())
    last = first + int(gained[first:].argmax())
    return _ALONG_M[[first, last]] if first > 0 and first + 3 < last < len(paid) else None


def find_parent(pair: StereoPair, tube: Tube) -> Tube | None:
    """A short tube across the start of `tube`, where both views show a straight band at its depth.

    Four probes run beside the branch and on past its start. Each finds where it enters and leaves the band.
    """
    rig, start_px, depth_m = pair.rig, tube.curve.xy_px[0], float(tube.bark_m[0])
    px_per_m = rig.fx_px / depth_m
    aside = tube.curve.normal[2] * px_per_m
    onward = aside[::-1] * (-1, 1)
    near_px, far_px = (rig.disparity_px(max(z, 0.1)) for z in (depth_m - THICKEST_M / 2, depth_m + 0.05))
    low, high = int(far_px) - 1, int(near_px) + 2
    dy_px = float(pair.rows.at(start_px))

    inner_m = (tube.curve.half_px[0] + 7) / px_per_m
    offsets_m = np.array([inner_m, -inner_m, inner_m + 0.025, -inner_m - 0.025])
    line = Curve(
        start_px + _ALONG_M[:, None] * onward, np.full(len(_ALONG_M), 5.0), np.ones(len(_ALONG_M), bool)
    )
    bands = []
    for offset_m in offsets_m:
        probe = Curve(line.xy_px + offset_m * aside, line.half_px, line.seen)
        band = _band_m(cost_table(pair, probe, dy_px, (low, high), WINDOW))
        if band is None:
            return None
        bands.append(band)
    lean = offsets_m @ np.sum(bands, axis=1) / (2 * offsets_m @ offsets_m)
    edges_m = bands - lean * offsets_m[:, None]
    near_m, far_m = mean_m = edges_m.sum(axis=0) / len(bands)
    if np.abs(edges_m - mean_m).max() > MAX_RAGGED_M:
        return None

    xy_px = start_px + (near_m + far_m) / 2 * onward + offsets_m[2] * _SPAN[:, None] * (aside + lean * onward)
    half_px = (far_m - near_m) / 2 / np.hypot(1, lean) * px_per_m
    rough = Curve(xy_px, np.full(len(_SPAN), half_px), np.ones(len(_SPAN), bool))
    parent = trace_limb(pair, snap_to_edges(pair.left, rough, zoom=2.5), (low, high))
    return parent if isinstance(parent, Tube) else None
