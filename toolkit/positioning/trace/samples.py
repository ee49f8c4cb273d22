"""The left view's pixels on one limb, and what the right view shows in their place."""

from functools import cached_property

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.camera.pair import StereoPair

# The columns of a sample. BULGE runs from 1 on the centre line to 0 at the silhouette.
STATION, X, Y, GREY, SLOPE_X, SLOPE_Y, BULGE, ZONE, WEIGHT, INNER_X, INNER_Y = range(11)
# The zones: clear of the silhouette, beside it, and on it, where the background mixes in.
CORE, MARGIN, RIM = range(3)
RIM_PX, CORE_PX = 0.6, 1.6
NEEDLE_GREENNESS = 0.035  # this much greener than the bark, a pixel counts half


class GreyedPair(StereoPair):
    """A pair that turns grey once, as a whole. That is cheaper than a window for each of many limbs."""

    @cached_property
    def greys(self) -> tuple[Array, Array]:
        return grey_view(self.left), grey_view(self.right)


def grey_view(image: Array) -> Array:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def red_view(image: Array) -> Array:
    """Red's share of red and green, which light and shade leave alone."""
    red, green, _ = cv2.split(image)
    return cv2.divide(cv2.add(red, 8), cv2.addWeighted(red, 0.5, green, 0.5, 8), scale=150)


@kernel
def slopes(grey: Array, x: int, y: int) -> tuple[float, float]:
    """Sobel's gradient. It leaves the pixel itself out, so their noise is independent."""
    above, here, below = grey[y - 1, x - 1 :], grey[y, x - 1 :], grey[y + 1, x - 1 :]
    falling, rising = np.float64(below[2]) - np.float64(above[0]), np.float64(above[2]) - np.float64(below[0])
    across, down = np.float64(here[2]) - np.float64(here[0]), np.float64(below[1]) - np.float64(above[1])
    return (2 * across + falling + rising) / 8, (2 * down + falling - rising) / 8


@kernel
def collect(
    grey: Array, xy: Array, normal: Array, half: Array, seen: Array, step_px: float, spacing_px: float
) -> Array:
    """A row for each pixel that is used, `spacing_px` apart on average."""
    samples = np.empty((int((2 * (half + RIM_PX) * step_px / spacing_px**2 + 1).sum()) + 1, 11), np.float32)
    count = 0
    for i in range(len(xy)):
        reach, nx, ny = half[i] + RIM_PX, normal[i, 0], normal[i, 1]
        pitch, phase = spacing_px**2 / step_px, (i * 0.618) % 1
        for k in range(int(2 * reach / pitch + 1 - phase) if seen[i] else 0):
            across, along = (k + phase) * pitch - reach, ((k * 0.618) % 1 - 0.5) * min(step_px, 4.0)
            x, y = (
                int(xy[i, 0] + across * nx + along * ny + 0.5),
                int(xy[i, 1] + across * ny - along * nx + 0.5),
            )
            if not (1 <= x < grey.shape[1] - 1 and 1 <= y < len(grey) - 1):
                continue
            across = (x - xy[i, 0]) * nx + (y - xy[i, 1]) * ny
            inset = half[i] - abs(across)
            zone = CORE if inset > CORE_PX else MARGIN if inset > RIM_PX else RIM
            gx, gy = slopes(grey, x, y)
            if zone == RIM:  # along the silhouette, any change of grey is the background's
                gx, gy = (gx * nx + gy * ny) * nx, (gx * nx + gy * ny) * ny
            inward = np.sign(across) * min(max(CORE_PX - inset, 0.0), abs(across))
            row = samples[count]
            row[STATION], row[X], row[Y], row[GREY] = i, x, y, grey[y, x]
            row[SLOPE_X], row[SLOPE_Y], row[ZONE] = gx, gy, zone
            row[BULGE] = 0.0 if zone == RIM else np.sqrt(max(1 - (across / half[i]) ** 2, 0.0))
            row[INNER_X], row[INNER_Y] = x - inward * nx, y - inward * ny
            count += 1
    return samples[:count]


@kernel
def _greenness(image: Array, samples: Array, normal: Array, shift_x: Array, shift_y: float) -> Array:
    """How green it is before and after each sample, by a measure that shade and skylight barely change."""
    green = np.full(len(samples), -2.0, np.float32)
    for s in range(len(samples)):
        i = int(samples[s, STATION])
        x, y = samples[s, INNER_X] - shift_x[i] + 0.5, samples[s, INNER_Y] + shift_y + 0.5
        for side in (-1, 1):
            row = min(max(int(y - side * normal[i, 0]), 0), len(image) - 1)
            column = min(max(int(x + side * normal[i, 1]), 0), image.shape[1] - 1)
            r, g, b = image[row, column, 0], image[row, column, 1], image[row, column, 2]
            green[s] = max(green[s], (2.0 * g - 1.4 * r - 0.6 * b) / (30.0 + r + g + b))
    return green


def discount_needles(
    samples: Array, left: Array, right: Array, normal: Array, disparity_px: Array, dy_px: float
) -> None:
    """Sets each sample's WEIGHT, which is low where either RGB view is greener than the limb's bark.

    Needles stand in front of the bark, and would pull the fit towards the camera.
    """
    excess = np.zeros(len(samples), np.float32)
    for view, shift_x, shift_y in (left, 0 * disparity_px, 0.0), (right, disparity_px, dy_px):
        green = _greenness(view, samples, normal, shift_x, shift_y)
        ranked = np.sort(green[::3])
        bark, brown = ranked[len(ranked) // 3], ranked[len(ranked) // 10]
        np.maximum(excess, (green - bark) / max(NEEDLE_GREENNESS, 1.5 * (bark - brown)), out=excess)
    samples[:, WEIGHT] = 1 / (1 + np.square(np.square(excess)))


@kernel
def _cubic(t: float) -> tuple[float, float, float, float]:
    """Keys' interpolation weights for the four pixels around a fraction `t`."""
    u = 1 - t
    return -0.6 * t * u * u, 1 + t * t * (1.4 * t - 2.4), 1 + u * u * (1.4 * u - 2.4), -0.6 * u * t * t


@kernel
def differences(right: Array, samples: Array, state: Array) -> Array:
    """(m,) right less left, NaN outside the frame, for (n, 5) disparity, offset, gain, dy and bulge."""
    residuals = np.full(len(samples), np.nan, np.float32)
    for s in range(len(samples)):
        sample = samples[s]
        disparity, offset, gain, dy, bulge = state[np.uint32(sample[STATION])]
        x, y = sample[X] - disparity - bulge * sample[BULGE], sample[Y] + dy
        if 1 <= x < right.shape[1] - 2 and 1 <= y < len(right) - 2:
            a, b, c, d = _cubic(x - int(x))
            down, grey = _cubic(y - int(y)), 0.0
            for k in range(4):
                line = right[np.uint32(y + k - 1), np.uint32(x - 1) :]
                grey += down[k] * (a * line[0] + b * line[1] + c * line[2] + d * line[3])
            residuals[s] = grey - offset - (1 + gain) * sample[GREY]
    return residuals


@kernel
def agreement(
    right: Array, samples: Array, state: Array, weights: Array, normal: Array
) -> tuple[Array, float]:
    """Correlations of the two views' slopes.

    Along the rows, (n,) around each station, weighted as in the fit; and along the limb, on all its bark.
    """
    sums = np.zeros((len(state), 2, 3))
    for s in range(len(samples)):
        sample, i = samples[s], int(samples[s, STATION])
        x, y = (
            int(sample[X] - state[i, 0] - state[i, 4] * sample[BULGE] + 0.5),
            int(sample[Y] + state[i, 3] + 0.5),
        )
        if not (1 <= x < right.shape[1] - 1 and 1 <= y < len(right) - 1):
            continue
        gx, gy = slopes(right, x, y)
        nx, ny = normal[i, 0], normal[i, 1]
        if sample[ZONE] == RIM:
            gx = (gx * nx + gy * ny) * nx
        on_bark = np.float64(sample[WEIGHT]) if sample[ZONE] != RIM else 0.0
        for k, weight, mine, theirs in (
            (0, np.float64(weights[s]), np.float64(sample[SLOPE_X]), gx),
            (1, on_bark, sample[SLOPE_X] * ny - sample[SLOPE_Y] * nx, gx * ny - gy * nx),
        ):
            sums[i, k, 0] += weight * mine * mine
            sums[i, k, 1] += weight * theirs * theirs
            sums[i, k, 2] += weight * mine * theirs
    shared, reach = np.empty(len(state)), max(3, len(state) // 24)
    for i in range(len(state)):
        shared[i] = max(_correlation(sums[max(i - reach, 0) : i + reach + 1, 0]), 0.0)
    return shared, _correlation(sums[:, 1])


@kernel
def _correlation(sums: Array) -> float:
    return sums[:, 2].sum() / np.sqrt(sums[:, 0].sum() * sums[:, 1].sum() + 1e-12)
