"""Measures of a shot's image quality. Views are (H, W, 3) RGB uint8."""

import cv2
import numpy as np

from toolkit.base.arrays import Array

_BASE_SIGMA_PX, _WIDER_SIGMA_PX = 1.0, 2.5
_STRONGEST = 0.0001  # the share of pixels whose edges are judged


def blur_px(view: Array) -> tuple[float, float]:
    """The Gaussian sigma of the strongest edges, in the best and the worst of four directions.

    Further smoothing flattens a sharp edge much more than a blurred one, whatever its contrast.
    """
    grey = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY).astype(np.float32)
    base, wider = (_slopes(cv2.GaussianBlur(grey, (0, 0), s)) for s in (_BASE_SIGMA_PX, _WIDER_SIGMA_PX))
    ratio = np.maximum(base / np.maximum(wider, 1e-6), 1.01) ** 2
    sigma_px = np.sqrt(np.maximum((_WIDER_SIGMA_PX**2 - ratio * _BASE_SIGMA_PX**2) / (ratio - 1), 0))
    return float(sigma_px.min()), float(sigma_px.max())


def _slopes(grey: Array) -> Array:
    across = grey[1:-1:2, 2::2] - grey[1:-1:2, :-2:2]
    down = grey[2::2, 1:-1:2] - grey[:-2:2, 1:-1:2]
    slopes = (across, down, across + down, across - down)
    return np.array([np.quantile(np.abs(slope), 1 - _STRONGEST) for slope in slopes])


def clipped_shares(view: Array) -> tuple[float, float]:
    """The shares of pixels that are burnt out to white, and sunk into black."""
    grey = cv2.cvtColor(view[::4, ::4], cv2.COLOR_RGB2GRAY)
    return float((grey >= 250).mean()), float((grey <= 12).mean())


def eye_difference(left: Array, right: Array) -> tuple[float, float]:
    """By what share the views differ in colour, and in brightness.

    Medians over a coarse grid, so that something which only one eye sees counts for nothing.
    """
    small = [cv2.resize(view, (16, 9), interpolation=cv2.INTER_AREA) + 8.0 for view in (left, right)]
    red, green, blue = np.log(small[1] / small[0]).reshape(-1, 3).T
    tint = max(abs(np.median(a - b)) for a, b in ((red, green), (blue, green), (red, blue)))
    return float(np.expm1(tint)), float(np.expm1(abs(np.median(green))))
