"""Moves a loosely drawn curve onto the limb's own edges in the image."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.positioning.trace.curve import Curve, middle, smooth, smooth_robustly
from toolkit.positioning.trace.paths import between_columns, cheapest_path

INWARD_PX, OUTWARD_PX, PITCH_PX = 5.5, 2.5, 0.5
_OFFSETS_PX = np.arange(-INWARD_PX, OUTWARD_PX + 0.01, PITCH_PX)
GAMMA = 1.6
_LIGHT = (255 * (np.arange(256) / 255) ** GAMMA).astype(np.float32)
P = dict(step=0.12, prior=0.012, span=14.0, window=2, chroma=2.0, wspan=25.0)


@kernel
def _profiles(image: Array, light: Array, starts: Array, strides: Array, count: int) -> Array:
    """(n, count, 3): the light at `count` strides from each start."""
    height, width = image.shape[:2]
    profiles = np.empty((len(starts), count, 3), np.float32)
    for i in range(len(starts)):
        for j in range(count):
            x = min(max(starts[i, 0] + j * strides[i, 0], 0.0), width - 1.001)
            y = min(max(starts[i, 1] + j * strides[i, 1], 0.0), height - 1.001)
            column, row = np.uint32(x), np.uint32(y)
            right, down = np.float32(x - column), np.float32(y - row)
            for c in range(3):
                a, b = light[image[row, column, c]], light[image[row, column + 1, c]]
                d, e = light[image[row + 1, column, c]], light[image[row + 1, column + 1, c]]
                upper = a + right * (b - a)
                profiles[i, j, c] = upper + down * (d + right * (e - d) - upper)
    return profiles


@kernel
def _steepness(profiles: Array, window: int, chroma: float) -> Array:
    """(n, count - 2): the change of colour across the limb, averaged along it so that clutter cancels."""
    count, width = len(profiles), profiles.shape[1] - 2
    steepness = np.empty((count, width), np.float32)
    for i in range(count):
        first, last = max(i - window, 0), min(i + window + 1, count)
        for j in range(width):
            red = green = blue = np.float32(0)
            for k in range(first, last):
                red += profiles[k, j + 2, 0] - profiles[k, j, 0]
                green += profiles[k, j + 2, 1] - profiles[k, j, 1]
                blue += profiles[k, j + 2, 2] - profiles[k, j, 2]
            grey = (red + 2 * green + blue) / 4
            tint = (red - green) ** 2 + 0.25 * (blue - green) ** 2
            steepness[i, j] = np.sqrt(grey**2 + chroma * tint) / (last - first)
    return steepness


def _edge(image: Array, curve: Curve, outward: Array) -> tuple[Array, Array]:
    """Each station's distance from the edge on one side, and how clear that edge is, from 0 to 1."""
    starts = curve.xy_px + outward * (curve.half_px - INWARD_PX - PITCH_PX)[:, None]
    profiles = _profiles(image, _LIGHT, starts, outward * PITCH_PX, len(_OFFSETS_PX) + 2)
    steepness = _steepness(profiles, P["window"], P["chroma"])
    steepness[curve.half_px[:, None] + _OFFSETS_PX < 0.25 * curve.half_px[:, None]] = 0
    steepness[~curve.seen] = 0
    strongest = steepness.max(axis=1)
    usual = middle(strongest[curve.seen]) + 1
    pull = (P["prior"] * (_OFFSETS_PX + 1) ** 2).astype(np.float32)
    path, _ = cheapest_path(pull - steepness / (0.5 * (strongest[:, None] + usual)), P["step"])
    found = steepness[np.arange(len(path)), path]
    clarity = found**2 / (found**2 + np.float64(0.5 * usual + 1) ** 2) * (path > 0) * (path < len(_OFFSETS_PX) - 1)
    return curve.half_px - INWARD_PX + PITCH_PX * between_columns(-steepness, path), clarity


def snap_to_edges(image: Array, curve: Curve) -> Curve:
    """The curve centred between the edges that the RGB image shows, or as drawn where it shows none."""
    span = P["span"] / curve.step_px
    # A drawn outline wobbles more than wood does.
    even = np.ones(len(curve))
    half = smooth(curve.half_px.reshape(-1, 1), even, span)[:, 0]
    curve = Curve(smooth(curve.xy_px, even, min(span, 1.5 * middle(half) / curve.step_px)), half, curve.seen)
    (ahead, ahead_clarity), (behind, behind_clarity) = (
        _edge(image, curve, way * curve.normal) for way in (1.0, -1.0)
    )
    clarity = np.sqrt(ahead_clarity * behind_clarity)
    shrink = (ahead + behind) / 2 - half
    if clarity.sum() < 0.05 * curve.seen.sum():
        return curve
    half = half + smooth_robustly(shrink, clarity + 1e-3, span, 0.3)
    half = np.maximum(smooth(half.reshape(-1, 1), even, P["wspan"] / curve.step_px)[:, 0], 0.5)
    total = ahead_clarity + behind_clarity + 1e-3
    shift = (ahead_clarity * (ahead - half) - behind_clarity * (behind - half)) / total
    shift = np.clip(smooth_robustly(shift, total / 2, span / 2, 0.5), -3, 3)
    return Curve(curve.xy_px + curve.normal * shift[:, None], half, curve.seen)
