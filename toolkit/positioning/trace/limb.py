"""One limb, from its curve to a tube or to the reason that there is none.

The limits were set on hard simulated scenes, so that a wrong distance is far rarer than a refusal.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolkit.base.arrays import Array, middle
from toolkit.camera.pair import StereoPair
from toolkit.positioning.branch import Status
from toolkit.positioning.trace.curve import Curve
from toolkit.positioning.trace.refine import Fit, refine
from toolkit.positioning.trace.samples import red_view
from toolkit.positioning.trace.search import UNSEEN_COST, Match, search
from toolkit.positioning.trace.tube import Tube, build_tube

MAX_COST = UNSEEN_COST - 0.01
MIN_IN_VIEW = 0.6  # of the limb's length, inside the right view
MIN_AGREEMENT = 0.25
MAX_SIGMA_PX = 0.28
MIN_RIVAL, CLEAR_RIVAL, FAR_RIVAL = 1.1, 1.25, 1.6  # the second best path's cost over the best one's
CLEAR_LEAD = 0.11  # or this much more
SHARP_SIGMA_PX = 0.12  # a fit as sharp as this needs no clear lead
SHARPER = 1.4  # of two fits' sigmas
POOR_COST, MIN_TEXTURE_AGREEMENT = 0.5, 0.15  # a poor match must be borne out by the bark's texture
COLOUR_BLUR_PX = 0.7  # cameras store colour at half the resolution of grey
MIN_DISPARITY_PX = 1.0  # from infinity


def whole_pixels(range_px: tuple[float, float]) -> tuple[int, int]:
    """A search range, with room for a path to pass either end."""
    return int(range_px[0]) - 3, int(range_px[1]) + 4


def trace_limb(
    pair: StereoPair, curve: Curve, range_px: tuple[float, float], known: Sequence[Tube] = ()
) -> Tube | Status:
    """The limb's tube, if both views bear it out within `range_px`.

    It cannot be matched to what the right view shows of a `known` tube.
    """
    dy_px = float(pair.rows.at(curve.xy_px[len(curve) // 2]))
    gain = float(pair.gain.mean())
    low, high = whole_pixels(range_px)
    matches = search(pair, curve, dy_px, (low, high))
    match = next(matches)
    if any(_is_image_of(tube, pair, curve, match) for tube in known):
        match = next(matches)
    if match.cost > POOR_COST or match.rival_cost < CLEAR_RIVAL * match.cost:
        nearer = next(search(pair, curve, dy_px, (high, 2 * high - low)))
        if CLEAR_RIVAL * nearer.cost < match.cost:
            return Status.OUT_OF_RANGE
    x_px = (curve.xy_px[:, 0] - match.disparity_px)[curve.seen]
    if ((x_px > 2) & (x_px < pair.rig.size_wh[0] - 3)).mean() < MIN_IN_VIEW:
        return Status.HIDDEN
    if match.cost > MAX_COST:
        return Status.NO_MATCH
    fit = refine(pair, curve, match.disparity_px, dy_px, gain)
    if fit is None:
        return Status.TOO_SMALL
    if _fault(match, fit):  # wood as bright as its background may still differ in colour
        blurred = replace(curve, half_px=curve.half_px + COLOUR_BLUR_PX)
        second = refine(pair, blurred, match.disparity_px, dy_px, 1.0, red_view)
        if second and second.sigma_px < fit.sigma_px:
            fit = replace(second, texture_agreement=max(fit.texture_agreement, second.texture_agreement))
    if fault := _fault(match, fit):
        return fault
    if match.rival_cost < min(FAR_RIVAL * match.cost, MAX_COST):
        # Among parallel shoots, gloss can favour the wrong one; the fit is free of brightness.
        chosen = _sharper(fit, refine(pair, curve, next(matches).disparity_px, dy_px, gain))
        if chosen is None:
            return Status.AMBIGUOUS
        fit = chosen
    if fit.bark_px.min() + pair.rig.doffs_px < MIN_DISPARITY_PX or middle(fit.bark_px) > range_px[1] + 1:
        return Status.OUT_OF_RANGE
    return build_tube(pair.rig, curve, fit.bark_px, fit.scatter_px)


def _is_image_of(tube: Tube, pair: StereoPair, curve: Curve, match: Match) -> bool:
    """Whether most of the match runs down the middle of `tube` in the right view alone."""

    def meets(mine_px: Array, theirs_px: Array) -> bool:
        gaps_px = np.linalg.norm(mine_px[::4, None] - theirs_px, axis=2).min(axis=1)
        return 2 * middle(gaps_px) < middle(tube.curve.half_px) + tube.curve.step_px

    mine_px = curve.xy_px - np.outer(match.disparity_px, (1, 0))
    theirs_px = tube.curve.xy_px - np.outer(pair.rig.disparity_px(tube.bark_m), (1, 0))
    return meets(mine_px, theirs_px) and not meets(curve.xy_px, tube.curve.xy_px)


def _sharper(fit: Fit, rival: Fit | None) -> Fit | None:
    """The one of two fits that is clearly the better, or None."""
    if rival is None or abs(middle(rival.bark_px - fit.bark_px)) < 1:
        return fit
    if rival.agreement < fit.agreement - 0.1 or rival.sigma_px > SHARPER * fit.sigma_px:
        return fit
    return rival if rival.agreement > fit.agreement + 0.05 and fit.sigma_px > rival.sigma_px else None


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
