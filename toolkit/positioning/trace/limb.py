"""One limb, from its curve to a tube or to the reason that there is none.

The limits were set on hard simulated scenes, so that a wrong distance is far rarer than a refusal.
"""

from dataclasses import replace

import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.pair import StereoPair
from toolkit.positioning.branch import Status
from toolkit.positioning.trace.curve import Curve, middle
from toolkit.positioning.trace.refine import Fit, refine
from toolkit.positioning.trace.samples import red_view
from toolkit.positioning.trace.search import UNSEEN_COST, Match, search
from toolkit.positioning.trace.tube import Tube, build_tube

MAX_COST = UNSEEN_COST - 0.01
MIN_IN_VIEW = 0.6  # of the limb's length, inside the right view
MIN_AGREEMENT = 0.25
MAX_SIGMA_PX = 0.28
MIN_RIVAL, CLEAR_RIVAL = 1.1, 1.25  # the second best path's cost over the best one's
CLEAR_LEAD = 0.11  # or this much more
SHARP_SIGMA_PX = 0.12  # a fit as sharp as this needs no clear lead
POOR_COST, MIN_TEXTURE_AGREEMENT = 0.5, 0.15  # a poor match must be borne out by the bark's texture
COLOUR_BLUR_PX = 0.7  # cameras store colour at half the resolution of grey
MIN_DISPARITY_PX = 1.0  # from infinity


def colour_gain(pair: StereoPair) -> Array:
    """(3,) factors from the left view's colours to the right's."""
    stride = max(len(pair.left) // 24, 1)
    left, right = (
        np.einsum("ijk->k", v[::stride, ::stride], dtype=float) + 1 for v in (pair.left, pair.right)
    )
    return np.clip(right / left, 0.5, 2.0)


def whole_pixels(range_px: tuple[float, float]) -> tuple[int, int]:
    """A search range, with room for a path to pass either end."""
    return int(range_px[0]) - 3, int(range_px[1]) + 4


def trace_limb(pair: StereoPair, curve: Curve, gain: Array, range_px: tuple[float, float]) -> Tube | Status:
    """The limb's tube, if both views bear it out within `range_px`."""
    dy_px = float(pair.rows.at(curve.xy_px[len(curve) // 2]))
    low, high = whole_pixels(range_px)
    match = search(pair.left, pair.right, curve, dy_px, gain, (low, high))
    if match.cost > POOR_COST or match.rival_cost < CLEAR_RIVAL * match.cost:
        nearer = search(pair.left, pair.right, curve, dy_px, gain, (high, 2 * high - low))
        if CLEAR_RIVAL * nearer.cost < match.cost:
            return Status.OUT_OF_RANGE
    x_px = (curve.xy_px[:, 0] - match.disparity_px)[curve.seen]
    if ((x_px > 2) & (x_px < pair.rig.size_wh[0] - 3)).mean() < MIN_IN_VIEW:
        return Status.HIDDEN
    if match.cost > MAX_COST:
        return Status.NO_MATCH
    fit = refine(pair, curve, match.disparity_px, dy_px, float(gain.mean()))
    if fit is None:
        return Status.TOO_SMALL
    if _fault(match, fit):  # wood as bright as its background may still differ in colour
        blurred = replace(curve, half_px=curve.half_px + COLOUR_BLUR_PX)
        second = refine(pair, blurred, match.disparity_px, dy_px, 1.0, red_view)
        if second and second.sigma_px < fit.sigma_px:
            fit = replace(second, texture_agreement=max(fit.texture_agreement, second.texture_agreement))
    if fault := _fault(match, fit):
        return fault
    if fit.bark_px.min() + pair.rig.doffs_px < MIN_DISPARITY_PX or middle(fit.bark_px) > range_px[1] + 1:
        return Status.OUT_OF_RANGE
    return build_tube(pair.rig, curve, fit.bark_px, fit.scatter_px)


def _fault(match: Match, fit: Fit) -> Status | None:
    poor = match.cost > POOR_COST
    if fit.agreement < MIN_AGREEMENT or not fit.sigma_px < MAX_SIGMA_PX:
        return Status.NO_MATCH if poor else Status.NO_TEXTURE
    clear = match.rival_cost > min(CLEAR_RIVAL * match.cost, match.cost + CLEAR_LEAD)
    if match.rival_cost < MIN_RIVAL * match.cost + 0.005 or not (clear or fit.sigma_px < SHARP_SIGMA_PX):
        return Status.AMBIGUOUS
    if poor and fit.texture_agreement < MIN_TEXTURE_AGREEMENT:
        return Status.NO_MATCH
    return None
