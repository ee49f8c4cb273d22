"""Disparity below the pixel: robust Gauss-Newton on a spline along the limb.

The right view at (x - d, y + dy) should equal the left one, up to a gain and a slowly changing offset.
d is the axis's disparity plus the bulge of a cylinder's near side, and dy is linear along the limb.
The unknowns are the knots of d, the knots of the offset, then gain, dy, dy's slope and the bulge's size.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from toolkit.base.arrays import Array, middle
from toolkit.base.jit import kernel
from toolkit.camera.pair import StereoPair
from toolkit.positioning.trace import samples as pixels
from toolkit.positioning.trace.curve import Curve, smooth_robustly
from toolkit.positioning.trace.samples import BULGE, GREY, SLOPE_X, SLOPE_Y, STATION, WEIGHT, ZONE
from toolkit.positioning.trace.search import lane_reach_px

MIN_SAMPLES, SAMPLES = 1500, 5000  # pixels read on one limb
FULL_EFFORT_PX = 46.0  # the disparity from which down the most are read
SPAN_PX = 40.0  # between knots
# However steep its slope, one pixel places the limb no better than this: least well on the silhouette.
ZONE_SLACK_PX = np.array([0.15, 0.45, 0.9])
CAUCHY = 1.2  # a difference of this many standard deviations halves a pixel's weight

# What is expected before the pixels are seen, as standard deviations.
SLANT = 4.0  # depth for each unit of length across the view
BEND_PER_M = 3.0
CROOKED = 4.0  # bending in depth, for each unit of bending in the image
OFFSET_STEP = 1.5  # grey levels from knot to knot
GAIN_SIGMA, ROW_SIGMA_PX, BULGE_SIGMA = 0.15, 0.08, 0.4
COMMON_SIGMA_PX = 0.045  # an error that the whole limb shares, from interpolation and sheen
STRAY_SHARE = 0.25
PIXELS_ALIKE = 2.0  # so many neighbouring pixels carry one pixel's evidence

# Which of disparity, offset, gain, dy and bulge each of a station's twelve unknowns moves.
_FIELDS = np.array([0, 0, 0, 0, 1, 1, 1, 1, 2, 3, 3, 4], np.uint8)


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


@kernel
def _design(spans: int, bulge_px: Array) -> tuple[Array, Array]:
    """(n, 12): the unknowns that bear on each station, and their factors. The splines are cubic B-splines."""
    count, knots = len(bulge_px), spans + 3
    columns, factors = np.empty((count, 12), np.int64), np.ones((count, 12))
    for i in range(count):
        along = (spans - 1e-9) * i / (count - 1)
        t = along % 1
        u = 1 - t
        spline = (u**3, 4 + t * t * (3 * t - 6), 4 + u * u * (3 * u - 6), t**3)
        for k in range(4):
            columns[i, k], columns[i, k + 4], columns[i, k + 8] = (
                int(along) + k,
                int(along) + k + knots,
                2 * knots + k,
            )
            factors[i, k] = factors[i, k + 4] = spline[k] / 6
        factors[i, 10], factors[i, 11] = 2 * i / (count - 1) - 1, bulge_px[i]
    return columns, factors


@kernel
def _state(unknowns: Array, columns: Array, factors: Array) -> Array:
    """(n, 5) disparity, offset, gain, dy and bulge at each station."""
    state = np.zeros((len(columns), 5))
    for i in range(len(columns)):
        for k in range(12):
            state[i, _FIELDS[k]] += factors[i, k] * unknowns[columns[i, k]]
    return state


@kernel
def _weigh(samples: Array, residuals: Array, count: int, slack_px: float) -> Array:
    """Each sample's weight: low in a noisy zone, on a stretch that fits badly, or far off itself.

    `slack_px` forgives what a disparity that is still so far off would explain.
    """
    noise = np.full(3, 12.0)
    for _ in range(3):  # a mean in which large differences count less and less
        total, number = np.full(3, 3.0), np.ones(3)
        for s in range(0, len(samples), 1 + len(samples) // 600):
            if residuals[s] == residuals[s]:
                zone = int(samples[s, ZONE])
                weight = samples[s, WEIGHT] / (1 + (residuals[s] / (2.5 * noise[zone])) ** 2)
                total[zone] += weight * abs(residuals[s])
                number[zone] += weight
        for zone in range(3):
            noise[zone] = max(1.5 * total[zone] / number[zone], 0.7)
    misfit, number = np.zeros(count + 4), np.zeros(count + 4)
    for s in range(len(samples)):
        if residuals[s] == residuals[s]:
            i = int(samples[s, STATION]) + 2
            misfit[i] += samples[s, WEIGHT] * min(abs(residuals[s]) / noise[int(samples[s, ZONE])], 6.0)
            number[i] += samples[s, WEIGHT]
    level = np.empty(count)
    for i in range(count):
        level[i] = max((misfit[i : i + 5].sum() + 0.8) / (number[i : i + 5].sum() + 1), 1.0) ** 2
    weights = np.zeros(len(samples), np.float32)
    for s in range(len(samples)):
        sample = samples[s]
        if residuals[s] == residuals[s]:
            variance = (noise[int(sample[ZONE])] * level[int(sample[STATION])]) ** 2
            variance += (slack_px**2 + ZONE_SLACK_PX[int(sample[ZONE])] ** 2) * (
                sample[SLOPE_X] ** 2 + sample[SLOPE_Y] ** 2
            )
            weights[s] = sample[WEIGHT] / (variance + (residuals[s] / CAUCHY) ** 2)
    return weights


@kernel
def _equations(
    samples: Array, residuals: Array, weights: Array, columns: Array, factors: Array
) -> tuple[Array, Array]:
    """The normal matrix of the unknowns, and each station's part of the right-hand side."""
    count, size = len(columns), columns[0, 11] + 1
    moments = np.zeros((count, 5, 6))
    for s in range(len(samples)):
        sample = samples[s]
        if weights[s] > 0:
            slope, own = sample[SLOPE_X], moments[np.uint32(sample[STATION])]
            terms = (
                slope,
                np.float32(1),
                sample[GREY],
                -sample[SLOPE_Y],
                slope * sample[BULGE],
                residuals[s],
            )
            for a in range(5):
                for b in range(a, 6):
                    own[a, b] += weights[s] * terms[a] * terms[b]
    matrix, pulls = np.zeros((size, size)), np.zeros((count, size))
    block, row = np.zeros((12, 12)), np.empty((5, 12))  # stations of one span share their unknowns
    for i in range(count):
        for field in range(5):
            for b in range(12):
                row[field, b] = factors[i, b] * moments[i, field, _FIELDS[b]]
        for a in range(12):
            field, factor = _FIELDS[a], factors[i, a]
            pulls[i, columns[i, a]] = factor * moments[i, field, 5]
            for b in range(12):
                block[a, b] += factor * row[field, b]
        if i == count - 1 or columns[i + 1, 0] != columns[i, 0]:
            for a in range(12):
                for b in range(a, 12):
                    matrix[columns[i, a], columns[i, b]] += block[a, b]
            block[:] = 0
    for a in range(size):
        for b in range(a):
            matrix[a, b] = matrix[b, a]
    return matrix, pulls


@kernel
def _readout(unknowns: Array, columns: Array, factors: Array) -> Array:
    """(n, k): the bark's disparity at each station, for each column of `unknowns`."""
    bark = np.zeros((len(columns), unknowns.shape[1]))
    for i in range(len(columns)):
        for k in (0, 1, 2, 3, 11):
            row, added, factor = bark[i], unknowns[columns[i, k]], factors[i, k]
            for j in range(len(row)):
                row[j] += factor * added[j]
    return bark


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
    count, margin = len(curve), curve.half_px.max() + 8
    x0, y0 = np.maximum(curve.xy_px.min(axis=0) - margin - (max(start_px.max(), 0), 0), 0).astype(int)
    x1, y1 = (curve.xy_px.max(axis=0) + margin - (min(start_px.min(), 0), 0)).astype(int)
    if x1 <= x0 or y1 <= y0 or x0 >= pair.left.shape[1] or y0 >= len(pair.left):
        return None
    left, right = view(pair.left[y0:y1, x0:x1]), view(pair.right[y0:y1, x0:x1])
    typical_px = middle(start_px)
    # A pixel of disparity is worth more millimetres far away, so more pixels are read there.
    wanted = min(
        max(SAMPLES * (FULL_EFFORT_PX / max(typical_px + pair.rig.doffs_px, 1)) ** 2, MIN_SAMPLES), SAMPLES
    )
    area_px = 2 * curve.step_px * (curve.seen @ (curve.half_px + pixels.RIM_PX))
    spacing_px = max(float(area_px / min(wanted, 32 * count)) ** 0.5, 1.0)
    local_px = curve.xy_px - (x0, y0)
    samples = pixels.collect(
        left, local_px, curve.normal, curve.half_px, curve.seen, curve.step_px, spacing_px
    )
    if len(samples) < 20:
        return None
    samples[:, pixels.INNER_X :] += (x0, y0)
    pixels.discount_needles(samples, pair.left, pair.right, curve.normal, start_px, dy_px)

    bulge_px = max(typical_px + pair.rig.doffs_px, 0) / pair.rig.fx_px * curve.half_px
    spans = int(min(max(curve.length_px / SPAN_PX, 4), 12))
    columns, factors = _design(spans, bulge_px)
    prior = _prior(pair, curve, spans, typical_px + pair.rig.doffs_px)
    expected = np.zeros(len(prior))
    expected[: spans + 3] = typical_px
    expected[-4:] = gain - 1, dy_px, 0, 1.05  # most limbs slant a little, which deepens the bulge
    smoothing = max(2.0, min(16, curve.length_px / 12) / curve.step_px)
    start_px = smooth_robustly(start_px, curve.seen * 1.0, smoothing, 0.7)
    # The search saw this share of the bulge.
    lane_bulge = 1 - 0.3 * np.minimum(lane_reach_px(curve) / curve.half_px, 1) ** 2
    axis_px = start_px - expected[-1] * lane_bulge * bulge_px
    unknowns = expected.copy()
    unknowns[: spans + 3] = np.interp(
        np.arange(-1, spans + 2) * (count - 1) / spans,
        np.arange(count),
        axis_px,
    )

    state = _state(unknowns, columns, factors)
    for iteration in range(10):
        residuals = pixels.differences(right, samples, state)
        weights = _weigh(samples, residuals, count, max(0.5 * 0.45**iteration, 0.05))
        matrix, pulls = _equations(samples, residuals, weights, columns, factors)
        unknowns += np.linalg.solve(matrix + prior, pulls.sum(axis=0) - prior @ (unknowns - expected))
        before, state = state, _state(unknowns, columns, factors)
        if iteration >= 2 and np.abs(state[:, 0] - before[:, 0]).mean() < 0.006 * iteration:
            break

    # Only slopes that both views share are evidence; the rest is noise or clutter.
    shared, texture_agreement = pixels.agreement(right, samples, state, weights, curve.normal)
    weights *= np.square(shared)[samples[:, STATION].astype(np.int64)]
    matrix, pulls = _equations(samples, residuals, weights, columns, factors)
    matrix += prior
    # The scatter blends what the model predicts with how much stretches of the limb really disagree.
    stretches = np.add.reduceat(pulls, np.arange(0, count, max(3, count // 16)))
    spread = np.linalg.solve(matrix, np.hstack([stretches.T, 0.75 * np.linalg.cholesky(matrix)]))
    scatter_px, share = _readout(spread, columns, factors), curve.seen / curve.seen.sum()
    # A fit that has strayed from where the search's colours put it is the less sure for it.
    strayed_px = STRAY_SHARE * (share @ (state[:, 0] + lane_bulge * state[:, 4] - start_px))
    scatter_px = np.hstack([scatter_px, np.full((count, 1), np.hypot(COMMON_SIGMA_PX, strayed_px))])
    sigma_px = float(np.linalg.norm(share @ scatter_px))
    return Fit(state[:, 0] + state[:, 4], scatter_px, sigma_px, float(share @ shared), texture_agreement)
