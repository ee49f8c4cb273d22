"""Pictures of a disparity map and of the stages that led to it."""

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.images import colour_map, put_label


def colour_limits(disparity_px: Array) -> tuple[float, float]:
    """Limits that a few wild pixels cannot stretch, but that a thin branch in front still counts for."""
    known = disparity_px[::2, ::2][np.isfinite(disparity_px[::2, ::2])]
    low, high = np.percentile(known, (0.5, 99.9)) if known.size else (0.0, 1.0)
    return float(low), float(max(high, low + 1))


def scaled_picture(values: Array, low: float, high: float, unit: str, near_is_low: bool = False) -> Array:
    """(H, W) values as RGB with near in red and unknown in black, and a scale in the corner."""
    sign = -1 if near_is_low else 1
    limits = sorted((sign * low, sign * high))
    picture = colour_map(sign * values, *limits)
    height, width = values.shape
    text_px = max(10, width // 80)
    if height > 4 * text_px and width > 24 * text_px:
        ramp = np.tile(np.linspace(low, high, 16 * text_px), (text_px // 2, 1))
        picture[-len(ramp) :, : ramp.shape[1]] = colour_map(sign * ramp, *limits)
        put_label(picture, f"{low:.3g} {unit}", (0, height - 2.3 * text_px), text_px)
        put_label(picture, f"{high:.3g} {unit}", (12 * text_px, height - 2.3 * text_px), text_px)
    return picture


def stage_pictures(stages: dict[str, Array]) -> dict[str, Array]:
    """RGB pictures of images (uint8) and disparities, the latter all on the last one's scale."""
    limits = colour_limits(list(stages.values())[-1])

    def picture(stage: Array) -> Array:
        if stage.dtype != np.uint8:
            return scaled_picture(stage, *limits, "px")
        return stage if stage.ndim == 3 else cv2.cvtColor(stage, cv2.COLOR_GRAY2RGB)

    return {name: picture(stage) for name, stage in stages.items()}
