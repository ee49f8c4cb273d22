"""What a limb looked like when it was found, and where that look lies in a later image."""

from dataclasses import dataclass

import cv2
import numpy as np

from toolkit.base.arrays import Array, middle
from toolkit.base.jit import kernel
from toolkit.positioning.trace.curve import Curve, smooth_robustly
from toolkit.positioning.trace.edges import profiles_along
from toolkit.positioning.trace.paths import between_columns, cheapest_path

NODES = 80  # stations that are compared, at most
_LEVELS = np.arange(256, dtype=np.float32)
_LANES, _BEYOND = np.array([-1, -1, -0.5, 0, 0.5, 1, 1]), np.array([-3.0, 0, 0, 0, 0, 0, 3.0])
_BARK = slice(1, -1)
STEPS = 10  # shifts that are tried to each side
CLIP = 90.0  # levels, summed over red, green and blue
WINDOW, STEP_COST, PULL = 7, 0.1, 0.04
MAX_GAIN = 1.5  # of exposure, between two searches


@dataclass(frozen=True, eq=False)
class Look:
    """Colours (nodes, lanes, 3) on and beside a curve, and the image's mean grey level."""

    colours: Array
    brightness: float

    @classmethod
    def of(cls, image: Array, brightness: float, curve: Curve) -> "Look":
        places = _places(curve).reshape(-1, 2)
        colours = profiles_along(image, _LEVELS, places, places, 1)
        return cls(colours.reshape(-1, len(_LANES), 3), brightness)

    def slip_px(self, image: Array, brightness: float, curve: Curve, reach_px: float) -> tuple[Array, float]:
        """How far (n,) the limb now lies along each station's normal, and the bark's mismatch, up to 1."""
        gain = min(max(brightness / self.brightness, 1 / MAX_GAIN), MAX_GAIN)
        stride, colours = _stride(curve), self.colours * np.float32(gain)
        places, normal, seen = _places(curve), curve.normal[::stride], curve.seen[::stride]
        if np.count_nonzero(seen) < 4:
            return np.zeros(len(curve)), 1.0
        pitch_px = reach_px / STEPS
        mismatch = _mismatch(image, colours, places, normal * pitch_px) * seen[:, None, None]
        costs = cv2.blur(mismatch.mean(axis=1), (1, WINDOW))
        costs += PULL * np.linspace(-1, 1, 2 * STEPS + 1, dtype=np.float32) ** 2
        path, _ = cheapest_path(costs, STEP_COST, np.inf)
        paid = mismatch[np.arange(len(path)), _BARK, path].mean(axis=1)
        trust = seen * (1.05 - paid.astype(float)) ** 2
        across_px = pitch_px * smooth_robustly(between_columns(costs, path) - STEPS, trust, 5.0, 0.7)
        slip_px = np.interp(np.arange(len(curve)) / stride, np.arange(len(across_px)), across_px)
        return slip_px, middle(paid[seen])


def _stride(curve: Curve) -> int:
    return -(-len(curve) // NODES)


def _places(curve: Curve) -> Array:
    """(nodes, lanes, 2): five lanes on the bark, and one just outside each edge."""
    nodes = slice(None, None, _stride(curve))
    offsets_px = np.maximum(curve.half_px[nodes, None] - 1, 0.7) * _LANES + _BEYOND
    return curve.xy_px[nodes, None] + offsets_px[..., None] * curve.normal[nodes, None]


def _mismatch(image: Array, colours: Array, places: Array, strides: Array) -> Array:
    """(nodes, lanes, shifts), from 0 to 1: how unlike its colour each place is at each shift."""
    strides = np.repeat(strides, places.shape[1], axis=0)
    found = profiles_along(image, _LEVELS, places.reshape(-1, 2) - STEPS * strides, strides, 2 * STEPS + 1)
    return _gaps(found, colours.reshape(-1, 3)).reshape(*places.shape[:2], -1)


@kernel
def _gaps(found: Array, colours: Array) -> Array:
    gaps = np.empty(found.shape[:2], np.float32)
    for i in range(len(found)):
        red, green, blue = colours[i]
        for j in range(found.shape[1]):
            gap = abs(found[i, j, 0] - red) + abs(found[i, j, 1] - green) + abs(found[i, j, 2] - blue)
            gaps[i, j] = min(gap / CLIP, 1.0)
    return gaps
