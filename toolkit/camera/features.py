"""Slow matching that assumes no alignment, for pairs that the probe cannot read."""

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.probe import Matches

_WIDTH_PX = 1000
_MOST_FEATURES = 2000
_FEWEST_MATCHES = 16


def match_features(left: Array, right: Array) -> Matches:
    """SIFT matches of two RGB views that agree on one epipolar geometry, or none."""
    shrink = -(-max(left.shape[:2]) // _WIDTH_PX)
    (left_px, left_codes), (right_px, right_codes) = _features(left, shrink), _features(right, shrink)
    chosen = np.zeros((0, 2), int)
    if min(len(left_px), len(right_px)) >= _FEWEST_MATCHES:
        nearest = cv2.BFMatcher().knnMatch(left_codes, right_codes, k=2)
        partners = {a.trainIdx: a.queryIdx for a, b in nearest if a.distance < 0.7 * b.distance}
        if len(partners) >= _FEWEST_MATCHES:
            pairs = np.array([(mine, theirs) for theirs, mine in partners.items()])
            # The tolerance leaves room for a raw lens's distortion.
            _, agree = cv2.findFundamentalMat(
                left_px[pairs[:, 0]], right_px[pairs[:, 1]], cv2.FM_RANSAC, 2.0 * shrink
            )
            if agree is not None and agree.sum() >= _FEWEST_MATCHES:
                chosen = pairs[agree.ravel() > 0]
    tried = max(len(left_px), len(right_px))
    return Matches(left_px[chosen[:, 0]], right_px[chosen[:, 1]], np.ones(len(chosen)), tried)


def _features(image: Array, shrink: int) -> tuple[Array, Array]:
    """Distinct places (n, 2) in full-size pixels, and their descriptors."""
    grey = shrunken_grey(image, shrink)
    points, codes = cv2.SIFT.create(_MOST_FEATURES, contrastThreshold=0.02).detectAndCompute(grey, None)
    places, first = np.unique(np.reshape([point.pt for point in points], (-1, 2)), axis=0, return_index=True)
    return (places + 0.5) * shrink - 0.5, codes[first] if len(first) else places


def shrunken_grey(image: Array, shrink: int) -> Array:
    """Block means of an RGB image's brightness."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    shrink = min(shrink, *grey.shape)
    return cv2.resize(grey, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
