"""Moves a loosely drawn curve onto the limb's own edges in the image."""

import numpy as np

from toolkit.base.arrays import Array, middle
from toolkit.base.jit import kernel
from toolkit.positioning.trace.curve import Curve, smooth, smooth_robustly
from toolkit.positioning.trace.paths import between_columns, cheapest_path

INWARD_PX, OUTWARD_PX, PITCH_PX = 5.5, 2.5, 0.5  # where an edge is sought, from the outline
_OFFSETS_PX = np.arange(-INWARD_PX, OUTWARD_PX + 0.01, PITCH_PX)
_PULL = (0.012 * (_OFFSETS_PX + 1) ** 2).astype(np.float32)  # outlines tend to lie a pixel outside
STEP_COST = 1.2
WINDOW = 6  # stations to each side
TINT = 20.0
LINE_SPAN_PX, WIDTH_SPAN_PX = 20.0, 50.0
# Blur mixes light, not stored levels. A full 2.2 would be exact for flat wood; less offsets its dim rim.
LIGHT = (255 * (np.arange(256) / 255) ** 1.7).astype(np.float32)


@kernel
def profiles_along(image: Array, light: Array, starts: Array, strides: Array, count: int) -> Array:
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
def _steepness(profiles: Array, bark: Array) -> Array:
    """(n, count - 2): the change of colour across the limb, averaged along it so that clutter cancels.

    Shading only scales the colour `bark`, so a change in any other direction counts for more.
    """
    count, width = len(profiles), profiles.shape[1] - 2
    steepness = np.empty((count, width), np.float32)
    total = np.zeros((width, 3))
    for i in range(-WINDOW, count):
        for k, sign in ((i + WINDOW, 1.0), (i - WINDOW - 1, -1.0)):
            for j in range(width if 0 <= k < count else 0):
                for c in range(3):
                    total[j, c] += sign * (profiles[k, j + 2, c] - profiles[k, j, c])
        share = 1 / (min(i + WINDOW + 1, count) - max(i - WINDOW, 0))
        for j in range(width if i >= 0 else 0):
            red, green, blue = total[j, 0], total[j, 1], total[j, 2]
            shade = (red * bark[0] + green * bark[1] + blue * bark[2]) ** 2
            tint = max(red**2 + green**2 + blue**2 - shade, 0.0)
            steepness[i, j] = np.sqrt(shade + TINT * tint) * share
    return steepness


def _edge(image: Array, curve: Curve, bark: Array, outward: Array, zoom: float) -> tuple[Array, Array]:
    """Each station's distance from the edge on one side, and how clear that edge is, from 0 to 1."""
    starts = curve.xy_px + outward * (curve.half_px - zoom * (INWARD_PX + PITCH_PX))[:, None]
    profiles = profiles_along(image, LIGHT, starts, outward * zoom * PITCH_PX, len(_OFFSETS_PX) + 2)
    steepness = _steepness(profiles, bark)
    steepness[curve.half_px[:, None] + zoom * _OFFSETS_PX < 0.25 * curve.half_px[:, None]] = 0
    steepness[~curve.seen] = 0
    strongest = steepness.max(axis=1)
    usual = middle(strongest[curve.seen]) + 1
    path, _ = cheapest_path(_PULL - steepness / (0.5 * (strongest[:, None] + usual)), STEP_COST, np.inf)
    found = steepness[np.arange(len(path)), path]
    clarity = (
        found**2 / (found**2 + np.float64(0.5 * usual + 1) ** 2) * (path > 0) * (path < len(_OFFSETS_PX) - 1)
    )
    return curve.half_px + zoom * (PITCH_PX * between_columns(-steepness, path) - INWARD_PX), clarity


def snap_to_edges(image: Array, curve: Curve, zoom: float = 1.0) -> Curve:
    """The curve centred between the edges that the RGB image shows, or as drawn where it shows none.

    `zoom` widens the search, for a curve that is only a rough guess.
    """
    span = LINE_SPAN_PX / curve.step_px
    # A drawn outline wobbles more than wood does.
    even = np.ones(len(curve))
    half = smooth(curve.half_px.reshape(-1, 1), even, span)[:, 0]
    curve = Curve(smooth(curve.xy_px, even, min(span, 1.5 * middle(half) / curve.step_px)), half, curve.seen)
    bark = profiles_along(image, LIGHT, curve.xy_px[curve.seen], curve.normal, 1)[:, 0] + 1
    bark = np.sort(bark / bark.sum(axis=1, keepdims=True), axis=0)[len(bark) // 2]
    bark = bark / np.sqrt(bark @ bark)
    (ahead, ahead_clarity), (behind, behind_clarity) = (
        _edge(image, curve, bark, way * curve.normal, zoom) for way in (1.0, -1.0)
    )
    clarity = np.sqrt(ahead_clarity * behind_clarity)
    shrink = (ahead + behind) / 2 - half
    if clarity.sum() < 0.05 * curve.seen.sum():
        return curve
    half = half + smooth_robustly(shrink, clarity + 1e-3, span, 0.3)
    half = np.maximum(smooth(half.reshape(-1, 1), even, WIDTH_SPAN_PX / curve.step_px)[:, 0], 0.5)
    total = ahead_clarity + behind_clarity + 1e-3
    shift = (ahead_clarity * (ahead - half) - behind_clarity * (behind - half)) / total
    shift = np.clip(smooth_robustly(shift, total / 2, span / 2, 0.5), -3 * zoom, 3 * zoom)
    return Curve(curve.xy_px + curve.normal * shift[:, None], half, curve.seen)
