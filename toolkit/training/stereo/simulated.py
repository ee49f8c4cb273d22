"""Pairs and triplets straight from the simulator, with nothing stored."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from toolkit.camera.rig import zed_mini
from toolkit.datasets.records import SPLITS
from toolkit.datasets.simulator.pose import Pose
from toolkit.datasets.simulator.shot import Take, check_request
from toolkit.datasets.stereo.sample import StereoSample
from toolkit.training.stereo.example import Example
from toolkit.training.stereo.triplets import LEAST_CONFIDENCE

SIMULATOR = "simulator"
_STREAM = 6  # keeps these scenes apart from those of any data set
_HARD = "hard"


@dataclass(frozen=True)
class Simulator:
    """Scenes of `kinds` in turn, or of the usual mix. Only a window about a branch is drawn."""

    kinds: tuple[str, ...]
    hard: bool
    width_px: int
    window_wh: tuple[int, int]
    triplets: bool

    @classmethod
    def named(cls, name: str, width_px: int, window_wh: tuple[int, int], triplets: bool) -> "Simulator":
        """From a name such as simulator, simulator:pine or simulator:pine,broadleaf,hard."""
        words = [word for word in name.partition(":")[2].split(",") if word]
        kinds = tuple(word for word in words if word != _HARD)
        for kind in kinds:
            check_request(None, kind, None)
        return cls(kinds, _HARD in words, width_px, window_wh, triplets)

    def read(self, split: str, index: int) -> Example:
        rig = zed_mini((self.width_px, round(self.width_px * 9 / 16)))
        kind = self.kinds[index % len(self.kinds)] if self.kinds else None
        take = Take((SPLITS.index(split), index, 0, _STREAM), kind=kind, rig=rig, hard=self.hard)
        width, height = map(min, self.window_wh, rig.size_wh)
        window, name = take.random_window((width, height), on_wood=True), f"{split}-{index}"
        if not self.triplets or split == "test":
            return Example.of(StereoSample.from_shot(name, take.shoot(window)))
        centre, outer = (
            take.later(take.scene, Pose(np.array([x_m, 0, 0]), np.eye(3)), np.zeros(2), frame)
            for frame, x_m in enumerate((0, -rig.baseline_m))
        )
        example = Example.of(StereoSample.from_shot(name, centre.shoot(window, row_offset_px=0)))
        return _as_rendered(replace(example, outer=outer.shoot(window, ("left",)).left))


def _as_rendered(example: Example) -> Example:
    """With a radiance field's kind of labels: blurred across depth edges, and not trusted there."""
    assert example.disparity_px is not None
    label_px = cv2.GaussianBlur(example.disparity_px, (0, 0), 1.0)
    confidence = 0.9 * np.exp(-cv2.GaussianBlur(np.abs(label_px - example.disparity_px), (0, 0), 1.0))
    label_px[confidence <= LEAST_CONFIDENCE] = np.nan
    return replace(example, disparity_px=label_px, confidence=confidence)
