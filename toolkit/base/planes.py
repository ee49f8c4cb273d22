"""How images go into ridge and the joint network."""

import cv2
import numpy as np

from toolkit.base.arrays import Array

PAD_PX = 32
PAD_VALUE = 115


def working_size_wh(size_wh: tuple[int, int], long_side_px: float) -> tuple[int, int]:
    """The size at which the network sees an image. Small images are never enlarged."""
    scale = min(1.0, long_side_px / max(size_wh))
    return max(1, round(size_wh[0] * scale)), max(1, round(size_wh[1] * scale))


def padded_planes(image_rgb: Array) -> Array:
    """An (H, W, 3) image as (1, 3, H, W) float32, padded below and to the right to multiples of PAD_PX."""
    height, width = image_rgb.shape[:2]
    batch = np.full((1, 3, height + -height % PAD_PX, width + -width % PAD_PX), PAD_VALUE, np.float32)
    for plane, values in zip(batch[0], cv2.split(image_rgb), strict=True):
        plane[:height, :width] = values
    return batch
