"""OpenCV's FileStorage, as YAML or XML, under the names that its samples and their users choose."""

import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from toolkit.base.defaults import MAX_SETTINGS_BYTES
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_text
from toolkit.camera.formats.fields import Fields, centred_size, metres, rig_from_projections, yaml_documents
from toolkit.camera.lens import Lens
from toolkit.camera.rectify import rig_from_lenses, turned
from toolkit.camera.rig import StereoRig

_MATRIX = ("M", "K", "cameraMatrix", "camera_matrix", "CM", "mtx")
_DISTORTION = ("D", "distCoeffs", "dist_coeffs", "distortion_coefficients", "dist")
_MAX_BRACKETS = 1000  # OpenCV's parser recurses without a limit


def parse(text: str, path: Path) -> StereoRig:
    """One file, or the intrinsics.* and extrinsics.* that OpenCV's stereo_calib writes side by side."""
    items = _items(text)
    for mine, other in (("intrinsics", "extrinsics"), ("extrinsics", "intrinsics")):
        partner = path.with_name(path.name.replace(mine, other))
        if mine in path.name and partner.is_file():
            items = _items(read_text(partner, MAX_SETTINGS_BYTES)) | items
    return _rig(Fields(items.items()))


def parse_plain(text: str, path: Path) -> StereoRig:
    """The same names with lists for matrices, as Python's json and yaml modules save them."""
    if re.search("^%YAML:", text, re.MULTILINE):
        return parse(text, path)
    return _rig(Fields.from_yaml(next(iter(yaml_documents(text)), {})))


def _rig(fields: Fields) -> StereoRig:
    size_wh = fields.size_wh()
    if not fields.first(*_names(_MATRIX, "left")):
        if fields.first("T", "R1") or not fields.first(*_names(("P",), "left")):
            raise ToolkitError(
                "It has no camera matrices. Give M1, D1, M2, D2 (or K1, K2), R and T, or for rectified "
                "images P1 and P2 alone. An extrinsics file needs its intrinsics file beside it."
            )
        return _projected(fields, size_wh)
    model = (fields.text("distortion_model") + fields.text("model")).lower()
    fisheye = "fisheye" in model or "equidistant" in model or fields.number("fisheye", default=0) != 0
    lenses = [_lens(fields, side, fisheye) for side in ("left", "right")]
    if all(fields.first(*_names((stem,), side)) for stem in "PR" for side in ("left", "right")):
        # The owner's rectified images were made with these, and perhaps with another alpha than ours.
        left, right = (
            turned(lens, fields.matrix(*_names(("R",), side)))
            for lens, side in zip(lenses, ("left", "right"), strict=True)
        )
        return replace(_projected(fields, size_wh), lenses=(left, right))
    rotation = fields.numbers("R", "rotation", "rotation_matrix", counts=(3, 9))
    translation = fields.numbers("T", "translation", "translation_vector", counts=(3,))
    length = float(np.linalg.norm(translation))
    rig = rig_from_lenses(
        size_wh or centred_size((lenses[0].matrix + lenses[1].matrix) / 2),
        lenses[0],
        lenses[1],
        cv2.Rodrigues(rotation)[0] if len(rotation) == 3 else rotation,
        translation * (metres(length) / length),
    )
    return replace(rig, size_stated=size_wh is not None)


def _projected(fields: Fields, size_wh: tuple[int, int] | None) -> StereoRig:
    left, right = (fields.matrix(*_names(("P",), side), columns=4) for side in ("left", "right"))
    return rig_from_projections(left, right, size_wh)


def _lens(fields: Fields, side: str, fisheye: bool) -> Lens:
    matrix = fields.matrix(*_names(_MATRIX, side))
    return Lens.from_matrix(matrix, fields.numbers(*_names(_DISTORTION, side)), fisheye)


def _names(stems: tuple[str, ...], side: str) -> list[str]:
    marks = ("1" if side == "left" else "2", side[0], side)
    after = [f"{stem}{gap}{mark}" for mark in marks for gap in ("", "_") for stem in stems]
    return after + [f"{side}{gap}{stem}" for gap in "_." for stem in stems]


def _items(text: str) -> dict[str, str]:
    """Every top-level number, string, list and matrix as text."""
    indent = max(len(line) - len(line.lstrip()) for line in text.splitlines() or [""])
    if max(len(re.findall(r"[\[{<]|- |: ", text)), indent) > _MAX_BRACKETS:
        raise ToolkitError(f"It has over {_MAX_BRACKETS} entries or levels: save only the stereo result.")
    try:
        bare = re.sub(r"\A(\s*#.*\n)+", "", text).strip()  # OpenCV wants its header first
        storage = cv2.FileStorage(bare + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return {name: _text(storage.getNode(name)) for name in storage.root().keys()}  # noqa: SIM118
    except (cv2.error, SystemError) as error:
        raise ToolkitError("OpenCV cannot parse it: save it again with cv2.FileStorage.") from error


def _text(node: cv2.FileNode) -> str:
    if node.isMap():
        return _text(node.getNode("data"))
    if node.isSeq():
        return " ".join(_text(node.at(index)) for index in range(node.size()))
    return node.string() if node.isString() or node.empty() else repr(node.real())
