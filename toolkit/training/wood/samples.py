"""Training windows, with the paper's sim-to-real augmentation."""

from collections.abc import Sequence
from dataclasses import replace

import albumentations
import cv2
import numpy as np
from numpy.random import Generator
from torch.utils.data import Dataset

from toolkit.base.arrays import Array
from toolkit.camera.rgbd import CUT_OFF_M
from toolkit.datasets.rgbd import WoodFrame, read_frame
from toolkit.datasets.store import StoredPair
from toolkit.occlusion.inputs import network_input
from toolkit.training.wood.options import WoodOptions

DEPTH_LEVELS = 8
LEAST_CROP = 0.2  # of the area


def coarsen(depth_m: Array, before_px: float, after_px: float) -> Array:
    """Blurred, rounded to eight levels from 0 to the cut-off, and blurred again. The far level is a hole."""
    step_m = CUT_OFF_M / (DEPTH_LEVELS - 1)
    blurred_m = cv2.GaussianBlur(np.fmin(depth_m, CUT_OFF_M), (0, 0), before_px)
    blurred_m = cv2.GaussianBlur(np.rint(blurred_m / step_m) * step_m, (0, 0), after_px)
    return np.where(blurred_m < 0.999 * CUT_OFF_M, blurred_m, np.float32(np.nan))


def _cut(frame: WoodFrame, rows: Array, columns: Array) -> WoodFrame:
    maps = (frame.image, frame.depth_m, frame.wood_m, frame.hidden)
    image, depth_m, wood_m, hidden = (values.take(rows, 0).take(columns, 1) for values in maps)
    return WoodFrame(image, depth_m, wood_m, hidden, frame.focal_px)


def _span(rng: Generator, length: int, wanted: int) -> Array:
    """A random run of indices, mirrored at the end if there are too few."""
    indices = np.pad(np.arange(length), (0, max(wanted - length, 0)), "symmetric")
    return indices[rng.integers(len(indices) - wanted + 1) :][:wanted]


def window(frame: WoodFrame, focal_px: float, options: WoodOptions, rng: Generator) -> WoodFrame:
    """A square of the frame at the network's scale, after the paper's crop and flip."""
    scale, side_px = focal_px / frame.focal_px, options.window_px
    if options.augment and rng.random() < options.crop_share:
        scale /= np.sqrt(rng.uniform(LEAST_CROP, 1))  # a random window of a random crop, enlarged
    taken_px = max(round(side_px / scale), 1)
    rows, columns = (_span(rng, length, taken_px) for length in frame.hidden.shape)
    flipped = options.augment and rng.random() < 0.5
    return _cut(frame, rows, columns[::-1] if flipped else columns).resized(side_px / taken_px)


class Windows(Dataset[tuple[Array, Array]]):
    """One window a frame: the network's input, and (2, H, W) with the target depth and the hidden wood."""

    def __init__(
        self, pairs: Sequence[StoredPair], focal_px: float, options: WoodOptions, seed: tuple[int, int]
    ) -> None:
        self.pairs, self.focal_px, self.options, self.seed = pairs, focal_px, options, seed
        self.jitter = albumentations.ColorJitter(0.3, 0.3, (0.4, 1.3), 0.05, p=0.8)

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        rng = np.random.default_rng([*self.seed, index])
        frame = window(read_frame(self.pairs[index]), self.focal_px, self.options, rng)
        if self.options.augment:
            self.jitter.set_random_seed(int(rng.integers(2**31)))
            frame = replace(frame, image=self.jitter(image=frame.image)["image"])
            if rng.random() < self.options.coarse_share:
                frame = replace(frame, depth_m=coarsen(frame.depth_m, *rng.uniform(0.5, 2, 2)))
        target = np.stack([np.fmin(frame.wood_m, CUT_OFF_M), frame.hidden], dtype=np.float32)
        return network_input(frame.image, frame.depth_m), target
