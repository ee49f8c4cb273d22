"""Disparity below the pixel: what is read of a limb, what is expected of it, and how sure the fit is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from toolkit.base.arrays import Array, middle
from toolkit.camera.pair import StereoPair
from toolkit.positioning.trace import samples as pixels
from toolkit.positioning.trace.curve import Curve, smooth_robustly
from toolkit.positioning.trace.samples import STATION
from toolkit.positioning.trace.search import lane_reach_px
from toolkit.positioning.trace.spline import SplineModel, design

MIN_SAMPLES, SAMPLES = 1500, 5000  # pixels read on one limb
FULL_EFFORT_PX = 46.0  # the disparity from which down the most are read
SPAN_PX = 40.0  # between knots

# What is expected before the pixels are seen, as standard deviations.
SLANT = 4.0  # depth for each unit of length across the view
BEND_PER_M = 3.0
CROOKED = 4.0  # bending in depth, for each unit of bending in the image
OFFSET_STEP = 1.5  # grey levels from knot to knot
GAIN_SIGMA, ROW_SIGMA_PX, BULGE_SIGMA = 0.15, 0.08, 0.4
COMMON_SIGMA_PX = 0.045  # an error that the whole limb shares, from interpolation and sheen
STRAY_SHARE = 0.25
PIXELS_ALIKE = 2.0  # so many neighbouring pixels carry one pixel's evidence


@dataclass(frozen=True, eq=False)
class Fit:
    """Attributes:
    bark_px: (n,) disparity of the bark on the centre line.
    scatter_px: (n, k); the product with its transpose is the covariance of `bark_px`.
    sigma_px: the standard deviation of the mean of `bark_px` where the limb is seen.
    agreement: the correlation of the two views' slopes along the rows, averaged along the limb.
    texture_agreement: the same for slopes along the limb, which owe nothing to its silhouette.
    """

    bark_px: Array
    scatter_px: Array
    sigma_px: float
    agreement: float
    texture_agreement: float


@cache
def _roughness(knots: int) -> tuple[Array, Array]:
    """The quadratic forms of the knots' first and second differences."""
    steps = np.diff(np.eye(knots), axis=0)
    bends = np.diff(steps, axis=0)
    return steps.T @ steps, bends.T @ bends


def _prior(pair: StereoPair, curve: Curve, spans: int, disparity_px: float) -> Array:
    """The inverse covariance of the unknowns before the pixels are seen."""
    knots = spans + 3
    steps, bends = _roughness(knots)
    span_px, stride = curve.length_px / spans, max(len(curve) // spans, 1)
    # A limb that is crooked in the image is taken to be as crooked in depth.
    turns = np.diff(curve.normal[::stride], axis=0)
    crooked = CROOKED * np.sqrt(np.square(turns).sum() / len(turns)) * disparity_px * span_px
    bend_px = np.hypot(BEND_PER_M * pair.rig.baseline_m * span_px**2, crooked) / pair.rig.fx_px
    slope = max(SLANT * disparity_px / pair.rig.fx_px, 0.05)
    loose = [100.0] * knots + [30.0] * knots
    prior = np.diag(
        np.array(
            [
                *loose,
                GAIN_SIGMA,
                np.hypot(min(pair.rows.sigma_px, 1.0), ROW_SIGMA_PX),
                ROW_SIGMA_PX,
                BULGE_SIGMA,
            ]
        )
        ** -2.0
    )
    prior[:knots, :knots] += bends / bend_px**2 + steps / (slope * span_px) ** 2
    prior[knots : 2 * knots, knots : 2 * knots] += steps / OFFSET_STEP**2
    return prior * PIXELS_ALIKE


def refine(
    pair: StereoPair,
    curve: Curve,
    start_px: Array,
    dy_px: float,
    gain: float,
    view: Callable[[Array], Array] = pixels.grey_view,
) -> Fit | None:
    """Fits the limb from `start_px`, its rough disparity. None where too few of its pixels can be used.

    `view` takes an RGB image to the one channel that is compared.
    """
    typical_px = middle(start_px)
    parallax_px = typical_px + pair.rig.doffs_px
    read = _read(pair, curve, start_px, dy_px, parallax_px, view)
    if read is None:
        return None
    bulge_px = max(parallax_px, 0) / pair.rig.fx_px * curve.half_px
    count, spans = len(curve), int(min(max(curve.length_px / SPAN_PX, 4), 12))
    model = SplineModel(*read, *design(spans, bulge_px), _prior(pair, curve, spans, parallax_px))
    expected = np.zeros(len(model.prior))
    expected[: spans + 3] = typical_px
    expected[-4:] = gain - 1, dy_px, 0, 1.05  # most limbs slant a little, which deepens the bulge
    smoothing = max(2.0, min(16, curve.length_px / 12) / curve.step_px)
    start_px = smooth_robustly(start_px, curve.seen * 1.0, smoothing, 0.7)
    # The search saw this share of the bulge.
    lane_bulge = 1 - 0.3 * np.minimum(lane_reach_px(curve) / curve.half_px, 1) ** 2
    axis_px = start_px - expected[-1] * lane_bulge * bulge_px
    unknowns = expected.copy()
    unknowns[: spans + 3] = np.interp(
        np.arange(-1, spans + 2) * (count - 1) / spans, np.arange(count), axis_px
    )
    state, residuals, weights = model.solve(unknowns, expected)

    # Only slopes that both views share are evidence; the rest is noise or clutter.
    shared, texture_agreement = pixels.agreement(model.right, model.samples, state, weights, curve.normal)
    weights *= np.square(shared)[model.samples[:, STATION].astype(np.int64)]
    scatter_px, share = model.scatter_px(residuals, weights), curve.seen / curve.seen.sum()
    # A fit that has strayed from where the search's colours put it is the less sure for it.
    strayed_px = STRAY_SHARE * (share @ (state[:, 0] + lane_bulge * state[:, 4] - start_px))
    scatter_px = np.hstack([scatter_px, np.full((count, 1), np.hypot(COMMON_SIGMA_PX, strayed_px))])
    sigma_px = float(np.linalg.norm(share @ scatter_px))
    return Fit(state[:, 0] + state[:, 4], scatter_px, sigma_px, float(share @ shared), texture_agreement)


def _read(
    pair: StereoPair,
    curve: Curve,
    start_px: Array,
    dy_px: float,
    parallax_px: float,
    view: Callable[[Array], Array],
) -> tuple[Array, Array] | None:
    """The limb's samples, and the window of the right view that their places refer to."""
    margin = curve.half_px.max() + 8
    x0, y0 = np.maximum(curve.xy_px.min(axis=0) - margin - (max(start_px.max(), 0), 0), 0).astype(int)
    x1, y1 = (curve.xy_px.max(axis=0) + margin - (min(start_px.min(), 0), 0)).astype(int)
    if x1 <= x0 or y1 <= y0 or x0 >= pair.left.shape[1] or y0 >= len(pair.left):
        return None
    if isinstance(pair, pixels.GreyedPair) and view is pixels.grey_view:
        (left, right), (x0, y0) = pair.greys, (0, 0)
    else:
        left, right = view(pair.left[y0:y1, x0:x1]), view(pair.right[y0:y1, x0:x1])
    # A pixel of disparity is worth more millimetres far away, so more pixels are read there.
    wanted = min(max(SAMPLES * (FULL_EFFORT_PX / max(parallax_px, 1)) ** 2, MIN_SAMPLES), SAMPLES)
    area_px = 2 * curve.step_px * (curve.seen @ (curve.half_px + pixels.RIM_PX))
    spacing_px = max(float(area_px / min(wanted, 32 * len(curve))) ** 0.5, 1.0)
    local_px = curve.xy_px - (x0, y0)
    samples = pixels.collect(
        left, local_px, curve.normal, curve.half_px, curve.seen, curve.step_px, spacing_px
    )
    if len(samples) < 20:
        return None
    samples[:, pixels.INNER_X :] += (x0, y0)
    pixels.discount_needles(samples, pair.left, pair.right, curve.normal, start_px, dy_px)
    return samples, right
