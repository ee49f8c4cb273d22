"""Disparity below the pixel: robust Gauss-Newton on a spline along the limb.

The right view at (x - d, y + dy) should equal the left one, up to a gain and a slowly changing offset.
d is the axis's disparity plus the bulge of a cylinder's near side; dy is a straight line along the limb.
"""

from dataclasses import dataclass

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.positioning.trace.curve import Curve, smooth_robustly

P = dict(samples=3000, rim=0.6, core=1.6, knot=36.0, bend=3.0, dys=0.1, its=5, green=0.06, cauchy=2.0, bulge=0.4,
         off=1.5, rimw=1.0, local=1.0, corr=2.0, sob=0.25)

# The columns of a sample.
STATION, X, Y, GREY, SLOPE_X, SLOPE_Y, BULGE, ZONE, WEIGHT, INNER_X, INNER_Y, GREEN = range(12)
ZONES = 3  # the bark, its margin, and the silhouette, which mixes in the background


@dataclass(frozen=True, eq=False)
class Fit:
    """Attributes:
    bark_px: (n,) disparity of the bark on the centre line.
    scatter_px: (n, k); the product with its transpose is the covariance of `bark_px`.
    residual: (n,) each station's mean grey difference between the views.
    """

    bark_px: Array
    scatter_px: Array
    residual: Array
    info: dict


@kernel
def _grey(image: Array, x: int, y: int) -> float:
    row, column = np.uint32(y), np.uint32(x)
    return 0.25 * (np.int32(image[row, column, 0]) + 2 * image[row, column, 1] + image[row, column, 2])


@kernel
def _greenness(image: Array, x: float, y: float) -> float:
    """How much greener than grey a pixel is. Neither shade nor blue skylight changes it much."""
    row, column = min(max(int(y + 0.5), 0), len(image) - 1), min(max(int(x + 0.5), 0), image.shape[1] - 1)
    red, green, blue = float(image[row, column, 0]), float(image[row, column, 1]), float(image[row, column, 2])
    return (2 * green - 1.4 * red - 0.6 * blue) / (red + green + blue + 30)


@kernel
def _cubic(t: float) -> tuple[float, float, float, float]:
    """Keys' interpolation weights for the four pixels around a fraction `t`."""
    u = 1 - t
    return -0.6 * t * u * u, 1 + t * t * (1.4 * t - 2.4), 1 + u * u * (1.4 * u - 2.4), -0.6 * u * t * t


@kernel
def _read(image: Array, x: float, y: float) -> float:
    """The grey between pixels; NaN outside the frame."""
    if not (1 <= x < image.shape[1] - 2 and 1 <= y < len(image) - 2):
        return np.nan
    column, row = int(x), int(y)
    a, b, c, d = _cubic(x - column)
    down, total = _cubic(y - row), 0.0
    for k in range(4):
        line = row + k - 1
        near = b * _grey(image, column, line) + c * _grey(image, column + 1, line)
        total += down[k] * (near + a * _grey(image, column - 1, line) + d * _grey(image, column + 2, line))
    return total


@kernel
def _collect(left: Array, xy: Array, normal: Array, half: Array, seen: Array, lanes: int, rim: float, core: float, sob: float) -> Array:
    """A row for each left pixel that is used, at most `lanes` a station."""
    samples = np.empty((len(xy) * (lanes + 1), 12))
    count = 0
    for i in range(len(xy)):
        reach, nx, ny = half[i] + rim, normal[i, 0], normal[i, 1]
        pitch = max(2 * reach / lanes, max(abs(nx), abs(ny)))
        phase = (i * 0.618) % 1
        for k in range(int(2 * reach / pitch + 1 - phase) if seen[i] else 0):
            across = (k + phase) * pitch - reach
            x, y = int(xy[i, 0] + across * nx + 0.5), int(xy[i, 1] + across * ny + 0.5)
            if not (1 <= x < left.shape[1] - 1 and 1 <= y < len(left) - 1):
                continue
            across = (x - xy[i, 0]) * nx + (y - xy[i, 1]) * ny
            inset = half[i] - abs(across)
            falling = _grey(left, x + 1, y + 1) - _grey(left, x - 1, y - 1)
            rising = _grey(left, x + 1, y - 1) - _grey(left, x - 1, y + 1)
            gx = (0.5 - sob) * (_grey(left, x + 1, y) - _grey(left, x - 1, y)) + sob / 2 * (falling + rising)
            gy = (0.5 - sob) * (_grey(left, x, y + 1) - _grey(left, x, y - 1)) + sob / 2 * (falling - rising)
            zone = 0 if inset > core else 1 if inset > 0.6 else 2
            if zone == 2:  # along the silhouette, the change of grey is the background's
                gx, gy = (gx * nx + gy * ny) * nx, (gx * nx + gy * ny) * ny
            inward = np.sign(across) * min(max(1.5 - inset, 0.0), abs(across))
            row = samples[count]
            row[STATION], row[X], row[Y], row[GREY] = i, x, y, _grey(left, x, y)
            row[SLOPE_X], row[SLOPE_Y], row[ZONE], row[WEIGHT] = gx, gy, zone, 1.0
            row[BULGE] = np.sqrt(max(1 - (across / half[i]) ** 2, 0.0)) if zone < 2 else 0.0
            row[INNER_X], row[INNER_Y] = x - inward * nx, y - inward * ny
            count += 1
    return samples[:count]


@kernel
def _tint(left: Array, right: Array, samples: Array, disparity: Array, dy: float) -> Array:
    """(m, 2): the greatest greenness beside each sample, in each view."""
    green = np.full((len(samples), 2), -1.0)
    for s in range(len(samples)):
        x, y, shift = samples[s, INNER_X], samples[s, INNER_Y], disparity[int(samples[s, STATION])]
        for dx in (-1.0, 1.0):
            green[s, 0] = max(green[s, 0], _greenness(left, x + dx, y))
            green[s, 1] = max(green[s, 1], _greenness(right, x + dx - shift, y + dy))
    return green


@kernel
def _differences(right: Array, samples: Array, state: Array, nudge_x: Array, nudge_y: Array) -> Array:
    """(m,) right less left, for (5, n) disparity, offset, gain, dy and bulge at each station."""
    residuals = np.empty(len(samples))
    for s in range(len(samples)):
        i = int(samples[s, STATION])
        x = samples[s, X] - state[0, i] - state[4, i] * samples[s, BULGE] + nudge_x[i]
        value = _read(right, x, samples[s, Y] + state[3, i] + nudge_y[i])
        residuals[s] = value - state[1, i] - (1 + state[2, i]) * samples[s, GREY]
    return residuals


@kernel
def _moments(samples: Array, residuals: Array, count: int, slack: float, cauchy: float, rimw: float, local: float) -> tuple[Array, Array, Array, Array]:
    """Each station's normal equations (n, 5, 6), its mean difference, and each sample's weight."""
    noise = np.full(ZONES, 12.0)
    for _ in range(3):  # a mean of the differences in which large ones count less and less
        total, number = np.full(ZONES, 3.0), np.ones(ZONES)
        for s in range(len(samples)):
            if residuals[s] == residuals[s]:
                zone = int(samples[s, ZONE])
                weight = samples[s, WEIGHT] / (1 + (residuals[s] / (2.5 * noise[zone])) ** 2)
                total[zone] += weight * abs(residuals[s])
                number[zone] += weight
        noise = np.maximum(1.5 * total / number, 0.7)
    misfit, number = np.zeros(count + 4), np.full(count + 4, 1e-6)
    for s in range(len(samples)):
        if residuals[s] == residuals[s]:
            i = int(samples[s, STATION])
            misfit[i + 2] += samples[s, WEIGHT] * min(abs(residuals[s]) / noise[int(samples[s, ZONE])], 6.0)
            number[i + 2] += samples[s, WEIGHT]
    level = np.empty(count)
    for i in range(count):
        level[i] = (misfit[i : i + 5].sum() + 0.8) / (number[i : i + 5].sum() + 1)
    moments, weights = np.zeros((count, 5, 6)), np.zeros(len(samples))
    for s in range(len(samples)):
        residual, row = residuals[s], samples[s]
        if residual != residual:
            continue
        i, zone = int(row[STATION]), int(row[ZONE])
        variance = (noise[zone] * max(level[i], 1.0) ** local) ** 2 + slack**2 * (row[SLOPE_X] ** 2 + row[SLOPE_Y] ** 2)
        weights[s] = row[WEIGHT] / (variance + (residual / cauchy) ** 2) * (rimw if zone == 2 else 1.0)
        terms = (row[SLOPE_X], 1.0, row[GREY], -row[SLOPE_Y], row[SLOPE_X] * row[BULGE], residual)
        for a in range(5):
            for b in range(6):
                moments[i, a, b] += weights[s] * terms[a] * terms[b]
    return moments, level, weights, noise


@kernel
def _assemble(moments: Array, columns: Array, factors: Array, size: int) -> tuple[Array, Array]:
    """The normal matrix of the unknowns, and each station's part (n, size) of the right-hand side."""
    fields = (0, 0, 0, 0, 1, 1, 1, 1, 2, 3, 3, 4)
    matrix, pulls = np.zeros((size, size)), np.zeros((len(moments), size))
    for i in range(len(moments)):
        for a in range(12):
            pulls[i, columns[i, a]] = factors[i, a] * moments[i, fields[a], 5]
            for b in range(12):
                matrix[columns[i, a], columns[i, b]] += factors[i, a] * factors[i, b] * moments[i, fields[a], fields[b]]
    return matrix, pulls


def refine(
    left: Array, right: Array, curve: Curve, start_px: Array, dy_px: tuple[float, float], bulge_px: Array, bend: float, gain: float
) -> Fit | None:
    """Fits the limb from `start_px`, its rough disparity. None where too few of its pixels can be used."""
    count = len(curve)
    lanes = int(max(P["samples"] / curve.seen.sum(), 6))
    samples = _collect(left, curve.xy_px, curve.normal, curve.half_px, curve.seen, lanes, P["rim"], P["core"], P["sob"])
    if len(samples) < 20:
        return None
    green = _tint(left, right, samples, start_px, dy_px[0])
    bark = np.partition(green[::3], len(green) // 9, axis=0)[len(green) // 9]
    excess = np.maximum(np.maximum(green[:, 0] - bark[0], green[:, 1] - bark[1]), 0) / P["green"]
    samples[:, WEIGHT] = 1 / (1 + np.square(np.square(excess)))

    spans = int(min(max(curve.length_px / P["knot"], 2), 16))
    knots, size = spans + 3, 2 * spans + 10
    along = np.linspace(0, spans - 1e-9, count)
    first = along.astype(np.int64)
    t = along - first
    columns, factors = np.empty((count, 12), np.int64), np.ones((count, 12))
    columns[:, :4] = first[:, None] + np.arange(4)
    columns[:, 4:8] = columns[:, :4] + knots
    columns[:, 8:] = 2 * knots + np.arange(4)
    factors[:, :4] = factors[:, 4:8] = np.vander(t, 4) @ _B_SPLINE
    factors[:, 10] = np.linspace(-1, 1, count)
    factors[:, 11] = bulge_px
    basis = np.zeros((5, count, size))
    basis[(0, 0, 0, 0, 1, 1, 1, 1, 2, 3, 3, 4), np.arange(count)[:, None], columns] = factors

    expected = np.zeros(size)
    expected[2 * knots :] = gain - 1, dy_px[0], 0, 1.05
    prior = np.zeros((size, size))
    steps = np.diff(np.eye(knots), axis=0)
    bends = np.diff(steps, axis=0)
    span_px = curve.length_px / spans
    prior[:knots, :knots] = bends.T @ bends / (P["bend"] * bend * span_px**2) ** 2 + steps.T @ steps / (0.2 * span_px) ** 2
    prior[knots : 2 * knots, knots : 2 * knots] = steps.T @ steps / P["off"] ** 2 + np.eye(knots) / 30**2
    prior[2 * knots :, 2 * knots :] = np.diag(np.array([0.15, np.hypot(dy_px[1], P["dys"]), P["dys"], P["bulge"]]) ** -2.0)
    prior *= P["corr"]  # neighbouring pixels are not independent

    unknowns = expected.copy()
    start = smooth_robustly(start_px, curve.seen * 1.0, max(4.0, 16 / curve.step_px), 0.7) - 0.7 * bulge_px
    unknowns[:knots] = np.interp(np.arange(knots) - 1.0, along, start)
    still = np.zeros(count)
    for slack in (0.5, 0.25, 0.12, 0.08, 0.05, 0.05, 0.05, 0.05)[: P["its"]]:
        state = basis @ unknowns
        residuals = _differences(right, samples, state, still, still)
        moments, level, weights, noise = _moments(samples, residuals, count, slack, P["cauchy"], P["rimw"], P["local"])
        matrix, pulls = _assemble(moments, columns, factors, size)
        matrix += prior + 1e-6 * np.eye(size)
        step = np.linalg.solve(matrix, pulls.sum(axis=0) - prior @ (unknowns - expected))
        unknowns += step

    # Whether the right view's grey changes as the left one's does, along the rows and along the limb.
    station = samples[:, STATION].astype(np.int64)
    info = {}
    for name, nx, ny in (("x", still + 1, still), ("t", curve.normal[:, 1].copy(), -curve.normal[:, 0])):
        theirs = np.nan_to_num(_differences(right, samples, state, nx, ny) - _differences(right, samples, state, -nx, -ny)) / 2
        mine = samples[:, SLOPE_X] * nx[station] + samples[:, SLOPE_Y] * ny[station]
        w = weights if name == "x" else samples[:, WEIGHT] * (samples[:, ZONE] < 2)
        info["rho" + name] = (w * mine) @ theirs / np.sqrt(((w * mine) @ mine) * ((w * theirs) @ theirs) + 1e-9)
        info["tex" + name] = np.sqrt((w * mine) @ mine / (w.sum() + 1e-9))
    readout = np.linalg.solve(matrix, (basis[0] + basis[4]).T).T
    blocks = np.add.reduceat(pulls, np.arange(0, count, max(3, count // 24)))
    scatter = readout @ np.hstack([blocks.T, np.linalg.cholesky(P["corr"] * matrix) * 0.7])
    info |= dict(noise=noise, dy=unknowns[-3], bulge=unknowns[-1], gain=unknowns[-4], last=np.abs(basis[0] @ step).mean(),
                 moved=np.abs(basis[0] @ unknowns - start).mean(), w=samples[:, WEIGHT].mean(), inside=np.isfinite(residuals).mean())
    return Fit((basis[0] + basis[4]) @ unknowns, scatter, level, info)


_B_SPLINE = np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-3, 0, 3, 0], [1, 4, 1, 0]]) / 6
