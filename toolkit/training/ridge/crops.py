"""Augmented crops of frames, with their targets."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from torch.utils.data import Dataset

from toolkit.base.arrays import Array
from toolkit.base.planes import PAD_PX, PAD_VALUE
from toolkit.training.ridge.frames import Frame
from toolkit.training.ridge.roughen import crooked, processed, sunlit
from toolkit.training.ridge.targets import target_maps

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # it would go online while being imported
import albumentations

CROP_PX = 256
Sample = tuple[Array, Array, Array]
"""An (H, W, 3) uint8 image, then the two arrays of `target_maps`."""


class WholeFrames(Dataset[Sample]):
    """Frames as the segmentor sees them, for validation."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Sample:
        frame = Frame.load(self.paths[index])
        height, width = frame.image.shape[:2]
        padding = (0, -height % PAD_PX), (0, -width % PAD_PX), (0, 0)
        image = np.pad(frame.image, padding, constant_values=PAD_VALUE)
        return image, *target_maps(np.pad(frame.cover, padding), np.array(frame.lines))


class Crops(Dataset[Sample]):
    """Random crops; one epoch covers about the area of every frame. A crop depends on its seed alone."""

    def __init__(self, paths: Sequence[Path], seed: int, epoch: int) -> None:
        self.paths, self.seed = paths, (seed, epoch)
        area = np.mean([Frame.load(path).image[..., 0].size for path in paths[:: 1 + len(paths) // 20]])
        self.per_frame = math.ceil(area / CROP_PX**2)
        self.recolour = albumentations.Compose(
            [
                albumentations.RandomGamma((60, 170), p=0.5),
                albumentations.RandomBrightnessContrast(0.12, (-0.45, 0.35), p=0.6),
                albumentations.HueSaturationValue(14, 35, 0, p=0.4),
                albumentations.RGBShift(18, 18, 18, p=0.3),
                albumentations.ToGray(p=0.06),
                albumentations.ChannelShuffle(p=0.04),
                albumentations.OneOf(
                    [
                        albumentations.GaussianBlur(sigma_limit=(0.4, 1.0)),
                        albumentations.MotionBlur((3, 3)),
                        albumentations.Sharpen((0.1, 0.5), (0.9, 1.1)),
                    ],
                    p=0.3,
                ),
                albumentations.ImageCompression(quality_range=(55, 95), p=0.15),
            ]
        )

    def __len__(self) -> int:
        return len(self.paths) * self.per_frame

    def __getitem__(self, index: int) -> Sample:
        random = np.random.default_rng((*self.seed, index))
        frame = _crop(Frame.load(self.paths[index % len(self.paths)]), random)
        for change, chance in ((crooked, 0.3), (sunlit, 0.25), (processed, 0.3)):
            if random.random() < chance:
                frame = change(frame, random)
        self.recolour.set_random_seed(int(random.integers(2**31)))
        return self.recolour(image=frame.image)["image"], *target_maps(frame.cover, frame.lines)


def _crop(frame: Frame, random: np.random.Generator) -> Frame:
    """A turned, scaled and perhaps mirrored crop, more often than not around some wood."""
    size_wh = np.array(frame.image.shape[1::-1])
    scale = math.exp(random.uniform(-0.3, 0.4))
    angle = random.uniform(-math.pi, math.pi) if random.random() < 0.15 else random.normal(0, 0.15)
    cos, sin = math.cos(angle), math.sin(angle)
    turn = np.array([[cos, -sin], [sin, cos]]) * (random.choice((-1, 1)), 1)
    centre = random.uniform(0, size_wh)
    if len(frame.lines) and random.random() < 0.65:
        centre = frame.lines[random.integers(len(frame.lines)), :2] + random.uniform(-90, 90, 2)
    margin = np.minimum(0.47 * CROP_PX / scale, size_wh / 2)
    shift = CROP_PX / 2 - scale * turn @ np.clip(centre, margin, size_wh - margin)

    # OpenCV puts the first pixel's centre at 0, and we put it at 0.5.
    matrix = np.column_stack([scale * turn, shift + scale * turn @ (0.5, 0.5) - 0.5])
    size = CROP_PX, CROP_PX
    image = cv2.warpAffine(frame.image, matrix, size, flags=cv2.INTER_CUBIC, borderValue=(PAD_VALUE,) * 3)
    lines = frame.lines
    moved = np.column_stack(
        [scale * lines[:, :2] @ turn.T + shift, lines[:, 2:4] @ turn.T, scale * lines[:, 4]]
    )
    inside = (np.abs(moved[:, :2] - CROP_PX / 2) < CROP_PX / 2 + 16).all(axis=1)
    return Frame(image, cv2.warpAffine(frame.cover, matrix, size), moved[inside].astype(np.float32))
