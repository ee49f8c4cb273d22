"""One limb, from its curve to a tube or to the reason that there is none."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.pair import StereoPair
from toolkit.positioning.branch import Status
from toolkit.positioning.trace.curve import Curve, middle
from toolkit.positioning.trace.refine import refine
from toolkit.positioning.trace.search import search
from toolkit.positioning.trace.tube import Tube, build_tube

LOG = []


def colour_gain(pair: StereoPair) -> Array:
    """(3,) factors from the left view's colours to the right's."""
    stride = max(len(pair.left) // 32, 1)
    left, right = (view[::stride, ::stride].reshape(-1, 3).mean(axis=0) + 1 for view in (pair.left, pair.right))
    return np.clip(right / left, 0.5, 2.0)


def trace_limb(pair: StereoPair, curve: Curve, gain: Array, range_px: tuple[float, float]) -> Tube | Status:
    rig = pair.rig
    dy_px = float(np.mean(pair.rows.at(curve.xy_px[len(curve) // 2])))
    best, rival = search(pair.left, pair.right, curve, dy_px, gain, (int(range_px[0]) - 3, int(range_px[1]) + 4))
    bulge_px = max(middle(best.disparity_px) + rig.doffs_px, 0) * curve.half_px / rig.fx_px
    fit = refine(
        pair.left, pair.right, curve, best.disparity_px, (dy_px, pair.rows.sigma_px), bulge_px,
        rig.baseline_m / rig.fx_px, float(gain.mean()),
    )
    LOG.append((curve, best, rival, fit))
    del LOG[:-50]
    if fit is None:
        return Status.TOO_SMALL
    if fit.bark_px.min() + rig.doffs_px < 1 or middle(fit.bark_px) > range_px[1]:
        return Status.OUT_OF_RANGE
    if best.cost > 0.75 or fit.info["rhox"] < 0.2:
        return Status.NO_MATCH
    if rival.cost < 1.04 * best.cost:
        return Status.AMBIGUOUS
    return build_tube(rig, curve, fit.bark_px, fit.scatter_px)
