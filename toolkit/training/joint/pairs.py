"""Pairs with known disparity at working size, prepared once and kept on disk while training runs."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from toolkit.annotations.outline import BRANCH
from toolkit.base.arrays import Array
from toolkit.base.planes import working_size_wh
from toolkit.camera.rig import zed_mini
from toolkit.datasets.simulator.shot import DISTANCE_RANGE_M, simulate
from toolkit.training.ridge.frames import load_arrays, save_arrays

_STREAM = 0x701A7  # keeps these scenes apart from ridge's and those of `bt dataset simulate`
_LABEL_REACH_M = 4.0


@dataclass(frozen=True)
class Pair:
    """Two (H, W, 3) RGB views, and the left one's (H, W) disparity (NaN if unknown) and branch mask."""

    left: Array
    right: Array
    disparity_px: Array
    branch: Array

    def shrunk(self, long_side_px: int) -> "Pair":
        """The pair as the network sees it."""
        height, width = self.branch.shape
        size_wh = working_size_wh((width, height), long_side_px)
        left, right = (cv2.resize(v, size_wh, interpolation=cv2.INTER_AREA) for v in (self.left, self.right))
        disparity_px, branch = (
            cv2.resize(values, size_wh, interpolation=cv2.INTER_NEAREST_EXACT)
            for values in (self.disparity_px.astype(np.float32), self.branch.astype(np.uint8))
        )
        return Pair(left, right, disparity_px * np.float32(size_wh[0] / width), branch)

    def save(self, path: Path) -> None:
        """Write the pair as one uncompressed file that `load` maps into memory."""
        save_arrays(path, self.left, self.right, self.disparity_px, self.branch)

    @classmethod
    def load(cls, path: Path) -> "Pair":
        return cls(*load_arrays(path))


def simulated_pair(seed: int, split: str, number: int, long_side_px: int) -> Pair:
    """Pair `number` of the split "train" or "val". Some are cluttered, some hard and some very near."""
    key = _STREAM, seed, ("train", "val").index(split), number
    shot = simulate(
        key,
        distance_m=DISTANCE_RANGE_M[0] if number % 11 == 3 else None,
        kind="backdrop" if number % 5 == 0 else None,
        rig=zed_mini(working_size_wh((1920, 1080), long_side_px)),
        hard=number % 4 == 1,
        row_offset_px=np.random.default_rng(key).normal(0, 0.1),  # what levelling leaves
        reach_m=_LABEL_REACH_M,
    )
    assert shot.right is not None
    is_branch = np.array([False, *(outline.label == BRANCH for outline in shot.outlines["left"])])
    return Pair(shot.left, shot.right, shot.disparity_px, is_branch[shot.instances]).shrunk(long_side_px)
