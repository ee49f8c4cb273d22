"""Rectification: the common camera of two lenses, and the resampling of their images into it."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.lens import Lens, as_floats
from toolkit.camera.rig import StereoRig

_MAX_TURN_RAD = 0.6


def rig_from_lenses(
    size_wh: tuple[int, int], left: Lens, right: Lens, rotation: ArrayLike, translation_m: ArrayLike
) -> StereoRig:
    """The rig of two raw cameras, with OpenCV's x_right = rotation @ x_left + translation_m.

    The rectified view is the widest one in which every pixel of both images is valid.
    """
    turn = np.asarray(rotation, np.float64).reshape(3, 3)
    shift = np.asarray(translation_m, np.float64).reshape(3, 1)
    if not np.allclose(turn @ turn.T, np.eye(3), atol=1e-3) or not np.isfinite(shift).all():
        raise ToolkitError("The pose between the cameras is not a rotation and a translation.")
    if np.linalg.norm(cv2.Rodrigues(turn)[0]) > _MAX_TURN_RAD:
        raise ToolkitError("The cameras look in different directions: are the angles in radians?")
    if -shift[0, 0] <= np.abs(shift[1:]).max():
        raise ToolkitError(
            f"The second camera must be to the right of the first, but the translation is "
            f"{np.round(shift.ravel(), 4).tolist()} m (its x should be minus the baseline)."
        )
    StereoRig(size_wh, left.fx_px, left.fy_px, left.cx_px, left.cy_px, -shift[0, 0])
    turn_left, turn_right, projection, *_ = cv2.stereoRectify(
        left.matrix,
        np.zeros(4) if left.fisheye else np.array(left.distortion),
        right.matrix,
        np.zeros(4) if right.fisheye else np.array(right.distortion),
        size_wh,
        turn,
        shift,
        flags=cv2.CALIB_ZERO_DISPARITY,
        alpha=0,
    )
    lenses = (turned(left, turn_left), turned(right, turn_right))
    focal, cx, cy = projection[0, 0], projection[0, 2], projection[1, 2]
    if left.fisheye or right.fisheye:
        focal, cx, cy = _fisheye_camera(lenses, size_wh)
    return StereoRig(size_wh, focal, focal, cx, cy, float(np.linalg.norm(shift)), lenses=lenses)


def turned(lens: Lens, rotation: ArrayLike) -> Lens:
    """The lens with its rectifying rotation (3, 3)."""
    vector = cv2.Rodrigues(np.asarray(rotation, np.float64).reshape(3, 3))[0]
    return replace(lens, rotation=as_floats(vector))


def _fisheye_camera(lenses: tuple[Lens, Lens], size_wh: tuple[int, int]) -> tuple[float, float, float]:
    """Focal length and principal point of the widest view inside both lenses' images."""
    last = np.array(size_wh) - 1.0
    along = np.linspace(0, 1, 33)
    low, high = np.full(2, -np.inf), np.full(2, np.inf)
    for lens in lenses:
        for axis in (0, 1):
            edge: Array = np.zeros((len(along), 2))
            edge[:, 1 - axis] = along * last[1 - axis]
            low[axis] = max(low[axis], lens.to_rectified(edge, np.eye(3))[:, axis].max())
            edge[:, axis] = last[axis]
            high[axis] = min(high[axis], lens.to_rectified(edge, np.eye(3))[:, axis].min())
    focal = float((last / (high - low)).max())
    cx, cy = last / 2 - focal * (low + high) / 2
    return focal, float(cx), float(cy)


def rectify_view(image: Array, rig: StereoRig, view: str) -> Array:
    """One view (H, W[, 3]) as given, in the rectified and drift-corrected camera.

    A view that needs no resampling is returned as it is, not copied.
    """
    if not rig.is_raw and not (view == "right" and rig.drift.moves_rows):
        return image
    x, y = rectification_maps(rig, view)
    if image.shape[2:] == (3,) and image.dtype == np.uint8 and min(image.shape[:2]) > 1:
        from toolkit.camera.resample import resample_rgb  # numba is slow to import

        return resample_rgb(image, x, y)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=4)
def rectification_maps(rig: StereoRig, view: str) -> tuple[Array, Array]:
    """For each rectified pixel, its x and y (H, W) in the view as given. Do not write to them."""
    right = view == "right"
    camera = np.linalg.inv(rig.drift.warp) @ rig.matrix(view) if right else rig.matrix(view)
    lens = rig.lenses[right] if rig.lenses else Lens.from_matrix(rig.matrix(view), np.zeros(4))
    return lens.maps(camera, rig.size_wh)
