"""What a RealSense D435 makes of true depth: an active stereo camera's noise, fat edges and holes."""

import cv2
import numpy as np
from numpy.random import Generator

from toolkit.base.arrays import Array
from toolkit.camera.rgbd import CUT_OFF_M, D435_BASELINE_M, D435_FOCAL_PX, D435_NOISE_PER_M

_NEAREST_M = 0.2
_DISPARITY_STEP_PER_M = 1 / 32 / (400 * D435_BASELINE_M)


def _field(rng: Generator, shape: tuple[int, ...], grain_px: float) -> Array:
    """Noise of about unit spread, alike over `grain_px`."""
    coarse = rng.standard_normal([int(side / grain_px) + 2 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_LINEAR) * 1.5


def _shadowed(nearness: Array, focal_px: float) -> Array:
    """Where something nearer hides a pixel from the second imager."""
    landing_px = np.arange(nearness.shape[1], dtype=np.float32) - nearness * (focal_px * D435_BASELINE_M)
    leftmost_px = np.minimum.accumulate(landing_px[:, ::-1], axis=1)[:, ::-1]
    return landing_px > leftmost_px + 2 * focal_px / D435_FOCAL_PX


def sense_depth(nearness: Array, focal_px: float, rng: Generator) -> Array:
    """(H, W) float32 metres for true 1 / depth, with NaN for holes and beyond the cut-off."""
    scale, shape = focal_px / D435_FOCAL_PX, nearness.shape
    # A matching window spreads near things over their surroundings, and loses the thinnest.
    nearness = np.minimum(nearness, 1 / _NEAREST_M + 1)
    reach_px = max(round(rng.uniform(1, 6) * scale), 1)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach_px + 1,) * 2)
    seen = cv2.medianBlur(nearness, 5 if rng.uniform(0.3, 1) < scale else 3)
    fat = cv2.dilate(seen, disc)
    seen = np.where((fat > seen * 1.05) & (_field(rng, shape, 12 * scale) < rng.uniform(-1, 2)), fat, seen)
    seen = cv2.medianBlur(seen, 5 if scale > 0.75 else 3)
    rows, columns = np.indices(shape, np.float32)
    wobble_px, shift_px = rng.uniform(0.4, 1.2) * scale, (rng.normal(0, 0.8, 2) * scale).tolist()
    columns += _field(rng, shape, 6 * scale) * wobble_px + shift_px[0]
    rows += _field(rng, shape, 6 * scale) * wobble_px + shift_px[1]
    seen = cv2.remap(seen, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    holes = _shadowed(seen, focal_px) & (_field(rng, shape, 16 * scale) < rng.uniform(-0.5, 2))
    holes |= (cv2.dilate(seen, disc) > seen * 1.2) & (_field(rng, shape, 14 * scale) > rng.uniform(0, 2.5))
    holes |= _field(rng, shape, rng.uniform(6, 24) * scale) > rng.uniform(1.6, 3)
    seen += _field(rng, shape, 5 * scale) * (D435_NOISE_PER_M * rng.uniform(0.7, 1.8))
    seen = np.rint(seen / _DISPARITY_STEP_PER_M) * _DISPARITY_STEP_PER_M
    holes |= (seen < 1 / CUT_OFF_M) | (seen > 1 / _NEAREST_M)
    return 1 / np.where(holes, np.float32(np.nan), seen)
