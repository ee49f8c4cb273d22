"""The peer: the paper's pipeline as a plain OpenCV script, sharing no code with ours."""

import cv2
import numpy as np

from toolkit.base.arrays import Array


def disparity_px(left_rgb: Array, right_rgb: Array, disparities: int = 128) -> Array:
    """SGBM from both sides and the WLS filter, with the settings of OpenCV's tutorial."""
    left, right = (cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in (left_rgb, right_rgb))
    matcher = cv2.StereoSGBM_create(
        0, disparities, 5, 8 * 25, 32 * 25, preFilterCap=63, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY
    )
    wls = cv2.ximgproc.createDisparityWLSFilter(matcher)
    wls.setLambda(8000)
    wls.setSigmaColor(1.5)
    from_right = cv2.ximgproc.createRightMatcher(matcher).compute(right, left)
    return wls.filter(matcher.compute(left, right), left_rgb, disparity_map_right=from_right) / np.float32(16)


def distance_m(disparity: Array, polygon_px: Array, focal_baseline: float) -> float:
    """Centroids of nearest triples, eight neighbours each, MAD with k = 3, and the mean."""
    ring = np.vstack([polygon_px, polygon_px[:1]])
    along = np.r_[0, np.linalg.norm(np.diff(ring, axis=0), axis=1).cumsum()]
    points = np.array([np.interp(np.arange(0, along[-1], 12), along, ring[:, i]) for i in (0, 1)]).T
    found: list[float] = []
    while len(points) >= 3:
        order = np.linalg.norm(points - points[0], axis=1).argsort()
        x, y = np.maximum(points[order[:3]].mean(axis=0).astype(int), 1)
        found.extend(disparity[y - 1 : y + 2, x - 1 : x + 2].ravel())
        points = points[np.sort(order[3:])]
    depths = np.array([focal_baseline / value for value in found if value > 0])
    if not len(depths):
        return float("nan")
    gaps = np.abs(depths - np.median(depths))
    return float(depths[gaps <= 3 * np.median(gaps)].mean())
