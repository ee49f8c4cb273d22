"""Reads any calibration file that we know, by its content, and writes our own."""

import re
from collections.abc import Callable
from pathlib import Path

from toolkit.base.defaults import MAX_SETTINGS_BYTES
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_text, write_json
from toolkit.camera.formats import kitti, middlebury, native, opencv, ros, zed
from toolkit.camera.rig import StereoRig

_FLAGS = re.IGNORECASE | re.MULTILINE

# The first pattern that occurs in a file chooses its reader, which gets the text and the path.
FORMATS: dict[str, tuple[str, Callable[[str, Path], StereoRig]]] = {
    "ZED SN*.conf": (r"^[ \t]*\[ *(STEREO|LEFT_CAM_\w+) *\]", zed.parse),
    "Middlebury calib.txt": (r"^[ \t]*cam[01][ \t]*=", middlebury.parse),
    "OpenCV YAML or XML": (r"opencv[-_](matrix|storage)", opencv.parse),
    "KITTI": (r"^[ \t]*P(_rect_0)?[0-3][ \t]*:[ \t]*[-+\d]", kitti.parse),
    "ROS camera_info": (r"^[ \t]*(projection_matrix|P)[ \t]*:", ros.parse),
    "our own JSON": (r'"baseline_m"', native.parse),
    "OpenCV's matrices as plain YAML or JSON": (r'\b(T|translation\w*|P2)"?[ \t]*:', opencv.parse_plain),
}
_BASELINES_M = (0.015, 2.0)
_FOCAL_WIDTHS = (0.1, 30.0)  # from a fisheye to a long telephoto lens


def read_calibration(path: Path | str) -> StereoRig:
    """The rig that a file describes. Of a ZED's image sizes it is 1080p, and carries the others."""
    path = Path(path)
    text = "\n".join(read_text(path, MAX_SETTINGS_BYTES).splitlines())
    for name, (pattern, parse) in FORMATS.items():
        if re.search(pattern, text, _FLAGS):
            try:
                return plausible(parse(text, path))
            except ToolkitError as error:
                raise ToolkitError(f"{path} is no usable calibration ({name}). {error}") from error
    raise ToolkitError(f"{path} is not a stereo calibration. Give one of: {', '.join(FORMATS)}.")


def plausible(rig: StereoRig) -> StereoRig:
    """Refuses a wrong unit, which would scale every distance and which no image could reveal."""
    if not _BASELINES_M[0] <= rig.baseline_m <= _BASELINES_M[1]:
        raise ToolkitError(
            f"Its baseline reads as {1000 * rig.baseline_m:g} mm, where a ZED Mini has 63: check the unit."
        )
    if not _FOCAL_WIDTHS[0] <= rig.fx_px / rig.size_wh[0] <= _FOCAL_WIDTHS[1]:
        raise ToolkitError(
            f"Its focal length is {rig.fx_px:g} for images {rig.size_wh[0]} px wide: give it in pixels."
        )
    return rig


def write_calibration(path: Path, rig: StereoRig) -> None:
    """Saves the whole rig as our JSON, which `read_calibration` gives back exactly."""
    write_json(path, native.rig_to_json(rig))
