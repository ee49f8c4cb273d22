"""How unsure a segmentor is of an image, to choose what is most worth labelling."""

from collections.abc import Sequence

import numpy as np

from toolkit.annotations.outline import BRANCH, Outline
from toolkit.base.arrays import Array
from toolkit.segmentation.segmentor import Segmentor


def doubt(segmentor: Segmentor, image_rgb: Array) -> float:
    """From 0, for high scores on the same branch pixels in the image and its mirror image, up to 1.

    Finding no branch at all gives 1, since the camera was pointed at one.
    """
    size_wh = image_rgb.shape[1], image_rgb.shape[0]
    direct = _score_map(segmentor(image_rgb), size_wh)
    mirrored = _score_map(segmentor(np.ascontiguousarray(image_rgb[:, ::-1])), size_wh)[:, ::-1]
    claimed = np.maximum(direct, mirrored) > 0
    return 1 - float(np.minimum(direct, mirrored)[claimed].mean()) if claimed.any() else 1.0


def _score_map(outlines: Sequence[Outline], size_wh: tuple[int, int]) -> Array:
    scores = np.zeros(size_wh[::-1], np.float32)
    for outline in (outline for outline in outlines if outline.label == BRANCH):
        mask, (left, top) = outline.window_mask(size_wh)
        window = scores[top : top + mask.shape[0], left : left + mask.shape[1]]
        window[mask] = np.maximum(window[mask], 1.0 if outline.score is None else outline.score)
    return scores
