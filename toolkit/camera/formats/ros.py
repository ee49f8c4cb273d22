"""ROS camera_info: camera_calibration's left.yaml and right.yaml, or the two topics echoed to files."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from toolkit.base.defaults import MAX_SETTINGS_BYTES
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_text
from toolkit.camera.formats.fields import Fields, rig_from_projections, yaml_documents
from toolkit.camera.lens import Lens
from toolkit.camera.rectify import turned
from toolkit.camera.rig import StereoRig

_FISHEYE = {"plumb_bob": False, "rational_polynomial": False, "": False, "equidistant": True, "fisheye": True}


def parse(text: str, path: Path) -> StereoRig:
    """Either camera's file, with the other's beside it, or one file that holds both."""
    infos = _infos(text)
    if len({_offset(info) for info in infos}) == 1:
        infos = [infos[0], _infos(read_text(_partner(path), MAX_SETTINGS_BYTES))[0]]
    return rig_from_infos(sorted(infos, key=lambda info: abs(_offset(info))))


def rig_from_infos(infos: list[dict[str, Any]]) -> StereoRig:
    """The rig of the left camera's info, which comes first, and the right's. Values are text."""
    left, right = Fields.from_yaml(infos[0]), Fields.from_yaml(infos[-1])
    projections = [fields.matrix("projection_matrix", "P", columns=4) for fields in (left, right)]
    if left.size_wh() != right.size_wh():
        raise ToolkitError("Its two cameras have different image sizes: give the files of one calibration.")
    rig = rig_from_projections(projections[0], projections[1], left.size_wh())
    lenses = _lens(infos[0]), _lens(infos[-1])
    untouched = all(
        not lens.fisheye
        and not any(lens.distortion + lens.rotation)
        and np.allclose(lens.matrix, projection[:, :3])
        for lens, projection in zip(lenses, projections, strict=True)
    )
    return rig if untouched else replace(rig, lenses=lenses)


def _partner(path: Path) -> Path:
    path = path.absolute()
    partner = _mirrored(path)
    if partner is None and (folder := _mirrored(path.parent)):
        partner = _mirrored(folder / path.name) or folder / path.name
    if partner is None or not partner.is_file():
        raise ToolkitError(
            "It describes one camera. Keep the other's file beside it, with file or folder names that "
            "differ only in 'left' and 'right', such as left.yaml and right.yaml."
        )
    return partner


def _mirrored(path: Path) -> Path | None:
    """The neighbour whose name has 'left' for 'right' and the reverse, in any case."""
    swap = {"left": "right", "right": "left"}
    name = re.sub("left|right", lambda word: swap[word[0]], path.name.lower())
    return next((p for p in path.parent.iterdir() if p.name.lower() == name != path.name.lower()), None)


def _infos(text: str) -> list[dict[str, Any]]:
    documents = yaml_documents(text)
    nested = [value for document in documents for value in document.values() if isinstance(value, dict)]
    infos = [info for info in documents + nested if {"projection_matrix", "P", "p"} & info.keys()]
    if not infos:
        raise ToolkitError("It has no projection_matrix: give the files that camera_calibration saves.")
    return infos


def _offset(info: dict[str, Any]) -> float:
    """Minus focal length times baseline: zero for the left camera."""
    return float(Fields.from_yaml(info).matrix("projection_matrix", "P", columns=4)[0, 3])


def _lens(info: dict[str, Any]) -> Lens:
    fields, model = Fields.from_yaml(info), info.get("distortion_model", "")
    if not isinstance(model, str) or model.lower() not in _FISHEYE:
        raise ToolkitError(f"Its distortion_model must be one of {', '.join(filter(None, _FISHEYE))}.")
    distortion = fields.numbers("distortion_coefficients", "D")
    matrix = fields.matrix("camera_matrix", "K")
    lens = Lens.from_matrix(matrix, distortion if len(distortion) else np.zeros(4), _FISHEYE[model.lower()])
    return turned(lens, fields.matrix("rectification_matrix", "R"))
