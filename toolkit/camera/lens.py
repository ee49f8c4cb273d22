"""One physical camera of a rig, and the mapping between its raw and its rectified pixels."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError

_PINHOLE_COUNTS = (4, 5, 8, 12, 14)
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-9)


def camera_matrix(fx_px: float, fy_px: float, cx_px: float, cy_px: float) -> Array:
    """The 3 x 3 matrix of a pinhole camera."""
    return np.array([[fx_px, 0.0, cx_px], [0.0, fy_px, cy_px], [0.0, 0.0, 1.0]])


def as_floats(values: ArrayLike) -> tuple[float, ...]:
    """An array's numbers as a flat, hashable tuple."""
    return tuple(float(value) for value in np.ravel(values))


@dataclass(frozen=True)
class Lens:
    """A raw camera. `rotation` is the Rodrigues vector that turns it into the rectified one.

    distortion: in OpenCV's order, (k1, k2, p1, p2, k3, ...), or (k1, k2, k3, k4) for a fisheye.
    """

    fx_px: float
    fy_px: float
    cx_px: float
    cy_px: float
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    fisheye: bool = False
    rotation: tuple[float, ...] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        numbers = (self.fx_px, self.fy_px, self.cx_px, self.cy_px, *self.distortion, *self.rotation)
        if not np.isfinite(numbers).all() or min(self.fx_px, self.fy_px) <= 0:
            raise ToolkitError(
                "A lens needs finite numbers and a positive focal length, "
                f"but has fx={self.fx_px}, fy={self.fy_px}, distortion={self.distortion}."
            )
        counts = (4,) if self.fisheye else _PINHOLE_COUNTS
        if len(self.distortion) not in counts:
            raise ToolkitError(
                f"The lens has {len(self.distortion)} distortion coefficients; "
                f"its model takes {' or '.join(map(str, counts))}."
            )
        if len(self.rotation) != 3:
            raise ToolkitError("A lens's rotation is a Rodrigues vector of three numbers.")

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, distortion: ArrayLike, fisheye: bool = False) -> "Lens":
        """A lens from OpenCV's camera matrix (3, 3) and distortion coefficients."""
        fx, _, cx, _, fy, cy, *_ = as_floats(matrix)
        return cls(fx, fy, cx, cy, as_floats(distortion), fisheye)

    @property
    def matrix(self) -> Array:
        """The raw camera matrix (3, 3)."""
        return camera_matrix(self.fx_px, self.fy_px, self.cx_px, self.cy_px)

    @property
    def turn(self) -> Array:
        """The rotation (3, 3) from the raw camera's frame into the rectified one."""
        return np.asarray(cv2.Rodrigues(np.array(self.rotation))[0], np.float64)

    def to_rectified(self, xy_px: Array, rectified: Array) -> Array:
        """Raw pixels (n, 2) as pixels of the camera with matrix `rectified`."""
        undistort = cv2.fisheye.undistortPoints if self.fisheye else cv2.undistortPoints
        moved = undistort(
            np.ascontiguousarray(xy_px).reshape(-1, 1, 2),
            self.matrix,
            np.array(self.distortion),
            R=self.turn,
            P=rectified,
            criteria=_UNTIL_EXACT,
        )
        return np.asarray(moved, np.float64).reshape(-1, 2)

    def to_raw(self, xy_px: Array, rectified: Array) -> Array:
        """Pixels (n, 2) of the camera with matrix `rectified` as raw pixels."""
        rays = np.column_stack([xy_px, np.ones(len(xy_px))]) @ np.linalg.inv(rectified).T
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        still = np.zeros(3)
        moved = project(
            (rays @ self.turn).reshape(-1, 1, 3), still, still, self.matrix, np.array(self.distortion)
        )[0]
        return np.asarray(moved, np.float64).reshape(-1, 2)

    def maps(self, rectified: Array, size_wh: tuple[int, int]) -> tuple[Array, Array]:
        """The raw x and y (H, W) of every pixel of the camera with matrix `rectified`."""
        build = cv2.fisheye.initUndistortRectifyMap if self.fisheye else cv2.initUndistortRectifyMap
        x, y = build(self.matrix, np.array(self.distortion), self.turn, rectified, size_wh, cv2.CV_32FC1)
        return np.asarray(x, np.float32), np.asarray(y, np.float32)
