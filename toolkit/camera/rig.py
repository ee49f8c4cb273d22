"""The stereo rig: the rectified left camera, and the lenses behind it where images are raw."""

from dataclasses import dataclass, field, replace
from math import isfinite
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.lens import Lens, camera_matrix

MAX_SIDE_PX = 16384
# How far from an image's middle, as a share of its sides, a principal point can plausibly lie.
_OFF_CENTRE = (0.05, 0.075)


@dataclass(frozen=True)
class Drift:
    """How a rig has moved since its calibration, as seen in pairs rectified by that calibration.

    y_right - y_left = row_px + row_per_x * x + row_per_y * y at the right pixel (x, y), and every
    disparity is disparity_px too large.
    """

    row_px: float = 0.0
    row_per_x: float = 0.0
    row_per_y: float = 0.0
    disparity_px: float = 0.0

    def __post_init__(self) -> None:
        finite = isfinite(self.row_px) and isfinite(self.disparity_px)
        if not (finite and abs(self.row_per_x) < 0.1 and abs(self.row_per_y) < 0.1):
            raise ToolkitError(f"{self} is no plausible drift: run `bt calibrate` again.")

    @property
    def moves_rows(self) -> bool:
        """Whether the right view has to be resampled."""
        return any((self.row_px, self.row_per_x, self.row_per_y))

    @property
    def warp(self) -> Array:
        """The matrix (3, 3) from corrected right pixels to drifted ones."""
        return np.array([[1, 0, 0], [self.row_per_x, 1 + self.row_per_y, self.row_px], [0, 0, 1.0]])

    def moved(self, xy_px: Array) -> Array:
        """Corrected right pixels (n, 2) as drifted ones."""
        return xy_px @ self.warp[:2, :2].T + self.warp[:2, 2]

    def undone(self, xy_px: Array) -> Array:
        """Drifted right pixels (n, 2) as corrected ones."""
        x, y = xy_px.T
        return np.column_stack([x, (y - self.row_px - self.row_per_x * x) / (1 + self.row_per_y)])


@dataclass(frozen=True)
class StereoRig:
    """A stereo camera at one image size. The numbers describe the rectified left view.

    Pixels are calibration pixels (the first centre is 0). Depth is along the optical axis:
    z = fx_px * baseline_m / (disparity + doffs_px).

    lenses: the left and right raw cameras; None where images arrive rectified.
    drift: the correction from `bt calibrate`. Its disparity part is already in doffs_px.
    other_sizes: the same camera at the other image sizes that its file holds.
    skipped_lenses: the lenses that `as_rectified` set aside, kept to recognise raw images.
    least_disparity_px: the scene's smallest disparity, where the file states it.
    size_stated: False where the file gives no size and size_wh is twice the principal point.
    """

    size_wh: tuple[int, int]
    fx_px: float
    fy_px: float
    cx_px: float
    cy_px: float
    baseline_m: float
    doffs_px: float = 0.0
    lenses: tuple[Lens, Lens] | None = None
    drift: Drift = Drift()
    other_sizes: tuple["StereoRig", ...] = field(default=(), compare=False, repr=False)
    skipped_lenses: tuple[Lens, Lens] | None = field(default=None, compare=False, repr=False)
    least_disparity_px: float | None = field(default=None, compare=False, repr=False)
    size_stated: bool = True
    serial: str | None = None

    def __post_init__(self) -> None:
        width, height = self.size_wh
        if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX):
            raise ToolkitError(f"A rig's image sides must be 1 to {MAX_SIDE_PX} px, not {width}x{height}.")
        object.__setattr__(self, "size_wh", (int(width), int(height)))
        for name in ("fx_px", "fy_px", "cx_px", "cy_px", "baseline_m", "doffs_px"):
            value = float(getattr(self, name))
            positive = name in ("fx_px", "fy_px", "baseline_m")
            if not isfinite(value) or (positive and value <= 0):
                wanted = "a positive" if positive else "a finite"
                raise ToolkitError(f"A rig's {name} must be {wanted} number, not {value}.")
            object.__setattr__(self, name, value)

    @property
    def is_raw(self) -> bool:
        """Whether this rig's images still have to be rectified."""
        return self.lenses is not None

    def as_rectified(self) -> "StereoRig":
        """The rig for images that something else, such as the ZED SDK, has rectified.

        A drift measured on raw images is dropped: it belongs to our own rectification.
        """
        if not self.is_raw:
            return self
        others = tuple(other.as_rectified() for other in self.other_sizes)
        return replace(self.with_drift(Drift()), lenses=None, skipped_lenses=self.lenses, other_sizes=others)

    def with_drift(self, drift: Drift) -> "StereoRig":
        """The rig corrected for `drift`, in place of any earlier correction, at this size only."""
        doffs_px = self.doffs_px + self.drift.disparity_px - drift.disparity_px
        return replace(self, doffs_px=doffs_px, drift=drift, other_sizes=())

    def same_camera(self, other: "StereoRig") -> bool:
        """Whether both are one calibration at one size, whatever drift either corrects."""
        mine, theirs = self.with_drift(Drift()), other.with_drift(Drift())
        alike = replace(theirs, doffs_px=mine.doffs_px, size_stated=mine.size_stated, serial=mine.serial)
        serials = {self.serial, other.serial} - {None}
        return mine == alike and abs(mine.doffs_px - theirs.doffs_px) < 1e-6 and len(serials) < 2

    def for_size(self, size_wh: tuple[int, int]) -> "StereoRig":
        """The rig for views of this size. A calibration is never scaled to fit."""
        width, height = size_wh
        rigs = (self, *self.other_sizes)
        for rig in rigs:
            if rig.size_wh == (width, height):
                return rig
        if not self.size_stated:
            off_centre = np.abs(np.divide(self.size_wh, size_wh) - 1) / 2
            if (off_centre < _OFF_CENTRE).all():
                return replace(self, size_wh=(width, height))
        sizes = ", ".join("{}x{}".format(*rig.size_wh) for rig in rigs)
        widths = {rig.size_wh[0] / width for rig in rigs if rig.size_wh[1] == height}
        fix = "Use the calibration for this size, or images that were not resized or cropped."
        if 0.5 in widths:
            fix = "These look like side-by-side frames: give one of them alone."
        elif 2 in widths:
            fix = "A single image is read as both views side by side: give the right image too."
        raise ToolkitError(
            f"Each view is {width}x{height}, but the calibration is for image size "
            f"{'' if self.size_stated else 'about '}{sizes}. {fix}"
        )

    @overload
    def depth_m(self, disparity_px: float) -> float: ...
    @overload
    def depth_m(self, disparity_px: Array) -> Array: ...
    def depth_m(self, disparity_px: float | Array) -> float | Array:
        """Depth for a disparity; NaN where that is unknown, or at or beyond infinity."""
        return self._reciprocal(disparity_px + self.doffs_px)

    @overload
    def disparity_px(self, depth_m: float) -> float: ...
    @overload
    def disparity_px(self, depth_m: Array) -> Array: ...
    def disparity_px(self, depth_m: float | Array) -> float | Array:
        """Disparity for a depth; NaN where that is unknown or not positive."""
        return self._reciprocal(depth_m) - self.doffs_px

    def _reciprocal(self, values: float | Array) -> float | Array:
        result = self.fx_px * self.baseline_m / np.where(values > 0, values, np.nan)
        return result if result.ndim else float(result)

    def disparity_range_px(self, nearest_m: float) -> tuple[float, float]:
        """The disparities from infinity to `nearest_m`, within a third of the width either way."""
        if not nearest_m > 0:
            raise ToolkitError(f"The nearest distance must be positive, not {nearest_m} m.")
        cap = self.size_wh[0] / 3
        low = min(max(0.0 - self.doffs_px, -cap), cap)
        return low, max(min(self.disparity_px(nearest_m), cap), low)

    def unproject(self, xy_px: ArrayLike, depth_m: ArrayLike) -> Array:
        """Rectified left pixels (..., 2) at depths (...) as points (..., 3) in metres."""
        xy, z = np.asarray(xy_px, np.float64), np.asarray(depth_m, np.float64)
        x = (xy[..., 0] - self.cx_px) * z / self.fx_px
        y = (xy[..., 1] - self.cy_px) * z / self.fy_px
        return np.stack([x, y, np.broadcast_to(z, x.shape)], axis=-1)

    def project(self, points_m: ArrayLike) -> Array:
        """Points (..., 3) in the left camera as rectified left pixels (..., 2)."""
        points = np.asarray(points_m, np.float64)
        plane = points[..., :2] / points[..., 2:]
        return np.asarray(plane * (self.fx_px, self.fy_px) + (self.cx_px, self.cy_px))

    def matrix(self, view: str = "left") -> Array:
        """The matrix (3, 3) of a view's rectified camera, before any drift correction."""
        shift_px = self.doffs_px + self.drift.disparity_px if _is_right(view) else 0.0
        return camera_matrix(self.fx_px, self.fy_px, self.cx_px + shift_px, self.cy_px)

    def rectify_points(self, xy_px: ArrayLike, view: str = "left") -> Array:
        """Pixels (n, 2) of a view as given, moved to where the prepared pair shows them."""
        xy = np.array(xy_px, np.float64).reshape(-1, 2)
        if self.lenses is not None and len(xy):
            xy = self.lenses[_is_right(view)].to_rectified(xy, self.matrix(view))
        return self.drift.undone(xy) if _is_right(view) else xy

    def unrectify_points(self, xy_px: ArrayLike, view: str = "left") -> Array:
        """Pixels (n, 2) of the prepared pair, moved back into the view as given."""
        xy = np.array(xy_px, np.float64).reshape(-1, 2)
        if _is_right(view):
            xy = self.drift.moved(xy)
        if self.lenses is not None and len(xy):
            xy = self.lenses[_is_right(view)].to_raw(xy, self.matrix(view))
        return xy


def zed_mini(size_wh: tuple[int, int] = (1920, 1080)) -> StereoRig:
    """A nominal, rectified ZED Mini: 63 mm of baseline, and 1400 px of focal length at 1080p."""
    width, height = size_wh
    native_px = {(2208, 1242): 1400.0, (1280, 720): 700.0, (672, 376): 350.0}
    focal_px = native_px.get((width, height), 1400.0 * width / 1920)
    return StereoRig(size_wh, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2, 0.063)


def _is_right(view: str) -> bool:
    if view not in ("left", "right"):
        raise ToolkitError(f"A view is 'left' or 'right', not {view!r}.")
    return view == "right"
