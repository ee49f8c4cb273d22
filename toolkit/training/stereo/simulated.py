"""Pairs and triplets straight from the simulator, with nothing stored."""

from dataclasses import dataclass

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.camera.rig import zed_mini
from toolkit.datasets.records import SPLITS
from toolkit.datasets.simulator.pose import Pose
from toolkit.datasets.simulator.shot import Take, check_request
from toolkit.datasets.stereo.sample import StereoSample
from toolkit.training.stereo.example import Example
from toolkit.training.stereo.options import Supervision
from toolkit.training.stereo.triplets import LEAST_CONFIDENCE

SIMULATOR = "simulator"
_STREAM = 6  # keeps these scenes apart from those of any data set
_HARD = "hard"


@dataclass(frozen=True)
class Simulator:
    """Scenes of `kinds` in turn, or of the usual mix. Only a window about a branch is drawn.

    Outside the test split, they come with no more truth than `supervision` may have.
    """

    kinds: tuple[str, ...]
    hard: bool
    width_px: int
    window_wh: tuple[int, int]
    supervision: Supervision

    @classmethod
    def named(
        cls, name: str, width_px: int, window_wh: tuple[int, int], supervision: Supervision
    ) -> "Simulator":
        """From a name such as simulator, simulator:pine or simulator:pine,broadleaf,hard."""
        words = [word for word in name.partition(":")[2].split(",") if word]
        kinds = tuple(word for word in words if word != _HARD)
        for kind in kinds:
            check_request(None, kind, None)
        return cls(kinds, _HARD in words, width_px, window_wh, supervision)

    def read(self, split: str, index: int) -> Example:
        rig = zed_mini((self.width_px, round(self.width_px * 9 / 16)))
        kind = self.kinds[index % len(self.kinds)] if self.kinds else None
        take = Take((SPLITS.index(split), index, 0, _STREAM), kind=kind, rig=rig, hard=self.hard)
        width, height = map(min, self.window_wh, rig.size_wh)
        window, name = take.random_window((width, height), on_wood=True), f"{split}-{index}"
        if self.supervision == "truth" or split == "test":
            return Example.of(StereoSample.from_shot(name, take.shoot(window)))
        if self.supervision != "nerf":
            shot = take.shoot(window)
            assert shot.right is not None
            return Example(name, shot.left, shot.right)
        centre, outer = (
            take.later(take.scene, Pose(np.array([x_m, 0, 0]), np.eye(3)), np.zeros(2), frame)
            for frame, x_m in enumerate((0, -rig.baseline_m))
        )
        shot, third = centre.shoot(window, row_offset_px=0), outer.shoot(window, ("left",)).left
        assert shot.right is not None
        label_px, confidence = _as_rendered(shot.disparity_px)
        return Example(name, shot.left, shot.right, label_px, None, confidence, third)


def _as_rendered(true_px: Array) -> tuple[Array, Array]:
    """Labels and their confidence like a radiance field's: blurred across depth edges, and doubted there."""
    label_px = cv2.GaussianBlur(true_px, (0, 0), 0.6)
    confidence = 0.9 * np.exp(-np.abs(label_px - true_px))
    label_px[confidence <= LEAST_CONFIDENCE] = np.nan
    return label_px, confidence
