"""Stereolabs' factory file, SN<serial>.conf: raw cameras at up to four image sizes."""

import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from toolkit.base.errors import ToolkitError
from toolkit.camera.formats.fields import Fields
from toolkit.camera.lens import Lens
from toolkit.camera.rectify import rig_from_lenses
from toolkit.camera.rig import StereoRig

SIZES_WH = {"FHD": (1920, 1080), "2K": (2208, 1242), "HD": (1280, 720), "VGA": (672, 376)}


def parse(text: str, path: Path) -> StereoRig:
    _, *parts = re.split(r"^[ \t]*\[ *(\w+) *\]", text, flags=re.MULTILINE)
    bodies: dict[str, list[str]] = {}
    for name, body in zip(parts[::2], parts[1::2], strict=True):
        bodies.setdefault(name.upper(), []).append(re.sub(r";.*", "", body))
    sections = {name: Fields.from_lines("\n".join(body), "=", f"[{name}]") for name, body in bodies.items()}
    modes = [mode for mode in SIZES_WH if f"LEFT_CAM_{mode}" in sections] or ["FHD"]
    serial = re.search(r"sn\W?(\d+)", path.stem, re.IGNORECASE)
    rig, *others = (replace(_rig(sections, mode), serial=serial[1] if serial else None) for mode in modes)
    return replace(rig, other_sizes=tuple(others))


def _rig(sections: dict[str, Fields], mode: str) -> StereoRig:
    stereo = _section(sections, "STEREO")
    baseline_mm = stereo.number("Baseline")
    if not 10 <= baseline_mm <= 1000:
        raise ToolkitError(
            f"Baseline is {baseline_mm:g}: it must be in millimetres, about 63 for a ZED Mini."
        )
    ty_mm, tz_mm = (stereo.number(f"{name}_{mode}", name, default=0.0) for name in ("TY", "TZ"))
    angles = [
        stereo.number(f"RX_{mode}", "RX"),
        stereo.number(f"CV_{mode}", f"RY_{mode}", "CV", "RY"),
        stereo.number(f"RZ_{mode}", "RZ"),
    ]
    left, right = (_lens(sections, side, mode) for side in ("LEFT", "RIGHT"))
    translation_m = np.array([-baseline_mm, ty_mm, tz_mm]) / 1000
    return rig_from_lenses(SIZES_WH[mode], left, right, cv2.Rodrigues(np.array(angles))[0], translation_m)


def _lens(sections: dict[str, Fields], side: str, mode: str) -> Lens:
    camera = _section(sections, f"{side}_CAM_{mode}")
    terms = sections.get(f"{side}_DISTO", camera)
    if not any(terms.number(name, default=0.0) for name in ("k1", "k2")):
        terms = camera
    fisheye = "k4" in terms and not terms.first("p1", "p2", "k5", "k6")
    names = "k1 k2 k3 k4" if fisheye else "k1 k2 p1 p2 k3 k4 k5 k6"
    distortion = tuple(terms.number(name, default=0.0) for name in names.split())
    fx, fy, cx, cy = (camera.number(name) for name in ("fx", "fy", "cx", "cy"))
    return Lens(fx, fy, cx, cy, distortion, fisheye)


def _section(sections: dict[str, Fields], name: str) -> Fields:
    if name not in sections:
        raise ToolkitError(f"It has no [{name}]: copy the camera's whole factory file again.")
    return sections[name]
