"""The paper's matcher: OpenCV's semi-global block matching, then weighted least squares."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import StereoPair
from toolkit.stereo.matcher import Matcher
from toolkit.stereo.preprocess import find_preprocessing, level_views
from toolkit.stereo.wls import wls_filter

_STEP = 16  # SGBM searches whole multiples of this, and answers in sixteenths of a pixel
_MAX_DISPARITY_PX = 2000  # its answers are int16
_MIN_SIDE_PX = 16
_SCOUT_WIDTH_PX = 480
_SCOUT_MIN_WIDTH_PX = 1200
_SCOUT_SPECKLE_PX = 60
_SCOUT_FLOOR = 0.4  # this share of the range is searched whatever the scout saw


@dataclass(frozen=True)
class Sgbm:
    """Semi-global block matching with uniqueness, left-right and speckle checks. Holes stay holes."""

    preprocess: str = "none"
    block_px: int = 5
    small_penalty: int = 8
    large_penalty: int = 32
    uniqueness_percent: int = 10
    speckle_px: int = 50

    def __post_init__(self) -> None:
        find_preprocessing(self.preprocess)

    def __call__(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        return list(self.stages(pair, range_px).values())[-1]

    def stages(self, pair: StereoPair, range_px: tuple[float, float]) -> dict[str, Array]:
        """Each stage's (H, W) result in order: uint8 for an image, float32 for a disparity."""
        left, right = map(find_preprocessing(self.preprocess), level_views(pair))
        if min(left.shape) < _MIN_SIDE_PX or max(map(abs, range_px)) > _MAX_DISPARITY_PX:
            raise ToolkitError(
                f"SGBM takes images of at least {_MIN_SIDE_PX} px a side and disparities of up to "
                f"{_MAX_DISPARITY_PX} px: scale the pair, or narrow the range."
            )
        low, high = range_px
        disparity = self._match(left, right, low, self._occupied_limit_px(left, right, low, high))
        disparity[(disparity < low) | (disparity > high)] = np.nan
        return {"left-preprocessed": left, "right-preprocessed": right, "sgbm": disparity}

    def _occupied_limit_px(self, left: Array, right: Array, low: float, high: float) -> float:
        """The largest disparity worth searching, by a look at a small copy, where near things still show."""
        shrink = max(4, round(left.shape[1] / _SCOUT_WIDTH_PX))
        if left.shape[1] < _SCOUT_MIN_WIDTH_PX or left.shape[0] < shrink * _MIN_SIDE_PX:
            return high
        scale = 1 / shrink
        small = [cv2.resize(v, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for v in (left, right)]
        scout = Sgbm(block_px=3, uniqueness_percent=15, speckle_px=_SCOUT_SPECKLE_PX)
        seen = scout._match(small[0], small[1], low * scale, high * scale)
        floor = low + _SCOUT_FLOOR * (high - low)
        nearest = float(np.nanmax(seen, initial=low * scale)) * shrink
        return min(high, max(floor, nearest + 2 * shrink))

    def _match(self, left: Array, right: Array, low: float, high: float) -> Array:
        first = math.floor(low)
        count = _STEP * math.ceil((high - first + 1) / _STEP)
        area = self.block_px**2
        matcher = cv2.StereoSGBM_create(
            minDisparity=first,
            numDisparities=count,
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
        # SGBM skips every column whose whole range is not in the image, so give it columns to skip.
        before, after = max(first + count, 0), max(-first, 0)
        padded = [cv2.copyMakeBorder(v, 0, 0, before, after, cv2.BORDER_REPLICATE) for v in (left, right)]
        sixteenths = matcher.compute(*padded)[:, before : before + left.shape[1]]
        disparity = sixteenths * np.float32(1 / _STEP)
        disparity[sixteenths < first * _STEP] = np.nan
        return _without_unseen(disparity)


@dataclass(frozen=True)
class SgbmWls(Sgbm):
    """SGBM, smoothed and filled within the left image's edges.

    The data weight comes from SGBM's own checks, so no second match of the right view is needed.
    """

    def stages(self, pair: StereoPair, range_px: tuple[float, float]) -> dict[str, Array]:
        stages = super().stages(pair, range_px)
        smoothed, filled = map(_without_unseen, wls_filter(stages["sgbm"], pair.left))
        return stages | {"wls": smoothed, "wls-filled": filled}

    def unfilled(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        """The map without its guesses, which is what distances are taken from."""
        return self.stages(pair, range_px)["wls"]


def _without_unseen(disparity: Array) -> Array:
    """Blanks, in place, the pixels whose match would lie outside the right image."""
    width = disparity.shape[1]
    columns = np.arange(width, dtype=np.float32)
    disparity[(disparity > columns) | (disparity < columns - (width - 1))] = np.nan
    return disparity


def with_preprocessing(matcher: Matcher, preprocess: str | None) -> Matcher:
    """The matcher with that pre-processing; None leaves it as it is."""
    if preprocess is None:
        return matcher
    if not isinstance(matcher, Sgbm):
        raise ToolkitError("Pre-processing is a setting of sgbm and sgbm-wls only: leave it out.")
    return replace(matcher, preprocess=preprocess)
