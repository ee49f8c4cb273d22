"""Training windows, with the paper's sim-to-real augmentation and our own."""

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
from toolkit.occlusion.models import PAD_PX
from toolkit.training.wood.options import WoodOptions

DEPTH_LEVELS = 8
LEAST_CROP = 0.2  # of the area
_WINDOW_FOCALS = 0.73  # a sample's usual side in focal lengths: nearly the height of a D435's frame


def coarsen(depth_m: Array, before_px: float, after_px: float) -> Array:
    """Blurred, rounded to eight levels from 0 to the cut-off, and blurred again. The far level is a hole."""
    step_m = CUT_OFF_M / (DEPTH_LEVELS - 1)
    blurred_m = cv2.GaussianBlur(np.fmin(depth_m, CUT_OFF_M), (0, 0), before_px)
    blurred_m = cv2.GaussianBlur(np.rint(blurred_m / step_m) * step_m, (0, 0), after_px)
    return np.where(blurred_m < 0.999 * CUT_OFF_M, blurred_m, np.float32(np.nan))


def repainted(frame: WoodFrame, rng: Generator) -> Array:
    """The image with smooth, pale or blotchy bark, so that the simulator's bark is not what tells wood."""
    in_sight = (np.isfinite(frame.wood_m) & ~frame.hidden).astype(np.float32)
    share, image = cv2.GaussianBlur(in_sight, (0, 0), 0.6), frame.image.astype(np.float32)
    reach = (int(rng.integers(3, 20)),) * 2
    smooth = cv2.blur(image * in_sight[..., None], reach) / (cv2.blur(in_sight, reach)[..., None] + 1e-3)
    knots = int(rng.integers(3, 40))
    blotches = cv2.resize(rng.normal(0, rng.uniform(0, 0.25), (knots, knots)), share.shape[::-1])
    paint = rng.uniform(40, 220) * rng.normal(1, 0.06, 3)
    bark = cv2.addWeighted(smooth, (plain := rng.uniform(0.5, 1)), image, 1 - plain, 0)
    bark += np.float32(rng.uniform(0, 0.7)) * (paint.astype(np.float32) - bark)
    bark *= np.exp(blotches, dtype=np.float32)[..., None]
    return cv2.convertScaleAbs(cv2.blendLinear(bark, image, share, 1 - share))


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
    scale = focal_px / frame.focal_px
    side_px = options.window_px or max(round(_WINDOW_FOCALS * focal_px / PAD_PX), 2) * PAD_PX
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
        self.optics = albumentations.Compose(
            [
                albumentations.OneOf(
                    [albumentations.GaussianBlur(sigma_limit=(0.5, 2)), albumentations.MotionBlur((3, 9))],
                    p=0.5,
                ),
                albumentations.RandomGamma((50, 150), p=0.5),
                albumentations.ToGray(p=0.1),
                albumentations.ImageCompression(quality_range=(40, 90), p=0.3),
            ]
        )

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        rng = np.random.default_rng([*self.seed, index])
        frame = window(read_frame(self.pairs[index]), self.focal_px, self.options, rng)
        if self.options.augment:
            # A share of 0 draws no number, so that it leaves the other augmentations as they are.
            if self.options.disguise_share and rng.random() < self.options.disguise_share:
                self.optics.set_random_seed(int(rng.integers(2**31)))
                image = repainted(frame, rng) if rng.random() < 0.7 else frame.image
                frame = replace(frame, image=self.optics(image=image)["image"])
            self.jitter.set_random_seed(int(rng.integers(2**31)))
            frame = replace(frame, image=self.jitter(image=frame.image)["image"])
            if rng.random() < self.options.coarse_share:
                frame = replace(frame, depth_m=coarsen(frame.depth_m, *rng.uniform(0.5, 2, 2)))
        target = np.stack([np.fmin(frame.wood_m, CUT_OFF_M), frame.hidden], dtype=np.float32)
        return network_input(frame.image, frame.depth_m), target
