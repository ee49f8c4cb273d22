"""Runs any matcher on one pair, keeping what it can show of its work."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import StereoRig
from toolkit.stereo.matcher import Matcher
from toolkit.stereo.preprocess import find_preprocessing, level_views

MIN_SIDE_PX = 16
_MAX_DISPARITY_PX = 2000  # OpenCV answers in sixteenths of a pixel, as int16


@dataclass(frozen=True)
class StagedMatcher(ABC):
    """A matcher without learning: it pre-processes both views, and can show each step."""

    preprocess: str = "none"

    def __post_init__(self) -> None:
        find_preprocessing(self.preprocess)

    def __call__(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        return list(self.stages(pair, range_px).values())[-1]

    def stages(self, pair: StereoPair, range_px: tuple[float, float]) -> dict[str, Array]:
        """Each stage's (H, W) result in order: uint8 for an image, float32 for a disparity."""
        left, right = self.views(pair, range_px)
        return {"left-preprocessed": left, "right-preprocessed": right} | self.maps(
            pair, left, right, range_px
        )

    def views(self, pair: StereoPair, range_px: tuple[float, float]) -> tuple[Array, Array]:
        """Both views as the (H, W) uint8 grey that is matched."""
        low, high = range_px
        if min(pair.rig.size_wh) < MIN_SIDE_PX or not -_MAX_DISPARITY_PX <= low <= high <= _MAX_DISPARITY_PX:
            raise ToolkitError(
                f"This matcher takes images of at least {MIN_SIDE_PX} px a side and a rising range of up to "
                f"{_MAX_DISPARITY_PX} px: scale the pair, or narrow the range."
            )
        left, right = map(find_preprocessing(self.preprocess), level_views(pair))
        return left, right

    @abstractmethod
    def maps(
        self, pair: StereoPair, left: Array, right: Array, range_px: tuple[float, float]
    ) -> dict[str, Array]:
        """The disparity after each step, by name, from the pre-processed views."""


def without_unseen(disparity: Array) -> Array:
    """Blanks, in place, the pixels whose match would lie outside the right image."""
    width = disparity.shape[1]
    columns = np.arange(width, dtype=np.float32)
    disparity[(disparity > columns) | (disparity < columns - (width - 1))] = np.nan
    return disparity


def search_range_px(rig: StereoRig, nearest_m: float | None, largest_px: float | None) -> tuple[float, float]:
    """From infinity to `largest_px`, or else to `nearest_m`, or else to a quarter of the width."""
    width = rig.size_wh[0]
    low, high = (0.0, width / 4) if nearest_m is None else rig.disparity_range_px(nearest_m)
    return (low, high) if largest_px is None else (min(low, largest_px - 1), min(largest_px, width - 1))


def run_stages(matcher: Matcher, pair: StereoPair, range_px: tuple[float, float]) -> dict[str, Array]:
    """The two rectified views, then the matcher's own `stages` if it has them. The map comes last."""
    stages = getattr(matcher, "stages", None)
    own = stages(pair, range_px) if stages else {"disparity": matcher(pair, range_px)}
    return {"left": pair.left, "right": pair.right} | own
