"""Frames straight from the simulator, with labels made for learning from one view.

A data set outlines only the wood within reach, but one image cannot tell depth. Here the wood behind is
labelled too, or else left unknown, so that the network is never taught that wood is background.
"""

from dataclasses import replace

import cv2
import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.planes import working_size_wh
from toolkit.camera.rig import zed_mini
from toolkit.datasets.simulator.shot import simulate
from toolkit.training.ridge.frames import Frame

_STREAM = 0x71D6E  # keeps these scenes apart from those of `bt dataset simulate`
_LABEL_REACH_M = 5.0
_MIN_WIDTH_PX = 1.2


def simulated_frame(seed: int, split: str, number: int, long_side_px: int) -> Frame:
    """Frame `number` of the split "train" or "val". Three in ten are hard, and every fifth is cluttered."""
    shot = simulate(
        (_STREAM, seed, ("train", "val").index(split), number),
        kind="backdrop" if number % 5 == 0 else None,
        rig=zed_mini(working_size_wh((1920, 1080), long_side_px)),
        views=("left",),
        hard=number % 100 // 10 in (2, 5, 8),
        reach_m=_LABEL_REACH_M,
    )
    unknown = cv2.dilate(shot.unlabelled_wood.view(np.uint8), np.ones((3, 3), np.uint8))
    outlines = [replace(outline, crowd=_too_thin(outline)) for outline in shot.outlines["left"]]
    return Frame.prepare(shot.left, [Outline.from_mask(unknown, crowd=True), *outlines], long_side_px)


def _too_thin(outline: Outline) -> bool:
    left, top, right, bottom = outline.bounds_px
    return bool(outline.area_px < _MIN_WIDTH_PX * np.hypot(right - left, bottom - top))
