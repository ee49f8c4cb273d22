"""Runs any matcher on one pair, keeping what it can show of its work."""

from toolkit.base.arrays import Array
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import StereoRig
from toolkit.stereo.matcher import Matcher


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
