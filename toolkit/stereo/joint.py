"""The joint network as a matcher. The same pass gives ridge's maps, which its segmentor reads."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.base.onnx import open_session
from toolkit.base.planes import PAD_VALUE, padded_planes, working_size_wh
from toolkit.camera.pair import StereoPair
from toolkit.stereo.joint_layout import HIGHEST_PX, INPUTS, LONG_SIDE_KEY, OUTPUTS, SHIPPED_WEIGHTS

MIN_CONFIDENCE = 0.5
_SLACK_PX = 1.0  # at working size: the sky falls on both sides of the range's end
_REACH_PX = HIGHEST_PX - 3  # a peak needs levels on both sides


@dataclass(frozen=True)
class Prediction:
    """One pass. `maps` are ridge's; the other two are at working size, in pixels of the full views."""

    maps: Array
    disparity_px: Array
    confidence: Array


class JointMatcher:
    """Dense disparity, NaN wherever the network doubts that it is within 2 px at 1080p."""

    def __init__(self, weights: Path = SHIPPED_WEIGHTS, min_confidence: float = MIN_CONFIDENCE) -> None:
        self.session = open_session(weights)
        long_side = self.session.metadata.get(LONG_SIDE_KEY, "")
        if not long_side.isdecimal() or tuple(port.name for port in self.session.outputs) != OUTPUTS:
            raise ToolkitError(f"{weights} is not a joint model: give the best.onnx of `bt train joint`.")
        self.long_side_px, self.min_confidence = int(long_side), min_confidence

    def __call__(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        return self.disparity_map(self.predict(pair, range_px), pair, range_px)

    def predict(self, pair: StereoPair, range_px: tuple[float, float]) -> Prediction:
        """One pass, and a second on smaller views if the range is wider than the network's."""
        low_px, high_px = range_px
        fine = self._pass(pair, low_px, self.long_side_px)
        working_hw = fine.disparity_px.shape
        reach_px = _REACH_PX * pair.left.shape[1] / working_hw[1]
        if high_px - low_px <= reach_px:
            return fine
        coarse = self._pass(pair, low_px, max(working_hw) * reach_px / (high_px - low_px))
        disparity_px, confidence = (
            _enlarged(a, working_hw) for a in (coarse.disparity_px, coarse.confidence)
        )
        near = (disparity_px > low_px + reach_px) & (confidence > np.minimum(fine.confidence, 0.5))
        return Prediction(
            fine.maps,
            np.where(near, disparity_px, fine.disparity_px),
            np.where(near, confidence, fine.confidence),
        )

    def disparity_map(self, found: Prediction, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        """The (H, W) map of a prediction, less what is doubtful, out of range or out of the right view."""
        (low_px, high_px), (height, width) = range_px, pair.left.shape[:2]
        disparity_px, step_px = found.disparity_px, width / found.disparity_px.shape[1]
        columns_px = np.arange(0.5, disparity_px.shape[1], dtype=np.float32) * np.float32(step_px)
        kept = (
            (found.confidence >= self.min_confidence)
            & (disparity_px >= np.maximum(columns_px - width, low_px) - _SLACK_PX * step_px)
            & (disparity_px <= np.minimum(columns_px, high_px))
        )
        return _enlarged(
            np.where(kept, np.maximum(disparity_px, low_px), np.float32(np.nan)), (height, width)
        )

    def _pass(self, pair: StereoPair, low_px: float, long_side_px: float) -> Prediction:
        width, height = size_wh = working_size_wh(pair.rig.size_wh, long_side_px)
        across, down = np.divide(pair.rig.size_wh, size_wh).tolist()
        left, right = (cv2.resize(v, size_wh, interpolation=cv2.INTER_AREA) for v in (pair.left, pair.right))
        # The right view moves so that the range starts at zero, and its rows meet the left view's.
        shift, rows = math.floor(low_px / across), pair.rows
        source = np.array(
            [[1, 0, -shift], [rows.per_x * across / down, 1 + rows.per_y, rows.offset_px / down]]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        right = cv2.warpAffine(right, source, size_wh, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        right[:, : max(shift, 0)] = right[:, max(width + shift, 0) :] = PAD_VALUE
        feed = dict(zip(INPUTS, map(padded_planes, (left, right)), strict=True))
        maps, disparity_px, confidence = self.session.run(feed)
        window = np.s_[0, 0, :height, :width]
        return Prediction(maps[0], (disparity_px[window] + shift) * np.float32(across), confidence[window])


def _enlarged(values: Array, size_hw: tuple[int, ...]) -> Array:
    return cv2.resize(values, size_hw[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
