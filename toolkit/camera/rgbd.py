"""Colour with aligned depth: the RealSense D435, and what a depth map must be."""

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig

CUT_OFF_M = 10.0
D435_SIZE_WH = (640, 480)
D435_FOCAL_PX = 616.0  # of the colour camera at 480 rows: 42.5 degrees from top to bottom
D435_BASELINE_M = 0.05
D435_NOISE_PER_M = 0.004  # sigma over depth squared: 0.08 px of disparity at 400 px of focal length


def d435(size_wh: tuple[int, int] = D435_SIZE_WH) -> StereoRig:
    """A nominal D435 colour camera. Its modes share their vertical field of view."""
    width, height = size_wh
    focal_px = D435_FOCAL_PX * min(size_wh) / D435_SIZE_WH[1]
    return StereoRig(size_wh, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2, D435_BASELINE_M)


def agrees(measured_m: Array, depth_m: Array) -> Array:
    """Where a reading is of the surface at `depth_m`: within 5 cm and three sigma."""
    return np.abs(measured_m - depth_m) < 0.05 + 3 * D435_NOISE_PER_M * depth_m * depth_m


def check_depth(image: Array, depth_m: Array, name: str = "The depth map") -> Array:
    """An image's depth as (H, W) float32, with NaN in holes and beyond the cut-off."""
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise ToolkitError(f"The image must be (H, W, 3) RGB uint8, not {image.shape} {image.dtype}.")
    if depth_m.ndim != 2 or depth_m.dtype.kind != "f":
        raise ToolkitError(f"{name} must be (H, W) floats in metres, not {depth_m.shape} {depth_m.dtype}.")
    if depth_m.shape != image.shape[:2]:
        sizes = ["{1}x{0}".format(*values.shape) for values in (depth_m, image)]
        raise ToolkitError(
            f"{name} is {sizes[0]} but the colour image is {sizes[1]}. Give depth that is aligned to the "
            "colour camera, at its size: resizing would not line them up."
        )
    return np.where((depth_m > 0) & (depth_m < CUT_OFF_M), depth_m, np.nan).astype(np.float32, copy=False)
