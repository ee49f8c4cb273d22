"""Robust Gauss-Newton on a spline of disparity along a limb.

The right view at (x - d, y + dy) should equal the left one, up to a gain and a slowly changing offset.
d is the axis's disparity plus the bulge of a cylinder's near side, and dy is linear along the limb.
The unknowns are the knots of d, the knots of the offset, then gain, dy, dy's slope and the bulge's size.
"""

from dataclasses import dataclass

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.positioning.trace import samples as pixels
from toolkit.positioning.trace.samples import BULGE, GREY, SLOPE_X, SLOPE_Y, STATION, WEIGHT, ZONE

# However steep its slope, one pixel places the limb no better than this: least well on the silhouette.
ZONE_SLACK_PX = np.array([0.15, 0.45, 0.9])
CAUCHY = 1.2  # a difference of this many standard deviations halves a pixel's weight
# Which of disparity, offset, gain, dy and bulge each of a station's twelve unknowns moves.
_FIELDS = np.array([0, 0, 0, 0, 1, 1, 1, 1, 2, 3, 3, 4], np.uint8)


@dataclass(frozen=True, eq=False)
class SplineModel:
    """One limb's least-squares problem."""

    samples: Array
    right: Array
    columns: Array
    factors: Array
    prior: Array

    def solve(self, unknowns: Array, expected: Array) -> tuple[Array, Array, Array]:
        """From a first guess: each station's state, and the samples' last residuals and weights."""
        state = _state(unknowns, self.columns, self.factors)
        for iteration in range(10):
            residuals = pixels.differences(self.right, self.samples, state)
            weights = _weigh(self.samples, residuals, len(state), max(0.5 * 0.45**iteration, 0.05))
            matrix, pulls = _equations(self.samples, residuals, weights, self.columns, self.factors)
            pull = pulls.sum(axis=0) - self.prior @ (unknowns - expected)
            unknowns = unknowns + np.linalg.solve(matrix + self.prior, pull)
            before, state = state, _state(unknowns, self.columns, self.factors)
            if iteration >= 2 and np.abs(state[:, 0] - before[:, 0]).mean() < 0.006 * iteration:
                break
        return state, residuals, weights

    def scatter_px(self, residuals: Array, weights: Array) -> Array:
        """(n, k): a blend of what the model predicts and how much stretches of the limb really disagree."""
        matrix, pulls = _equations(self.samples, residuals, weights, self.columns, self.factors)
        matrix += self.prior
        stretches = np.add.reduceat(pulls, np.arange(0, len(pulls), max(3, len(pulls) // 16)))
        spread = np.linalg.solve(matrix, np.hstack([stretches.T, 0.75 * np.linalg.cholesky(matrix)]))
        return _readout(spread, self.columns, self.factors)


@kernel
def design(spans: int, bulge_px: Array) -> tuple[Array, Array]:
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
