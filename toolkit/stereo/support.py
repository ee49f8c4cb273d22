"""Where the images bear a disparity map out, as (H, W) bool masks."""

import cv2
import numpy as np

from toolkit.base.arrays import Array

_MIN_SLOPE = 0.375  # grey levels a pixel: about what sensor noise gives
_NO_MATCH = np.iinfo(np.int16).min
_CELL_PX = 4
_BLANK_SHARE = 1 / 10  # of the image's longer side
_MIN_BLANK_PX = 48
_STRAY_SHARE, _STRAY_CELLS = 0.05, 12


def textured(grey: Array) -> Array:
    across, down = (
        cv2.convertScaleAbs(slope, alpha=2) for slope in cv2.spatialGradient(cv2.blur(grey, (3, 3)))
    )
    return cv2.blur(cv2.add(across, down), (9, 9)) >= 32 * _MIN_SLOPE


def in_patches(disparity_px: Array, min_px: int, within: Array | None = None) -> Array:
    """The known pixels, of those `within`, in patches of over `min_px` that agree on the disparity."""
    sixteenths = cv2.patchNaNs(disparity_px * 16, _NO_MATCH).astype(np.int16)
    if within is not None:
        sixteenths[~within] = _NO_MATCH
    cv2.filterSpeckles(sixteenths, _NO_MATCH, min_px, 16)
    return sixteenths != _NO_MATCH


def blank_areas(supported: Array) -> Array:
    """Wide squares that hold next to no support, less what crosses them: any value there is a guess."""
    cells = supported[::_CELL_PX, ::_CELL_PX].astype(np.uint8)
    cv2.filterSpeckles(cells, 0, _STRAY_CELLS, 0)
    side = int(max(_MIN_BLANK_PX, _BLANK_SHARE * max(supported.shape)) / _CELL_PX) | 1
    centres = cv2.boxFilter(cells, cv2.CV_32F, (side, side)) < _STRAY_SHARE
    blank = cv2.dilate(centres.view(np.uint8), np.ones((side, side))) > cv2.dilate(cells, None)
    return cv2.resize(blank.view(np.uint8), supported.shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)
