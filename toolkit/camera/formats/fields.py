"""Named numbers of a calibration file, and the rigs that projection matrices describe."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.files import check_yaml_size, parse_number, plain_spaces
from toolkit.camera.rig import StereoRig

_MAX_ITEMS = 32  # more than any matrix or distortion model has


class Fields:
    """The values of a file or a section as text, by names in any case."""

    def __init__(self, items: Iterable[tuple[str, str]], where: str = "The file") -> None:
        self._where = where
        self._values: dict[str, list[str]] = {}
        for name, value in items:
            self._values.setdefault(name.strip().lower(), []).append(value.strip())

    @classmethod
    def from_lines(cls, text: str, separator: str, where: str = "The file") -> "Fields":
        """From `name <separator> value` lines. Other lines, and comments after #, are skipped."""
        parts = (line.partition("#")[0].partition(separator) for line in text.split("\n"))
        return cls(((name, value) for name, found, value in parts if found), where)

    @classmethod
    def from_yaml(cls, document: dict[str, Any]) -> "Fields":
        """From one of `yaml_documents`, whose matrices are lists, lists of rows, or have a `data` list."""

        def items(value: Any) -> list[Any]:
            return value[:_MAX_ITEMS] if isinstance(value, list) else [value]

        def text(value: Any) -> str:
            rows = items(value.get("data", "") if isinstance(value, dict) else value)
            return " ".join(item if isinstance(item, str) else "?" for row in rows for item in items(row))

        return cls((name, text(value)) for name, value in document.items())

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._values

    def first(self, *names: str) -> str | None:
        """The first of these names that is there."""
        return next((name for name in names if name in self), None)

    def text(self, name: str) -> str:
        """The value as written; empty where there is none."""
        return self._values.get(name.lower(), [""])[0]

    def numbers(self, *names: str, counts: tuple[int, ...] = ()) -> Array:
        """The numbers of the first name that is there, which must be one of `counts` many."""
        name = self.first(*names)
        if name is None:
            raise ToolkitError(f"{self._where} has no {' or '.join(names[:3])}: is the file cut short?")
        text, *repeats = self._values[name.lower()]
        if any(repeat != text for repeat in repeats):
            raise ToolkitError(f"{self._where} gives {name} twice, with different values: keep one.")
        # Beside decimal points, a comma can only separate.
        words = re.findall(r"[^\s;\[\]\"']+", text.replace(",", " ") if "." in text else text)
        try:
            values = [parse_number(word.strip(",")) for word in words]
        except ValueError as error:
            raise ToolkitError(f"{self._where} has {name} = {text[:60]!r}, which is not a number.") from error
        if counts and len(values) not in counts:
            wanted = " or ".join(map(str, counts))
            raise ToolkitError(f"{self._where} has {len(values)} numbers for {name}, not {wanted}.")
        return np.array(values)

    def number(self, *names: str, default: float | None = None) -> float:
        if default is not None and self.first(*names) is None:
            return default
        return float(self.numbers(*names, counts=(1,))[0])

    def matrix(self, *names: str, columns: int = 3) -> Array:
        return self.numbers(*names, counts=(3 * columns,)).reshape(3, columns)

    def size_wh(self) -> tuple[int, int] | None:
        """The image size, under any of its usual names."""
        if name := self.first("image_size", "imageSize", "size", "resolution"):
            width, height = self.numbers(name, counts=(2,))
        elif name := self.first("width", "image_width", "imageWidth", "Camera.width"):
            width, height = self.number(name), self.number(re.sub("width", "height", name.lower()))
        else:
            return None
        return int(width), int(height)


def yaml_documents(text: str) -> list[dict[str, Any]]:
    """The mappings in YAML or JSON. Every value stays text: YAML would not take 1e-05 for a number."""
    import yaml

    text = plain_spaces(text).expandtabs()
    try:
        check_yaml_size(text)
        documents = list(yaml.load_all(text, yaml.BaseLoader))
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise ToolkitError(f"It is not valid YAML: mend it. {error}") from error
    return [document for document in documents if isinstance(document, dict)]


def centred_size(matrix: Array) -> tuple[int, int]:
    """The size of an image whose middle is this camera's principal point."""
    width, height = np.clip(2 * matrix[:2, 2] + 1, 0, 1e6).round()
    return int(width), int(height)


def metres(baseline: float) -> float:
    """A baseline of unstated unit. Rigs are 20 mm to 1.5 m wide, so metres and millimetres differ."""
    if 0.02 <= baseline <= 1.5:
        return baseline
    if 20 <= baseline <= 1500:
        return baseline / 1000
    raise ToolkitError(
        f"The baseline is {baseline:.4g}, which is plausible neither in metres nor in millimetres: "
        "calibrate with the board's true square size, in one of those, and the left camera first."
    )


def rig_from_projections(left: Array, right: Array, size_wh: tuple[int, int] | None) -> StereoRig:
    """The rig of two rectified projection matrices (3, 4)."""
    check_rectified(left, right)
    baseline_m = metres((left[0, 3] - right[0, 3]) / left[0, 0])
    return replace(rectified_rig(left, baseline_m, size_wh), doffs_px=right[0, 2] - left[0, 2])


def rectified_rig(left: Array, baseline_m: float, size_wh: tuple[int, int] | None) -> StereoRig:
    """The rig of a rectified left camera's matrix."""
    size = size_wh or centred_size(left)
    return StereoRig(
        size, left[0, 0], left[1, 1], left[0, 2], left[1, 2], baseline_m, size_stated=bool(size_wh)
    )


def check_rectified(left: Array, right: Array) -> None:
    """Refuses two camera matrices that cannot be those of a rectified pair."""
    shared = ([0, 1, 1], [0, 1, 2])
    if left[0, 0] <= 0 or not np.allclose(left[shared], right[shared], rtol=0, atol=0.5):
        raise ToolkitError(
            "Rectified cameras share fx, fy and cy, with a positive focal length, but these have "
            f"{left[shared].tolist()} and {right[shared].tolist()}: calibrate the two as a stereo pair."
        )
