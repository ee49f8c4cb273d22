"""Finds the depths at which something stands, thin things included, with no segmentor."""

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.features import shrunken_grey
from toolkit.camera.pair import StereoPair

_WIDTH_PX = 960
_WINDOW = (7, 7)
_MIN_CORRELATION = 0.8
_MIN_VARIANCE = 6.0
_MIN_AREA_PX = 150  # at the shrunken size: a 10 mm branch, 15 cm long, at 2 m


def depth_map(pair: StereoPair, nearest_m: float) -> Array:
    """A shrunken depth map in metres, NaN except where both views clearly show the same texture."""
    shrink = max(round(pair.rig.size_wh[0] / _WIDTH_PX), 1)
    left, right = shrunken_grey(pair.left, shrink), shrunken_grey(pair.right, shrink)
    y, x = np.indices(left.shape, np.float32)
    offset_px = pair.rows.at(np.stack([x, y], axis=-1) * shrink) / shrink
    right = cv2.remap(
        right, x, (y + offset_px).astype(np.float32), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    low_px, high_px = pair.rig.disparity_range_px(nearest_m)
    first = int(low_px / shrink) - 2
    count = 16 * int((high_px / shrink - first) / 16 + 1)
    matcher = cv2.StereoSGBM.create(
        first,
        count,
        3,
        P1=50,
        P2=300,
        disp12MaxDiff=1,
        uniquenessRatio=10,
        speckleWindowSize=60,
        speckleRange=1,
    )
    # SGBM leaves as many columns blank as it searches; the padding takes their place.
    pad = max(first + count, 0)
    padded = [cv2.copyMakeBorder(view, 0, 0, pad, 0, cv2.BORDER_REPLICATE) for view in (left, right)]
    disparity = matcher.compute(*padded)[:, pad:].astype(np.float32) / 16
    seen = cv2.remap(right, x - disparity, y, cv2.INTER_LINEAR)
    sure = (disparity >= first) & (x >= disparity) & _alike(left.astype(np.float32), seen.astype(np.float32))
    return pair.rig.depth_m(np.where(sure, disparity * shrink, np.nan))


def stands_between(depth_m: Array, near_m: float, far_m: float) -> bool:
    """Whether one connected thing of a twig's size lies between two depths."""
    return len(_largest_thing_m(depth_m, near_m, far_m)) >= _MIN_AREA_PX


def nearest_thing_m(depth_m: Array) -> float | None:
    """The depth of the nearest thing of a twig's size, if there is one within some 30 m."""
    for near_m in np.geomspace(0.2, 20, 16):
        thing_m = _largest_thing_m(depth_m, near_m, 1.6 * near_m)
        if len(thing_m) >= _MIN_AREA_PX:
            return float(np.median(thing_m))
    return None


def _largest_thing_m(depth_m: Array, near_m: float, far_m: float) -> Array:
    inside = (depth_m >= near_m) & (depth_m <= far_m)
    labels = cv2.connectedComponents(cv2.dilate(inside.view(np.uint8), np.ones((5, 5), np.uint8)))[1][inside]
    return depth_m[inside][labels == np.bincount(labels, minlength=1).argmax()]


def _alike(first: Array, second: Array) -> Array:
    """Where the changes along the rows correlate: a level edge matches at any disparity."""
    a, b = (cv2.Sobel(image, cv2.CV_32F, 1, 0, scale=0.25) for image in (first, second))
    aa, bb, ab = (cv2.blur(product, _WINDOW) for product in (a * a, b * b, a * b))
    return (aa > _MIN_VARIANCE) & (ab > _MIN_CORRELATION * np.sqrt(np.abs(aa * bb)))
