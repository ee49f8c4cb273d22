"""OpenCV's block matchers, and the paper's: the semi-global one, then weighted least squares."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import StereoPair
from toolkit.stereo.matcher import Matcher
from toolkit.stereo.stages import MIN_SIDE_PX, StagedMatcher, without_unseen
from toolkit.stereo.wls import wls_filter

_STEP = 16  # SGBM searches whole multiples of this, and answers in sixteenths of a pixel
_SCOUT_WIDTH_PX = 480
_SCOUT_MIN_WIDTH_PX = 1200
_SCOUT_SPECKLE_PX = 60
_SCOUT_FLOOR = 0.4  # this share of the range is searched whatever the scout saw


@dataclass(frozen=True)
class Sgbm(StagedMatcher):
    """Semi-global block matching with uniqueness, left-right and speckle checks. Holes stay holes."""

    block_px: int = 5
    small_penalty: int = 8
    large_penalty: int = 32
    uniqueness_percent: int = 10
    speckle_px: int = 50

    def maps(
        self, pair: StereoPair, left: Array, right: Array, range_px: tuple[float, float]
    ) -> dict[str, Array]:
        low, high = range_px
        disparity = self._match(left, right, low, self._occupied_limit_px(left, right, low, high))
        return {"sgbm": _within(disparity, range_px)}

    def _occupied_limit_px(self, left: Array, right: Array, low: float, high: float) -> float:
        """The largest disparity worth searching, by a look at a small copy, where near things still show."""
        shrink = max(4, round(left.shape[1] / _SCOUT_WIDTH_PX))
        if left.shape[1] < _SCOUT_MIN_WIDTH_PX or left.shape[0] < shrink * MIN_SIDE_PX:
            return high
        scale = 1 / shrink
        small = [cv2.resize(v, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for v in (left, right)]
        scout = Sgbm(block_px=3, uniqueness_percent=15, speckle_px=_SCOUT_SPECKLE_PX)
        seen = scout._match(small[0], small[1], low * scale, high * scale)
        floor = low + _SCOUT_FLOOR * (high - low)
        nearest = float(np.nanmax(seen, initial=low * scale)) * shrink
        return min(high, max(floor, nearest + 2 * shrink))

    def _match(self, left: Array, right: Array, low: float, high: float) -> Array:
        area = self.block_px**2
        matcher = cv2.StereoSGBM_create(
            blockSize=self.block_px,
            P1=self.small_penalty * area,
            P2=self.large_penalty * area,
            disp12MaxDiff=1,
            preFilterCap=63,
            uniquenessRatio=self.uniqueness_percent,
            speckleWindowSize=self.speckle_px,
            speckleRange=2,
            mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
        )
        return _compute(matcher, left, right, low, high)


@dataclass(frozen=True)
class Bm(StagedMatcher):
    """Block matching: SAD of the horizontal slope, winner takes all, and checks. Holes stay holes."""

    block_px: int = 11

    def maps(
        self, pair: StereoPair, left: Array, right: Array, range_px: tuple[float, float]
    ) -> dict[str, Array]:
        matcher = cv2.StereoBM_create(blockSize=self.block_px)
        matcher.setSpeckleWindowSize(50)
        matcher.setSpeckleRange(2 * _STEP)
        return {"bm": _within(_compute(matcher, left, right, *range_px), range_px)}


def _compute(matcher: Any, left: Array, right: Array, low: float, high: float) -> Array:
    first = math.floor(low)
    count = _STEP * math.ceil((high - first + 1) / _STEP)
    matcher.setMinDisparity(first)
    matcher.setNumDisparities(count)
    # OpenCV skips every column whose whole range is not in the image, so give it columns to skip.
    before, after = max(first + count, 0), max(-first, 0)
    padded = [cv2.copyMakeBorder(v, 0, 0, before, after, cv2.BORDER_REPLICATE) for v in (left, right)]
    sixteenths = matcher.compute(*padded)[:, before : before + left.shape[1]]
    disparity = sixteenths * np.float32(1 / _STEP)
    disparity[sixteenths < first * _STEP] = np.nan
    return without_unseen(disparity)


def _within(disparity: Array, range_px: tuple[float, float]) -> Array:
    disparity[(disparity < range_px[0]) | (disparity > range_px[1])] = np.nan
    return disparity


@dataclass(frozen=True)
class SgbmWls(Sgbm):
    """SGBM, smoothed and filled within the left image's edges.

    The data weight comes from SGBM's own checks, so no second match of the right view is needed.
    """

    def maps(
        self, pair: StereoPair, left: Array, right: Array, range_px: tuple[float, float]
    ) -> dict[str, Array]:
        stages = super().maps(pair, left, right, range_px)
        smoothed, filled = map(without_unseen, wls_filter(stages["sgbm"], pair.left))
        return stages | {"wls": smoothed, "wls-filled": filled}

    def unfilled(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        """The map without its guesses, which is what distances are taken from."""
        return self.stages(pair, range_px)["wls"]


def with_preprocessing(matcher: Matcher, preprocess: str | None) -> Matcher:
    """The matcher with that pre-processing; None leaves it as it is."""
    if preprocess is None:
        return matcher
    if not isinstance(matcher, StagedMatcher):
        raise ToolkitError("Pre-processing is a setting of the classical matchers only: leave it out.")
    return replace(matcher, preprocess=preprocess)
