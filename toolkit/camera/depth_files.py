"""Depth maps as cameras and scripts save them, and the calibration of a single RGB-D camera."""

import io
import re
from pathlib import Path

import numpy as np

from toolkit.base import files, images
from toolkit.base.arrays import Array
from toolkit.base.defaults import MAX_IMAGE_PIXELS, MAX_SETTINGS_BYTES
from toolkit.base.errors import ToolkitError
from toolkit.camera.calibration import read_calibration
from toolkit.camera.formats.fields import Fields, rectified_rig, yaml_documents
from toolkit.camera.lens import camera_matrix
from toolkit.camera.rgbd import CUT_OFF_M, D435_BASELINE_M, check_depth
from toolkit.camera.rig import StereoRig

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".pfm", ".npy")
_UNITS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_NEAREST_SCENE_M = 0.1
_FARTHEST_SCENE_M = 64.0
_MATRIX_NAMES = ("camera_matrix", "cameraMatrix", "K", "intrinsic_matrix")


def parse_unit(text: str | None) -> float | None:
    """The metres in one step of a depth file, from m, cm, mm, or a number of metres."""
    if text is None:
        return None
    try:
        unit_m = _UNITS_M.get(text.strip().lower()) or files.parse_number(text)
    except ValueError:
        unit_m = 0
    if not 1e-6 <= unit_m <= 1:
        raise ToolkitError(
            f"--depth-unit {text} is no unit: give m, cm, mm, or metres a step such as 0.0001."
        )
    return unit_m


def read_values(path: Path) -> Array:
    """The numbers in a PFM, NumPy or image file, as stored."""
    if path.suffix.lower() == ".pfm":
        return images.read_pfm(path)
    if path.suffix.lower() != ".npy":
        return images.read_image(path, unchanged=True)
    content = files.read_bytes(path, 8 * MAX_IMAGE_PIXELS)
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False).squeeze()
    except Exception as error:  # a damaged header raises whatever its parser meets
        raise ToolkitError(f"{path} is cut short, or no NumPy array of numbers: save it again.") from error


def read_depth(path: Path, image: Array, unit_m: float | None = None, may_be_empty: bool = False) -> Array:
    """The depth of `image` as `check_depth` gives it. 16-bit images hold millimetres, and floats metres."""
    values = read_values(path)
    if values.dtype.kind not in "fiu":
        raise ToolkitError(f"{path} holds {values.dtype} values, which are no depths: save them as floats.")
    if values.dtype.itemsize == 1:
        raise ToolkitError(
            f"{path} has 8 bits, so it is a preview or a photograph and holds no distances. Give the 16-bit "
            "PNG, PFM or NumPy file. A right view needs its stereo calibration, with --calib."
        )
    if values.ndim == 3 and values.shape[2] in (3, 4) and (values[..., :3] == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2:
        raise ToolkitError(f"{path} has the shape {values.shape}: a depth map has one number a pixel.")
    whole = values.dtype.kind != "f"
    if unit_m is None and whole and path.suffix.lower() == ".npy":
        raise ToolkitError(
            f"{path} holds whole numbers, which are hardly metres: give --depth-unit, such as mm."
        )
    scale = unit_m or (0.001 if whole else 1.0)
    depth_m = values.astype(np.float64) * scale
    if values.dtype == np.uint16:
        depth_m[values == 65535] = 0  # some cameras mark holes so
    checked_m = check_depth(image, depth_m, str(path))
    readings_m = depth_m[np.isfinite(depth_m) & (depth_m > 0)]
    if readings_m.size:
        _check_scale(path, readings_m, scale, stated=unit_m is not None)
    if not may_be_empty and np.isnan(checked_m).all():
        raise ToolkitError(
            f"{path} has no reading within {CUT_OFF_M:g} m, so no wood could get a distance: "
            "check the file and --depth-unit."
        )
    return checked_m


def _check_scale(path: Path, readings_m: Array, scale: float, stated: bool) -> None:
    middle_m = float(np.quantile(readings_m, 0.25))
    stretched = scale == 0.001 and not stated and not (np.rint(readings_m * 1000) % 257).any()
    if (stretched and np.ptp(readings_m)) or (scale == 0.001 and not stated and readings_m.max() < 0.2555):
        raise ToolkitError(
            f"{path} has only the 256 levels of an 8-bit preview: give the camera's own depth file, or "
            "--depth-unit if these are distances."
        )
    if not _NEAREST_SCENE_M <= middle_m <= _FARTHEST_SCENE_M:
        raise ToolkitError(
            f"{path} puts the scene at about {middle_m:.3g} m, read in steps of {scale:g} m: "
            "give its unit with --depth-unit."
        )


def read_camera(path: Path) -> StereoRig:
    """A colour camera's intrinsics, alone or as the rectified left view of a stereo calibration."""
    try:
        return read_calibration(path).as_rectified()
    except ToolkitError as error:
        try:
            text = re.sub(r"\A%YAML.*", "", files.read_text(path, MAX_SETTINGS_BYTES))
            return _single_camera(Fields.from_yaml((yaml_documents(text) or [{}])[0]))
        except ToolkitError as cause:
            raise ToolkitError(
                f"{error} For one RGB-D camera, give YAML or JSON with width, height, "
                f"fx, fy, cx and cy in pixels. Read as that: {cause}"
            ) from None


def _single_camera(fields: Fields) -> StereoRig:
    """ROS and OpenCV give a matrix, Open3D its transpose, and RealSense four numbers."""
    if fields.first(*_MATRIX_NAMES):
        matrix = fields.matrix(*_MATRIX_NAMES)
        matrix = matrix.T if "intrinsic_matrix" in fields and matrix[2, 0] else matrix
    else:
        matrix = camera_matrix(*(fields.number(*n) for n in (("fx",), ("fy",), ("cx", "ppx"), ("cy", "ppy"))))
    rig = rectified_rig(matrix, D435_BASELINE_M, fields.size_wh())
    if not 0.1 < rig.fx_px / rig.size_wh[0] < 30 or not 0.5 < rig.fx_px / rig.fy_px < 2:
        raise ToolkitError("Its focal lengths are not in pixels.")
    return rig
