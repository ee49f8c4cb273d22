"""What is done to both views before matching."""

from collections.abc import Callable

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import StereoPair
from toolkit.camera.rows import RowOffset

_NEGLIGIBLE_PX = 0.05


def level_views(pair: StereoPair) -> tuple[Array, Array]:
    """Both views as (H, W) uint8 grey, the right one with its measured row offset taken out.

    On a branch at 45 degrees, a row offset would pass for as much disparity.
    """
    left, right = (cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in (pair.left, pair.right))
    return left, level_right(right, pair.rows)


def level_right(right: Array, rows: RowOffset) -> Array:
    """The right view, grey or RGB, with its rows moved onto the left view's."""
    height, width = right.shape[:2]
    if np.abs(rows.at([(0, 0), (width, 0), (0, height), (width, height)])).max() < _NEGLIGIBLE_PX:
        return right
    source = np.array([[1, 0, 0], [rows.per_x, 1 + rows.per_y, rows.offset_px]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(right, source, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _denoise(grey: Array) -> Array:
    return cv2.GaussianBlur(grey, (3, 3), 0.8)


def _equalise(grey: Array) -> Array:
    return cv2.createCLAHE(2.0, (8, 8)).apply(grey)


PREPROCESSING: dict[str, Callable[[Array], Array]] = {
    "none": lambda grey: grey,
    "denoise": _denoise,
    "equalise": _equalise,
    "both": lambda grey: _equalise(_denoise(grey)),
}


def find_preprocessing(name: str) -> Callable[[Array], Array]:
    if not isinstance(name, str) or name not in PREPROCESSING:
        raise ToolkitError(f"There is no pre-processing '{name}'. Choose one of: {', '.join(PREPROCESSING)}.")
    return PREPROCESSING[name]
