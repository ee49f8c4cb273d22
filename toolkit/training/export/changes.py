"""How far two outputs of one network differ, in what a user would get from them."""

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.training.export.subject import Changes

_MOVED_PX = 0.5
_THIN_PX, _IN_FRONT_PX = 21, 2.0


def mask_changes(wanted: Array, got: Array) -> tuple[int, int]:
    """Of the pixels that either mask has, those that only one has."""
    return int(np.count_nonzero(wanted != got)), int(np.count_nonzero(wanted | got))


def disparity_changes(wanted_px: Array, got_px: Array, counted: Array | bool = True) -> Changes:
    """Pixels of (H, W) maps that moved. Thin things in front also count apart, or they would hardly count."""
    moved = ~(np.abs(wanted_px - got_px) <= _MOVED_PX)
    everywhere = np.broadcast_to(counted, moved.shape)
    ahead_px = cv2.morphologyEx(wanted_px, cv2.MORPH_TOPHAT, np.ones((_THIN_PX, _THIN_PX), np.uint8))
    regions = {"disparity": everywhere, "disparity of thin things": everywhere & (ahead_px > _IN_FRONT_PX)}
    return {name: (int(moved[where].sum()), int(where.sum())) for name, where in regions.items()}
