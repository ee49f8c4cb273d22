"""Weighted least squares on a disparity map (the paper's equation 24), by OpenCV's fast solver.

One smoothing strong enough for a blank wall pulls a twig towards its background. So a strong one only
vets and fills, and a weak one gives the values.
"""

from typing import Any

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.stereo.support import blank_areas, in_patches, textured

_STRONG = (2000.0, 2.5, 3)  # lambda, sigma in grey levels, and iterations, at half size
_WEAK = (300.0, 0.5, 1)
_MIN_PATCH_PX = 100
_AGREEMENT_PX = 2.0
_MIN_WEAK_SUPPORT, _MIN_STRONG_SUPPORT = 0.02, 1e-12


def ximgproc() -> Any:
    """OpenCV's edge-aware filters."""
    if not hasattr(getattr(cv2, "ximgproc", None), "createFastGlobalSmootherFilter"):
        raise ToolkitError("This OpenCV lacks the contrib modules that this matcher needs. Run `bt doctor`.")
    return cv2.ximgproc


def wls_filter(disparity_px: Array, left_rgb: Array) -> tuple[Array, Array]:
    """(H, W) maps: smoothed where there are matches, and the same with guesses in all but blank areas."""
    trusted = in_patches(disparity_px, _MIN_PATCH_PX, textured(cv2.cvtColor(left_rgb, cv2.COLOR_RGB2GRAY)))
    small_rgb = cv2.resize(left_rgb, disparity_px[::2, ::2].shape[::-1], interpolation=cv2.INTER_AREA)
    guess = spread_within_edges(
        disparity_px[::2, ::2], trusted[::2, ::2], small_rgb, _STRONG, _MIN_STRONG_SUPPORT
    )
    guess = cv2.resize(guess, disparity_px.shape[::-1])
    kept = trusted | (cv2.absdiff(disparity_px, guess) < _AGREEMENT_PX)
    smoothed = spread_within_edges(disparity_px, kept, left_rgb, _WEAK, _MIN_WEAK_SUPPORT)
    filled = np.where(np.isnan(smoothed), guess, smoothed)
    filled[blank_areas(trusted)] = np.nan
    return smoothed, filled


def spread_within_edges(
    values: Array,
    used: Array,
    guide: Array,
    strength: tuple[float, float, int],
    floor: float = _MIN_STRONG_SUPPORT,
) -> Array:
    """The used values spread within the guide's edges; NaN where under `floor` of their weight arrives."""
    smoothness, sigma, iterations = strength
    smoother = ximgproc().createFastGlobalSmootherFilter(guide, smoothness, sigma, 0.25, iterations)
    support = smoother.filter(used.astype(np.float32))
    support[support < floor] = np.nan
    # Raised by one, since sky at zero would come back as values too small to divide by.
    return smoother.filter(np.where(used, values + 1, np.float32(0))) / support - 1
