"""The transform from the camera to the cutter."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_yaml

_ROUNDING = 0.01  # what a rotation typed to two decimals can be off by
_MAX_OFFSET_M = 5.0
_FORMS = "`matrix` (4 rows of 4), or `translation_m` with `rotation` (3 rows of 3) or `quaternion_xyzw`"


def rigid_transform(matrix: Any, source: str = "The camera-to-tool transform") -> Array:
    """A checked (4, 4) matrix for which tool point = matrix @ camera point, in metres."""
    result = _numbers(matrix, (4, 4), source)
    u, stretch, vt = np.linalg.svd(result[:3, :3])
    if np.abs(stretch - 1).max() > 2 * _ROUNDING or np.linalg.det(u @ vt) < 0:
        raise ToolkitError(f"{source} scales or mirrors: its rotation must be a pure one.")
    if not np.allclose(result[3], (0, 0, 0, 1)):
        raise ToolkitError(f"{source} must end in the row 0 0 0 1, with the translation in the last column.")
    if (offset := np.linalg.norm(result[:3, 3])) > _MAX_OFFSET_M:
        raise ToolkitError(f"{source} puts the tool {offset:g} m from the camera: give metres, not mm.")
    result[:3, :3] = u @ vt
    return result


def read_tool_frame(path: Path) -> Array:
    """The (4, 4) transform in a YAML or JSON file."""
    content = read_yaml(path)
    if isinstance(content, list):
        content = {"matrix": content}
    fields = {str(key).lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
    if set(fields) == {"matrix"}:
        return rigid_transform(fields["matrix"], str(path))
    if set(fields) - {"translation_m"} not in ({"rotation"}, {"quaternion_xyzw"}, set()) or not fields:
        raise ToolkitError(f"{path} is no camera-to-tool transform: give {_FORMS}.")
    matrix = np.eye(4)
    matrix[:3, 3] = _numbers(fields.get("translation_m"), (3,), f"{path}: translation_m")
    if "rotation" in fields:
        matrix[:3, :3] = _numbers(fields["rotation"], (3, 3), f"{path}: rotation")
    if "quaternion_xyzw" in fields:
        quaternion = _numbers(fields["quaternion_xyzw"], (4,), f"{path}: quaternion_xyzw")
        if abs(np.linalg.norm(quaternion) - 1) > _ROUNDING:
            raise ToolkitError(f"{path}: quaternion_xyzw must have length 1.")
        sine = float(np.linalg.norm(quaternion[:3]))
        turn = quaternion[:3] / (sine or 1) * 2 * np.arctan2(sine, quaternion[3])
        matrix[:3, :3] = cv2.Rodrigues(turn)[0]
    return rigid_transform(matrix, str(path))


def _numbers(content: Any, shape: tuple[int, ...], source: str) -> Array:
    try:
        values = np.array(content, np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != shape or not np.isfinite(values).all():
        raise ToolkitError(
            f"{source} must be {' rows of '.join(map(str, shape))} numbers, with decimal points."
        )
    return values
