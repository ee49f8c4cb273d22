"""Middlebury's and ETH3D's calib.txt: rectified cameras, a baseline in millimetres, and doffs."""

from dataclasses import replace
from pathlib import Path

from toolkit.base.errors import ToolkitError
from toolkit.camera.formats.fields import Fields, check_rectified, rectified_rig
from toolkit.camera.rig import StereoRig


def parse(text: str, path: Path) -> StereoRig:
    fields = Fields.from_lines(text, "=")
    left = fields.matrix("cam0")
    right = fields.matrix("cam1") if "cam1" in fields else left
    check_rectified(left, right)
    baseline_mm = fields.number("baseline")
    if baseline_mm < 2:
        raise ToolkitError(f"The baseline is {baseline_mm:g}: give it in millimetres, such as 63.")
    return replace(
        rectified_rig(left, baseline_mm / 1000, fields.size_wh()),
        doffs_px=fields.number("doffs", default=right[0, 2] - left[0, 2]),
        least_disparity_px=fields.number("vmin") if "vmin" in fields else None,
    )
