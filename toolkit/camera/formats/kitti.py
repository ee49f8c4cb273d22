"""KITTI's calib files of 2012 (P0 to P3) and 2015 (P_rect_00 to P_rect_03). Its images are rectified."""

from pathlib import Path

from toolkit.camera.formats.fields import Fields, rig_from_projections
from toolkit.camera.rig import StereoRig


def parse(text: str, path: Path) -> StereoRig:
    """The colour cameras 2 and 3, or the grey 0 and 1 where the file has no others."""
    fields = Fields.from_lines(text, ":")
    first = 2 if fields.first("P_rect_02", "P2") else 0
    left, right = (fields.matrix(f"P_rect_0{n}", f"P{n}", columns=4) for n in (first, first + 1))
    size_wh = None
    if f"S_rect_0{first}" in fields:
        width, height = fields.numbers(f"S_rect_0{first}", counts=(2,))
        size_wh = int(width), int(height)
    return rig_from_projections(left, right, size_wh)
