"""One pair's disparity maps and their errors, as small pictures on shared scales."""

from typing import Any

import cv2
import numpy as np

from toolkit.annotations.outline import BRANCH
from toolkit.base.arrays import Array
from toolkit.base.images import colour_map
from toolkit.datasets.stereo.sample import StereoSample
from toolkit.evaluation.report.exhibits import Box, cropped, data_uri
from toolkit.stereo.metrics import fill_holes
from toolkit.stereo.pictures import colour_limits

ERROR_STEPS_PX = (1, 2, 3)
ERROR_COLOURS = ((49, 84, 160), (171, 217, 233), (253, 190, 97), (215, 48, 39))
_CLOSE_UP_WH = (320, 180)
_SPARSE_SHARE = 0.5


def tile(picture_rgb: Array, box: Box | None = None) -> str:
    """A picture, or a box of it with its pixels kept sharp, for an `img` element."""
    height, width = picture_rgb.shape[:2]
    interpolation = cv2.INTER_NEAREST if box else cv2.INTER_AREA
    return data_uri(cropped(picture_rgb, box or (0, 0, width, height), interpolation))


def ramp() -> str:
    """The disparity colours from low to high."""
    return data_uri(colour_map(np.tile(np.arange(256.0), (8, 1)), 0, 255))


class Gallery:
    """The truth sets the colours, so that a wrong map looks wrong. Failing that, the first map does."""

    def __init__(self, sample: StereoSample, truth_px: Array | None, maps: dict[str, Array]) -> None:
        self._sample, self._truth_px, self._maps = sample, truth_px, maps
        whole_px = next(iter(maps.values())) if sample.disparity_px is None else sample.disparity_px
        low, high = colour_limits(whole_px)
        self._limits = low, high if truth_px is None else max(high, colour_limits(truth_px)[1])
        self._box = _close_up(sample)

    def tiles(self) -> dict[str, Any]:
        columns = [{"title": "left view", "map": self._both(self._sample.left), "error": None}]
        if self._truth_px is not None:
            truth_rgb = self._thickened(colour_map(self._truth_px, *self._limits))
            columns.append({"title": "truth", "map": self._both(truth_rgb), "error": None})
        for name, found_px in self._maps.items():
            picture = self._both(colour_map(found_px, *self._limits))
            columns.append({"title": name, "map": picture, "error": self._error(found_px)})
        return {"limits_px": self._limits, "columns": columns}

    def _both(self, picture_rgb: Array) -> list[str]:
        return [tile(picture_rgb), *([tile(picture_rgb, self._box)] if self._box else [])]

    def _error(self, found_px: Array) -> list[str] | None:
        if self._truth_px is None:
            return None
        error_px = np.abs(fill_holes(found_px) - self._truth_px)
        steps = 1 + sum(error_px > step_px for step_px in ERROR_STEPS_PX)
        colours = np.array([(0, 0, 0), *ERROR_COLOURS], np.uint8)
        return self._both(self._thickened(colours[steps * np.isfinite(error_px)]))

    def _thickened(self, picture_rgb: Array) -> Array:
        """Lidar's lone points would fade away when the picture shrinks."""
        known = None if self._sample.disparity_px is None else np.isfinite(self._sample.disparity_px)
        if known is None or known.mean() > _SPARSE_SHARE:
            return picture_rgb
        return np.where(known[..., None], picture_rgb, cv2.dilate(picture_rgb, np.ones((3, 3), np.uint8)))


def _close_up(sample: StereoSample) -> Box | None:
    """A box on the middle of the largest branch."""
    if sample.instances is None or sample.size_wh[0] < 2 * _CLOSE_UP_WH[0]:
        return None
    branches = [n for n, outline in enumerate(sample.outlines, 1) if outline.label == BRANCH]
    largest = max(branches, key=lambda number: sample.outlines[number - 1].area_px, default=-1)
    points = np.argwhere(sample.instances == largest)[:, ::-1]
    if not len(points):
        return None
    size = np.minimum(_CLOSE_UP_WH, sample.size_wh)
    left, top = np.clip(points[len(points) // 2] - size // 2, 0, sample.size_wh - size)
    return int(left), int(top), int(size[0]), int(size[1])
