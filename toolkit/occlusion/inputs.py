"""A frame as the networks take it."""

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.rgbd import CUT_OFF_M
from toolkit.occlusion.models import PAD_PX


def fill_holes(depth_m: Array) -> Array:
    """(H, W) float32 in which each NaN has the nearest reading, or the cut-off if there is none."""
    return nearest_readings(depth_m)[0]


def nearest_readings(depth_m: Array) -> tuple[Array, Array]:
    """The filled map, and the distance in pixels over which each value came."""
    holes = np.isnan(depth_m)
    if holes.all():
        return np.full(depth_m.shape, CUT_OFF_M, np.float32), np.full(depth_m.shape, np.inf, np.float32)
    distance_px, nearest = cv2.distanceTransformWithLabels(
        holes.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return depth_m[~holes].take(nearest - 1), distance_px


def network_input(image: Array, depth_m: Array) -> Array:
    """(5, H, W) float32: RGB from 0 to 255, the depth with the cut-off in its holes, and the depth filled."""
    planes = [*image.transpose(2, 0, 1), np.fmin(depth_m, CUT_OFF_M), fill_holes(depth_m)]
    return np.stack(planes, dtype=np.float32)


def padded(planes: Array) -> Array:
    """(C, H, W), mirrored at the right and bottom up to multiples of `PAD_PX`."""
    return np.pad(planes, ((0, 0), *((0, -side % PAD_PX) for side in planes.shape[1:])), "symmetric")
