"""Augmented crops of pairs."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from torch.utils.data import Dataset

from toolkit.base.arrays import Array
from toolkit.base.planes import PAD_PX, PAD_VALUE
from toolkit.training.joint.pairs import Pair

CROP_WH = 352, 128
PairSample = tuple[Array, Array, Array, Array]
"""The fields of a `Pair`, in order."""


class WholePairs(Dataset[PairSample]):
    """Pairs as the matcher sees them, for validation."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> PairSample:
        pair = Pair.load(self.paths[index])
        padding = [(0, -side % PAD_PX) for side in pair.branch.shape]
        left, right = (
            np.pad(v, [*padding, (0, 0)], constant_values=PAD_VALUE) for v in (pair.left, pair.right)
        )
        return (
            left,
            right,
            np.pad(pair.disparity_px, padding, constant_values=np.nan),
            np.pad(pair.branch, padding),
        )


class PairCrops(Dataset[PairSample]):
    """Random crops; one epoch covers about the area of every pair. A crop depends on its seed alone."""

    def __init__(self, paths: Sequence[Path], seed: int, epoch: int) -> None:
        self.paths, self.seed = paths, (seed, epoch)
        self.per_pair = math.ceil(Pair.load(paths[0]).branch.size / math.prod(CROP_WH))

    def __len__(self) -> int:
        return len(self.paths) * self.per_pair

    def __getitem__(self, index: int) -> PairSample:
        random = np.random.default_rng((*self.seed, index))
        crop = _crop(Pair.load(self.paths[index % len(self.paths)]), random)
        left, right = _recoloured(crop.left, crop.right, random)
        if random.random() < 0.15:  # something that the right view does not show
            x, y, width, height = random.integers((0, 0, 15, 15), (*CROP_WH, 160, 100))
            right[y : y + height, x : x + width] = right[::-1, ::-1][y : y + height, x : x + width]
        return left, right, crop.disparity_px, crop.branch


def _crop(pair: Pair, random: Generator) -> Pair:
    """A scaled and sheared crop, usually around a branch. Moving the right one changes every disparity."""
    size_wh = np.array(pair.branch.shape[::-1])
    scale = np.exp(random.uniform(-0.3, 0.3) + random.normal(0, 0.08, 2))
    centre = random.uniform(0, size_wh)
    wood = np.argwhere(pair.branch[::4, ::4])
    if len(wood) and random.random() < 0.7:
        centre = 4 * wood[random.integers(len(wood)), ::-1] + random.uniform((-150, -50), (80, 50))
    margin = np.minimum(np.divide(CROP_WH, 2 * scale), size_wh / 2)
    turn = np.array([[scale[0], random.normal(0, 0.2)], [0, scale[1] * random.choice((1, 1, 1, -1))]])
    matrix = np.column_stack([turn, np.divide(CROP_WH, 2) - turn @ np.clip(centre, margin, size_wh - margin)])

    # Some crops leave the range altogether, so that the network learns to say so.
    added_px = random.choice((0, random.uniform(-8, 40), random.uniform(40, 130)), p=(0.55, 0.37, 0.08))
    # The simulator has few surfaces that slope steeply away, so the right view is sheared and stretched.
    slant = random.normal(0, (0.05, 0.15)) * (random.random() < 0.35)
    added_px += np.abs(slant) @ CROP_WH / 2
    moved = matrix - np.array([[0, 0, added_px], [0, 0, random.normal(0, 0.12)]])
    moved[0] -= slant @ (matrix - np.outer(CROP_WH, (0, 0, 0.5)))
    left, right = (
        cv2.warpAffine(view, where, CROP_WH, flags=cv2.INTER_CUBIC, borderValue=(PAD_VALUE,) * 3)
        for view, where in ((pair.left, matrix), (pair.right, moved))
    )
    disparity_px = cv2.warpAffine(
        pair.disparity_px, matrix, CROP_WH, flags=cv2.INTER_NEAREST, borderValue=np.nan
    )
    columns_px, rows_px = (np.arange(side) - side / 2 for side in CROP_WH)
    plane_px = added_px + slant[0] * columns_px + slant[1] * rows_px[:, None]
    disparity_px = (disparity_px * scale[0] * (1 - slant[0]) + plane_px).astype(np.float32)
    return Pair(
        left, right, disparity_px, cv2.warpAffine(pair.branch, matrix, CROP_WH, flags=cv2.INTER_NEAREST)
    )


def _recoloured(left: Array, right: Array, random: Generator) -> tuple[Array, Array]:
    """One change of colour for both views, and a smaller one, with noise, for each."""
    saturation = 0.0 if random.random() < 0.12 else random.uniform(0.6, 1.5)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    mix *= np.exp(random.normal(0, 0.08, (3, 1)) * (saturation > 0))
    if random.random() < 0.15:
        mix = random.permutation(mix)
    gamma, contrast = np.exp(random.normal(0, 0.2)), np.exp(random.uniform(-0.7, 0.25))
    noise, blur_px = random.uniform(0, 1.5) ** 2, random.uniform(-1.5, 0.9)

    def change(view: Array) -> Array:
        curve = 255 * np.linspace(0, 1, 256) ** (gamma * np.exp(random.normal(0, 0.03)))
        curve = (PAD_VALUE + contrast * (curve - PAD_VALUE)) * np.exp(random.normal(0, 0.04))
        values = cv2.transform(cv2.LUT(view, curve.astype(np.float32)), mix)
        if blur_px > 0.3:
            values = cv2.GaussianBlur(values, (5, 5), blur_px * random.uniform(0.85, 1.15))
        values += noise * random.standard_normal((*view.shape[:2], 1), np.float32) + 0.5
        return values.clip(0, 255).astype(np.uint8)

    return change(left), change(right)
