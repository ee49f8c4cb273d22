"""Any stereo network in an ONNX file, as its makers export it."""

from itertools import pairwise, product
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import psutil
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from toolkit.base import files
from toolkit.base.arrays import Array
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.base.onnx import Port, open_session
from toolkit.stereo.learned import NOISE_PX, LearnedMatcher, note_once
from toolkit.stereo.networks.table import IMAGENET_MEAN, IMAGENET_STD

_MULTIPLE = 32
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
_SCALES = {
    "0-255": (0, 1),
    "0-1": (0, 255),
    "signed": (127.5, 127.5),
    "imagenet": (IMAGENET_MEAN, IMAGENET_STD),
}
_USUAL_RANGE_PX = 192
_CONTEXT_PX = 32  # of a tile's edge, left to its neighbour


class OnnxOptions(BaseModel):
    """What a file does not say about itself.

    Attributes:
        input: how pixel values are scaled. None goes by the inputs' names.
        fit: how a pair gets to a fixed size: as a whole, or in tiles at full resolution.
        max_disparity_px: the network's range, in its own pixels.
        multiple, min_width_px: what a file of free size needs of an image's sides.
        bytes_per_px: about the memory that it takes.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    input: Literal["0-255", "0-1", "signed", "imagenet"] | None = None
    fit: Literal["resize", "tile"] = "resize"
    max_disparity_px: PositiveFloat | None = None
    multiple: int = Field(_MULTIPLE, ge=1, le=1024)
    min_width_px: int = Field(1, ge=1, le=8192)
    bytes_per_px: int = Field(0, ge=0)


class OnnxMatcher(LearnedMatcher):
    """For two (N, 3, H, W) RGB inputs and a disparity output of their size."""

    def __init__(self, path: Path, options: dict[str, Any] | None = None) -> None:
        super().__init__(str(path))
        self._session = open_session(path)
        recorded = {
            key.removeprefix("bt."): v for key, v in self._session.metadata.items() if key[:3] == "bt."
        }
        own = {key: recorded[key] for key in OnnxOptions.model_fields.keys() - {"input"} if key in recorded}
        self._options = files.validate(own | (options or {}), OnnxOptions, f"An option of {path}")
        self._ports = _views(path, self._session.inputs)
        # Fast-FoundationStereo leaves the scaling to its caller. The other makers' files do their own.
        scaling = self._options.input or ("imagenet" if self._ports[0].name == "left_image" else "0-255")
        self._mean, self._std = (np.array(values, np.float32) for values in _SCALES[scaling])
        self.max_disparity_px = self._options.max_disparity_px
        if not (self._options.input or "bt.input" in self._session.metadata):
            note_once(f"{path.name} gets RGB scaled as input={scaling}, going by the names of its inputs.")

    def predict(self, left: Array, right: Array) -> Array:
        size_hw = left.shape[:2]
        fixed_hw = self._ports[0].shape[2:]
        least_hw, multiple = (size_hw[0], max(size_hw[1], self._options.min_width_px)), self._options.multiple
        model_hw = [fixed or side + -side % multiple for fixed, side in zip(fixed_hw, least_hw, strict=True)]
        needed_bytes = self._options.bytes_per_px * model_hw[0] * model_hw[1]
        if needed_bytes > psutil.virtual_memory().available:
            raise ToolkitError(
                f"{self.source} needs about {needed_bytes / 1e9:.1f} GB for this pair, and less is free: "
                "export it with a small --size, such as 640x384, and it works in tiles."
            )
        stretch = 1.0
        spare_px = np.subtract(model_hw, size_hw)
        if not any(fixed_hw) or ((spare_px >= 0) & (spare_px < _MULTIPLE)).all():
            found = self._padded(left, right, model_hw)
        elif self._options.fit == "tile":
            found = self._tiled(left, right, model_hw)
        else:
            found, stretch = self._resized(left, right, model_hw), size_hw[1] / model_hw[1]
        if self._options.max_disparity_px:
            self.max_disparity_px = self._options.max_disparity_px * stretch
        return found * (-stretch if _is_flow(found) else stretch)

    def _resized(self, left: Array, right: Array, model_hw: list[int]) -> Array:
        height, width = left.shape[:2]
        shrinks = model_hw[1] < width
        if shrinks:
            note_once(
                f"{self.source} takes {model_hw[1]}x{model_hw[0]}, so {width}x{height} views are shrunk. Add "
                "',fit=tile' to its name to keep thin branches at full resolution."
            )
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        found = self._run(*(cv2.resize(view, model_hw[::-1], interpolation=method) for view in (left, right)))
        smooth, sharp = (
            cv2.resize(found, (width, height), interpolation=method)
            for method in (cv2.INTER_LINEAR, cv2.INTER_NEAREST_EXACT)
        )
        return np.where(np.abs(smooth - sharp) < 0.5, smooth, sharp)  # no made-up depths across an edge

    def _tiled(self, left: Array, right: Array, model_hw: list[int]) -> Array:
        """A tile's first columns match outside it, so they are left to the tile before."""
        lead_px = min(int(self._options.max_disparity_px or _USUAL_RANGE_PX), model_hw[1] // 2)
        rows = _tiles(left.shape[0], model_hw[0], 0)
        columns = _tiles(left.shape[1], model_hw[1], lead_px)
        found = np.empty(left.shape[:2], np.float32)
        for (y, top, bottom), (x, first, last) in track(list(product(rows, columns)), "Matching tiles"):
            window = np.s_[y : y + model_hw[0], x : x + model_hw[1]]
            tile = self._padded(left[window], right[window], model_hw)
            found[top:bottom, first:last] = tile[top - y : bottom - y, first - x : last - x]
        return found

    def _padded(self, left: Array, right: Array, model_hw: list[int]) -> Array:
        height, width = left.shape[:2]
        margins = ((0, model_hw[0] - height), (0, model_hw[1] - width), (0, 0))
        return self._run(np.pad(left, margins, "edge"), np.pad(right, margins, "edge"))[:height, :width]

    def _run(self, *views: Array) -> Array:
        feed = {}
        for port, view in zip(self._ports, views, strict=True):
            planes = ((view - self._mean) / self._std).transpose(2, 0, 1)
            feed[port.name] = np.repeat(planes[None], port.shape[0] or 1, 0).astype(_TYPES[port.type], "C")
        size_hw = views[0].shape[:2]
        outputs = list(zip(self._session.outputs, map(np.asarray, self._session.run(feed)), strict=True))
        maps = {
            port.name: value
            for port, value in outputs
            if value.shape[-2:] == size_hw and value.shape[1:-2] in ((), (1,))
        }
        names = [name for name in maps if "disp" in name.lower()] or list(maps)
        if not names or (len(names) > 1 and "disp" not in names[0].lower()):
            given = ", ".join(f"{port.name} {value.shape}" for port, value in outputs)
            raise ToolkitError(
                f"{self.source} gives {given}. Export it with one map of its inputs' size, or name that "
                "output 'disparity'."
            )
        name = next((name for name in names if name.lower() in ("disp", "disparity")), names[-1])
        return maps[name].reshape(-1, *size_hw)[0].astype(np.float32)


def _is_flow(found: Array) -> bool:
    """RAFT-Stereo and its kin give minus the disparity. The sky lies on both sides of 0, and has no vote."""
    return bool(np.count_nonzero(found < -NOISE_PX) > 9 * np.count_nonzero(found > NOISE_PX))


def _views(path: Path, inputs: list[Port]) -> list[Port]:
    """The left input and the right one: by their names, or else in their order."""
    images = [p for p in inputs if len(p.shape) == 4 and p.shape[1] in (3, None) and p.type in _TYPES]
    if len(inputs) != 2 or len(images) != 2 or images[0].shape != images[1].shape:
        taken = ", ".join(f"{port.name} {port.shape}" for port in inputs)
        raise ToolkitError(
            f"{path} is no stereo network: it takes {taken}, and not two float images of (N, 3, H, W). "
            "Export the whole network as one file."
        )
    return sorted(images, key=lambda port: "right" in port.name.lower())


def _tiles(length: int, size: int, lead: int) -> list[tuple[int, int, int]]:
    """Along one axis: where each tile starts, and the start and end of the part of it that is kept."""
    if length <= size:
        return [(0, 0, length)]
    context = min(_CONTEXT_PX, size // 8)
    count = -((size - length) // (size - lead - 2 * context)) + 1
    starts = np.linspace(0, length - size, count).round().astype(int).tolist()
    joins = [0, *((start + lead + before + size) // 2 for before, start in pairwise(starts)), length]
    return [(start, *kept) for start, kept in zip(starts, pairwise(joins), strict=True)]
