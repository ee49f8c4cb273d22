"""What the matchers that run a trained network share."""

from functools import cache

import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import StereoPair
from toolkit.stereo.preprocess import level_right

_FARTHEST_PX = 1e-3
NOISE_PX = 1.0  # a network's answer for the sky falls on both sides of 0
note_once = cache(note)


class LearnedMatcher:
    """Searches the range that its network has, whatever range is asked for.

    Attributes:
        max_disparity_px: the end of that range, where it has one that is known.
    """

    max_disparity_px: float | None = None
    _limit_px = np.inf

    def __init__(self, source: str) -> None:
        self.source = source

    def __call__(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        """(H, W) float32 positive disparities, NaN where the network's answer cannot be one."""
        found = self.predict(pair.left, level_right(pair.right, pair.rows))
        if not np.isfinite(found).any():
            raise ToolkitError(f"{self.source} gave no numbers for this pair: its weights are damaged.")
        if np.nanmax(found) <= -NOISE_PX:
            note_once(
                f"{self.source} gave only negative disparities, which are left unknown: its weights are "
                "untrained, or the views are swapped."
            )
        possible = (found > -NOISE_PX) & (found <= min(self._limit_px, found.shape[1]))
        return np.where(possible, np.maximum(found, _FARTHEST_PX), np.nan).astype(np.float32)

    @property
    def reach_px(self) -> float:
        """The largest disparity that it can give, or infinity."""
        return min(self._limit_px, self.max_disparity_px or np.inf)

    def predict(self, left: Array, right: Array) -> Array:
        """The network's own (H, W) answer for two RGB uint8 views."""
        raise NotImplementedError

    def limit(self, max_disparity_px: int) -> None:
        """Makes larger disparities unknown, and where the network allows it, searches just that far."""
        self._limit_px = max_disparity_px
